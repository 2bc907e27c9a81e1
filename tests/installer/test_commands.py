"""`agents`, `init`, `repo` and `doctor`, with no Gateway running."""

import json
import socket

import pytest

from tests.support.components import free_port, program
from tests.support.model import ScriptedModel
from tests.support.stack import SCRIPTED_AGENTS, Stack

OWNED = {"ownership": "explicit", "entries": {"main": {}}}


@pytest.fixture
def config(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state/openclaw.json"


@pytest.fixture
def own(tmp_path, config):
    program("openclaw")
    stack = Stack(
        tmp_path / "home",
        OPENCLAW_GATEWAY_URL=f"ws://127.0.0.1:{free_port()}",
        OPENCLAW_GATEWAY_TOKEN="token",
        OPENCLAW_STATE_DIR=config.parent,
        OPENCLAW_LLM_MODEL="scripted",
        OPENCLAW_LLM_BASE_URL=f"http://127.0.0.1:{free_port()}/v1",
    )
    stack.env["HOME"] = str(tmp_path)
    return stack


@pytest.mark.parametrize(
    ("theirs", "name"),
    [
        ({"agents": OWNED | {"entries": {"test-agent": {"workspace": "/w"}}}}, "test-agent"),
        ({"mcp": {"servers": {"sandbox": {"command": "x"}}}}, "mcp.servers.sandbox"),
        ({"tools": {"deny": ["group:fs"]}}, "tools.deny"),
        ({"agents": OWNED | {"defaults": {"heartbeat": {}}}}, "agents.defaults.heartbeat"),
    ],
)
def test_a_conflict_changes_nothing(own, config, theirs, name):
    config.write_text(json.dumps(theirs))
    done = own.cli("agents", "install", "--apply")
    assert (done.returncode, json.loads(config.read_text())) == (1, theirs)
    assert f"CONFLICT {name}:" in done.stdout
    assert not own.layout.openclaw.exists()


def test_a_config_that_openclaw_refuses_is_put_back(own, config):
    config.write_text(text := json.dumps({"agents": OWNED, "gatewey": {}}))
    done = own.cli("agents", "install", "--apply")
    assert (done.returncode, config.read_text()) == (1, text)
    assert "gatewey" in done.stderr
    assert not list(own.layout.openclaw.rglob("*.md"))


def test_a_sole_agent_keeps_its_duties_and_uninstall_restores_every_byte(own, config):
    config.write_bytes(text := b"\xef\xbb\xbf// Mine\r\n{\r\n  gateway: {mode: 'local'}\r\n}\r\n")
    done = own.cli("agents", "install", "--apply", "--agents", "Developer,review-agent")
    assert "ADD      agents.entries.main: your only agent keeps" in done.stdout
    assert done.returncode == 0, done.stderr
    assert own.cli("agents", "verify", "--agents", "developer").returncode == 0
    assert "ADD      test-agent" in own.cli("agents", "verify").stdout
    assert own.cli("agents", "uninstall", "--apply").returncode == 0
    assert config.read_bytes() == text


def test_a_key_in_an_env_file_that_notepad_saved_counts_as_set(own, config):
    config.write_text(json.dumps({"agents": OWNED}))
    assert "The Gateway needs OPENCLAW_LLM_API_KEY" in own.cli("agents", "install").stderr
    config.with_name(".env").write_bytes(b"\xef\xbb\xbfOPENCLAW_LLM_API_KEY=word\r\n")
    done = own.cli("agents", "install")
    assert (done.returncode, "The Gateway needs" in done.stderr) == (0, False)


def test_rules_that_would_be_cut_are_refused(own, config):
    config.write_text(json.dumps({"agents": OWNED}))
    (own.home / "roles").mkdir()
    (own.home / "roles/every-worker.md").write_text("A rule. " * 2500)
    assert "OpenClaw would cut the rules" in own.cli("agents", "verify").stderr


def test_a_model_that_openclaw_does_not_know_is_caught_before_a_run(tmp_path):
    program("openclaw")
    done = Stack(tmp_path, OPENCLAW_LLM_MODEL="anthropic/claude-sonet").cli("agents", "install")
    assert done.returncode == 1
    assert "Unknown model: anthropic/claude-sonet" in done.stderr


def test_init_offers_the_users_model_and_the_login(tmp_path, config):
    config.write_text("{agents: {defaults: {model: {primary: 'anthropic/large'}}}}")
    stack = Stack(tmp_path / "home", OPENCLAW_STATE_DIR=config.parent)
    said = stack.cli("init").stdout
    assert "OPENCLAW_LLM_MODEL=anthropic/large" in said
    assert "clawline openclaw models auth login --provider anthropic --agent main" in said

    server = {"baseUrl": "http://127.0.0.1:9", "apiKey": "secret", "models": [{"id": "m"}]}
    agents = {"defaults": {"model": "mine/m"}}
    config.write_text(json.dumps({"agents": agents, "models": {"providers": {"mine": server}}}))
    assert json.loads(stack.cli("init", "--json").stdout)["offer"] == {
        "OPENCLAW_LLM_MODEL": "m",
        "OPENCLAW_LLM_BASE_URL": "http://127.0.0.1:9",
    }


def test_up_doubts_a_model_that_its_server_does_not_list(own, config):
    config.write_text("{}")
    with ScriptedModel() as model, own:
        own.start(OPENCLAW_LLM_BASE_URL=model.url, OPENCLAW_LLM_MODEL="scriptd")
    assert "does not list the model scriptd. Is it scripted?" in own.logs()


def checks_of(stack, **variables):
    done = stack.cli("doctor", "--json", **variables)
    checks = json.loads(done.stdout)["checks"]
    return done.returncode, {c["check"]: c["detail"] for c in checks if c["result"] == "fail"}


def test_doctor_names_each_fault_with_its_cure(tmp_path):
    stack = Stack(tmp_path, **SCRIPTED_AGENTS)
    assert checks_of(stack) == (0, {})
    with socket.create_server(("127.0.0.1", stack.settings.monitor_port)):
        code, failed = checks_of(
            stack,
            CLAWLINE_SANDBOX="docker",
            DOCKER_HOST=f"unix://{tmp_path}/no-engine",
            CLAWLINE_AGENT_RUNTIME="openclaw",
            PATH=str(tmp_path),
        )
    assert code == 1
    assert "Install 2.30" in failed["git"]
    assert "Start Docker" in failed["sandbox"]
    assert "MONITOR_PORT" in failed["ports"]
    assert "npm install" in failed["openclaw"]
    assert "Install Node" in failed["node"]
    with stack:
        stack.start("nats").start("orchestrator")
        assert "No answer from agent-runner, ingest" in checks_of(stack)[1]["services"]
