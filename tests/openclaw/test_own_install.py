"""An OpenClaw that somebody already uses, with its defaults: installing, and the Manager."""

import json
import re
import stat

import pytest

from tests.support.agent.puppet import DOUBLE
from tests.support.components import free_port
from tests.support.gateway import (
    DONE,
    ask_gateway,
    develop,
    faultless,
    users_gateway,
)
from tests.support.model import Say, call
from tests.support.repositories import changed_files
from tests.support.stack import DELIVERED, Stack, eventually

TOKEN = "the-owners-gateway-token"
CONFIG = """// My own set-up. Do not lose this line.
{
  gateway: { mode: 'local', port: PORT, auth: { mode: 'token', token: 'TOKEN' } },
  update: { checkOnStart: false },
  logging: { file: 'STATE/log.jsonl' },
  models: { $include: './models.json5' },
  agents: {
    ownership: 'explicit',
    defaults: { model: 'mine/everyday' }, /* cheap */
    entries: {
      main: { workspace: 'STATE/main' }, // The one that I chat with.
      poet: { workspace: 'STATE/poet' },
    },
  },
}
"""
MODELS = """{
  catalogRefresh: { enabled: false },
  providers: {
    // At home.
    mine: { baseUrl: 'URL', apiKey: 'my-key', api: 'openai-completions',
            models: [{ id: 'everyday', name: 'everyday' }] }
  }
}
"""


def config_of(state):
    return {name: (state / name).read_text() for name in ("openclaw.json", "models.json5")}


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("owner") / ".openclaw"


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def original(state, port, server):
    state.mkdir()
    config = CONFIG.replace("PORT", str(port)).replace("TOKEN", TOKEN).replace("STATE", str(state))
    (state / "openclaw.json").write_text(config)
    (state / "models.json5").write_text(MODELS.replace("URL", server.url))
    (state / ".env").write_text("OPENCLAW_LLM_API_KEY=the-teams-key\n")
    return config_of(state)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, state, port, original, server):
    with (
        users_gateway(state, port),
        Stack(
            tmp_path_factory.mktemp("home"),
            OPENCLAW_GATEWAY_URL=f"ws://127.0.0.1:{port}",
            OPENCLAW_GATEWAY_TOKEN=TOKEN,
            OPENCLAW_STATE_DIR=state,
            OPENCLAW_LLM_MODEL="scripted",
            OPENCLAW_LLM_BASE_URL=server.url,
            OPENCLAW_AGENT_REVIEW_AGENT_PROVIDER="mine",
            OPENCLAW_AGENT_REVIEW_AGENT_MODEL="everyday",
            CLAWLINE_SANDBOX="bwrap",
        ) as running,
    ):
        yield running.start()


def agents(stack, *arguments):
    done = stack.cli("agents", *arguments, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def notices(model):
    return [chat for chat in model.seen if "Notice from Clawline" in chat.last_told]


def test_install_changes_only_what_is_ours(stack, model, state, original, repo):
    assert "agents install --apply" in stack.logs()
    held = stack.run(repo, flow="fast")
    assert (held.condition, model.seen) == ("HOLD", [])
    assert "developer-agent is not installed. Run `clawline agents install --apply`" in held.reason

    shown = agents(stack, "install")
    assert [item["action"] for item in shown["items"]] == ["ADD"] * 9
    assert config_of(state) == original

    applied = agents(stack, "install", "--apply")
    assert applied["applied"], applied
    for name, text in config_of(state).items():
        remaining = iter(text.splitlines())
        assert all(
            any(line.rstrip(",") == kept.rstrip(",") for kept in remaining)
            for line in original[name].splitlines()
        )
    (backup,) = (stack.layout.control / "config-snapshots").iterdir()
    assert config_of(backup) == original
    assert {stat.S_IMODE(path.stat().st_mode) for path in backup.iterdir()} == {0o600}
    assert "the-teams-key" not in str(config_of(state))

    installed = config_of(state)
    again = agents(stack, "install", "--apply")
    assert ({item["action"] for item in again["items"]}, again["applied"]) == ({"KEEP"}, False)
    assert config_of(state) == installed
    assert agents(stack, "verify")["ok"]

    develop(model, lambda chat: chat.follow(chat.run(DOUBLE), DONE))
    assert stack.decide(held, "resume").outcome == DELIVERED
    assert {chat.role: chat.body["model"] for chat in model.seen} == {
        "developer": "scripted",
        "review": "everyday",
    }
    assert not any("Your Workspace" in chat.system for chat in model.seen)


def test_a_chat_message_starts_a_workflow_that_delivers_a_branch(stack, model, repo):
    def script(chat):
        if chat.role != "manager":
            return faultless(chat)
        return chat.follow(
            chat.use("clawline__submit", repository="elsewhere", request="Add double"),
            chat.use("clawline__submit", repository="Calculator", request="Add double"),
            Say(f"Started. {''.join(chat.results[-1:])}"),
        )

    model.script = script
    assert stack.cli("repo", "add", repo).returncode == 0
    reply = stack.cli("chat", "Please add double to the calculator.")
    assert reply.returncode == 0, reply.stderr
    assert "That is not registered. Repositories: calculator." in model.seen[1].results[-1]
    workflow = re.search(r"wf-[\w-]+", reply.stdout)[0]
    status = stack.wait(stack.call(lambda client: client.status(workflow)))
    assert (status.outcome, status.flow) == (DELIVERED, "standard")
    assert "calc.py" in changed_files(status)
    assert sum(chat.role == "manager" for chat in model.seen) == 3
    assert not any(stock in model.seen[0].system for stock in ("Who You Are", "BOOTSTRAP.md"))


def test_a_hold_wakes_the_manager_once_and_it_cannot_act(stack, model, repo):
    def script(chat):
        if chat.role != "manager":
            return Say("Bad request.", status=400)
        return chat.follow(
            chat.use("clawline__submit", repository="calculator", request="Try again"),
            chat.use(
                "clawline__propose", workflow=held_id(chat), phase="FINAL_REPORT", reason="Go"
            ),
            Say("The provider refused."),
        )

    def held_id(chat):
        return re.search(r"wf-[\w-]+", chat.last_told)[0]

    model.script = script
    held = stack.run(repo, flow="fast")
    assert held.condition == "HOLD"
    eventually(lambda: "The provider refused." in stack.cli("status", held.workflow_id).stdout)
    refusals = notices(model)[-1].results[-2:]
    assert "A notice is no request" in refusals[0]
    assert "takes no proposal now" in refusals[1]

    assert stack.stop() == 0
    stack.start().cli("workflow-run", "--workflow-id", held.workflow_id)
    model.script = lambda chat: Say("Still here.")
    assert stack.cli("chat", "Hello").stdout == "Still here.\n"
    assert [chat.step for chat in notices(model)] == [0, 1, 2]
    assert "The provider refused." in json.dumps(model.seen[-1].body)


def test_the_managers_session_rolls_over_at_its_soft_budget(stack, model):
    model.script = lambda chat: Say("A long answer.", tokens=80_000)
    stack.cli("chat", "Remember the word quince.")
    eventually(lambda: "manager.rolled_over" in stack.logs())
    model.script = lambda chat: Say()
    stack.cli("chat", "Hello")
    assert "quince" not in json.dumps(model.seen[-1].body)


def test_the_owners_agents_have_no_ticket(stack, model):
    model.script = lambda chat: chat.follow(
        call("tool_call", id="sandbox__run", args={"ticket": "guess", "command": "echo ran"}),
        call("tool_call", id="clawline__status", args={"ticket": "guess"}),
    )
    ask_gateway(stack, "agent", agentId="poet", message="A poem, please.", idempotencyKey="poem")
    last = model.seen[-1]
    assert (last.role, last.ticket, last.body["model"]) == (None, None, "everyday")
    assert ["This ticket is not valid" in text for text in last.results] == [True, True]


def test_changed_rules_hold_dispatch_and_install_waits_for_runs(stack, model, repo):
    develop(model, lambda chat: model.hang())
    going = stack.submit(repo, flow="fast")
    eventually(lambda: model.seen)
    (stack.home / "roles").mkdir()
    (stack.home / "roles/Developer-Agent.md").write_bytes(b"\xef\xbb\xbfUse tabs.\r\n")
    assert agents(stack, "install", "--apply")["code"] == "RUNS_ACTIVE"
    stack.decide(going, "cancel")

    develop(model, lambda chat: chat.follow(chat.run(DOUBLE), DONE))
    held = stack.run(repo, flow="fast")
    assert "developer-agent differs: rules" in held.reason
    eventually(lambda: stack.wait(held).explanation)
    assert agents(stack, "verify")["items"] == [
        {"action": "UPDATE", "name": "developer-agent", "why": "rules"}
    ]
    assert agents(stack, "install", "--apply")["applied"]
    assert stack.decide(held, "resume").outcome == DELIVERED
    assert "Use tabs." in [chat for chat in model.seen if chat.role == "developer"][-1].system


def test_a_restarted_runner_adopts_its_turn_and_pays_for_it_once(stack, model, repo):
    def script(chat):
        if chat.step == 1:
            model.hang()
        return chat.follow(chat.run(DOUBLE), DONE)

    develop(model, script)
    status = stack.submit(repo, flow="fast")
    eventually(lambda: len(model.seen) == 2)
    stack.stop(kill=True)
    eventually(lambda: "No NATS server" in stack.cli("status").stderr)
    stack.start()
    eventually(lambda: "job.adopted" in stack.logs())
    model.release.set()
    status = stack.wait(status)
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["DONE"]
    assert [chat.step for chat in model.seen if chat.role == "developer"] == [0, 1, 2]
    assert (status.outcome, status.usage.spent) == (DELIVERED, 1050 * len(model.seen))


def test_an_outage_that_outlasts_the_deadline_uses_no_attempt(stack, model, repo):
    develop(model, lambda chat: Say("Internal error.", status=500))
    stack.stop()
    held = stack.start(CLAWLINE_RUN_SECONDS="6").run(repo, flow="fast")
    assert "its provider is down or is limiting the rate" in held.reason
    assert (held.condition, stack.records(held).tasks[-1]["strikes"]) == ("HOLD", 0)
    eventually(lambda: stack.wait(held).explanation)


def test_uninstall_gives_the_config_back(stack, model, state, original):
    assert not agents(stack, "uninstall")["applied"]
    assert config_of(state) != original
    assert agents(stack, "uninstall", "--apply")["applied"]
    assert config_of(state) == original
    # OpenClaw would go on to replace a config that it took for damaged.
    assert "size-drop" not in (state.parent / "gateway.log").read_text()
    listed = ask_gateway(stack, "agents.list")["agents"]
    assert sorted(agent["id"] for agent in listed) == ["main", "poet"]
