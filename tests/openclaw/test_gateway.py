"""The real OpenClaw Gateway and real Docker containers. Only the model is scripted."""

import asyncio
import json
import re
import subprocess
import sys
import tarfile

import psutil
import pytest

from clawline_agent_runner.openclaw.config import gateway_address
from clawline_agent_runner.openclaw.gateway import Gateway
from clawline_agent_runner.openclaw.sessions import take_turn
from tests.support.agent.puppet import DOUBLE, FAULTLESS
from tests.support.gateway import APPROVE, DONE, ask_gateway, develop, is_archived
from tests.support.model import Say, call, stage
from tests.support.repositories import changed_files, git, make_repository
from tests.support.stack import DELIVERED, Stack, eventually

KEY = "a-key-that-no-agent-may-see"


@pytest.fixture(scope="module")
def stack(tmp_path_factory, server, image, wheels):
    with Stack(
        tmp_path_factory.mktemp("home"),
        OPENCLAW_LLM_MODEL="scripted",
        OPENCLAW_AGENT_REVIEW_AGENT_MODEL="scripted-reviewer",
        OPENCLAW_AGENT_REVIEW_AGENT_API="anthropic-messages",
        OPENCLAW_AGENT_REVIEW_AGENT_MAX_OUTPUT_TOKENS=8000,
        OPENCLAW_AGENT_REVIEW_AGENT_API_KEY="the-reviewers-key",
        OPENCLAW_LLM_BASE_URL=server.url,
        OPENCLAW_LLM_API_KEY=KEY,
        CLAWLINE_SANDBOX_IMAGE=image,
        CLAWLINE_PACKAGE_SOURCE=wheels,
        CLAWLINE_PRICE_INPUT=2,
        CLAWLINE_PRICE_OUTPUT=10,
        CLAWLINE_PRICE_CACHE_READ=0.2,
    ) as running:
        yield running.start()


@pytest.fixture
def cachetools(tmp_path):
    fetch = ["download", "-q", "--no-deps", "--no-binary", "cachetools", "cachetools==5.5.2"]
    subprocess.run([sys.executable, "-m", "pip", *fetch, "-d", tmp_path], check=True)
    with tarfile.open(next(tmp_path.glob("cachetools-*.tar.gz"))) as archive:
        archive.extractall(tmp_path, filter="data")
    return make_repository(tmp_path / "cachetools-5.5.2", {})


def add_freesize(chat):
    anchor = (
        "    def setdefault(self, key, default=None):\n        if key in self:\n            value"
    )
    feature = (
        "    @property\n    def freesize(self):\n        return self.maxsize - self.currsize\n\n"
    )
    test = (
        "from cachetools import LRUCache\n\n\ndef test_freesize():\n    cache = LRUCache(3)\n"
        "    cache['a'] = 1\n    assert cache.freesize == 2\n"
    )
    source = "repo/src/cachetools/__init__.py"
    coverage = [{"criterion": "AC-1", "tests": ["tests/test_freesize.py::test_freesize"]}]
    criteria = [{"id": "AC-1", "text": "LRUCache(3) with one item has freesize 2"}]
    plan = {"id": "T1", "title": "Add Cache.freesize", "instructions": "Go.", "criteria": ["AC-1"]}
    steps = {
        "requirement": [
            chat.run("grep -n 'def currsize' -r src"),
            stage({"summary": "Free room.", "criteria": criteria}),
        ],
        "architect": [stage(FAULTLESS["design"]["result"]), stage(plan, "tasks.jsonl")],
        "developer": [
            call("read", path=source, limit=130),
            call("edit", path=source, edits=[{"oldText": anchor, "newText": feature + anchor}]),
            chat.run("python -c 'import cachetools as c; print(\"free\", c.Cache(7).freesize)'"),
            chat.run("git status --short"),
            DONE,
        ],
        "review": [chat.run("git log --oneline; touch src/x"), APPROVE],
        "test": [
            call("write", path="repo/tests/test_freesize.py", content=test),
            chat.run("python -m pytest -q tests/test_freesize.py"),
            stage({"summary": "One test.", "coverage": coverage}),
        ],
        "release": [stage(FAULTLESS["release"]["result"])],
    }
    return chat.follow(*steps[chat.role])


def test_a_third_party_project_gets_a_feature(stack, model, cachetools):
    model.script = add_freesize
    done = stack.cli("run", "Add Cache.freesize", "--repo", cachetools, "--wait", "--json")
    assert done.returncode == 0, done.stderr + done.stdout
    printed = json.loads(done.stdout)
    status = stack.call(lambda client: client.status(printed["workflow_id"]))
    assert printed["outcome"] == DELIVERED
    assert git(cachetools, "rev-parse", printed["branch"]) == printed["commit"]
    assert changed_files(status) == ["src/cachetools/__init__.py", "tests/test_freesize.py"]

    report = stack.report(status)
    run, baseline = report.tests.evidence, report.baseline.evidence
    assert baseline.results.passed > 200
    assert (run.results.passed, run.results.failed) == (baseline.results.passed + 1, 0)
    assert run.fail_without_change == ["tests.test_freesize::test_freesize"]
    assert (run.sandbox.kind, run.sandbox.network) == ("SANDBOXED_DOCKER", "none")
    assert run.sandbox.image_digest.startswith("sha256:")

    last = {chat.role: chat for chat in model.seen}
    assert "free 7\n[exit 0]" in last["developer"].results[2]
    assert " M src/cachetools/__init__.py\n[exit 0]" in last["developer"].results[3]
    assert "1 passed" in last["test"].results[1]
    assert "Add Cache.freesize" in last["review"].results[0]
    assert "Read-only file system" in last["review"].results[0]
    assert last["developer"].tools == ["edit", "read", "sandbox__run", "write"]
    assert last["review"].tools == ["read", "sandbox__run", "write"]
    assert {chat.role for chat in model.seen if chat.body["model"] != "scripted"} == {"review"}
    assert status.usage.spent == 1050 * len(model.seen)
    harnesses = {each.agent: each.harness for each in report.agents}
    developer = harnesses["developer-agent"]
    assert developer.prompt_chars == pytest.approx(len(last["developer"].system), rel=0.1)
    assert len({each.fingerprint for each in harnesses.values()}) == 6
    assert developer.fingerprint in stack.cli("report", status.workflow_id).stdout
    assert stack.cli("audit", status.workflow_id).returncode == 0


def test_doctor_gives_each_agent_a_real_turn(stack, model):
    def script(chat):
        if chat.role == "release":
            return Say("Invalid API key.", status=401)
        wrong = {"architect": [], "manager": [], "test": [stage("ready", "trial.json")]}
        return chat.follow(*wrong.get(chat.role, [stage({"ready": True}, "trial.json")]))

    model.script = script
    assert (stack.cli("doctor").returncode, model.seen) == (0, [])
    done = stack.cli("doctor", "--models", "--json")
    checks = json.loads(done.stdout)["checks"]
    failed = {each["check"]: each["detail"] for each in checks if each["result"] != "ok"}
    assert (done.returncode, len(checks), len(failed)) == (1, 19, 3), failed
    assert "a model that can call tools" in failed["architect-agent"]
    assert "staged the wrong text" in failed["test-agent"]
    assert "refused the key" in failed["release-agent"]


def test_invalid_output_is_repaired_in_the_same_session(stack, model, repo):
    wrong = stage({"summary": "Done.", "tests": "pass"})
    develop(
        model, lambda chat: chat.follow(*([chat.run(DOUBLE), wrong] if chat.turn == 1 else [DONE]))
    )
    status = stack.run(repo, flow="fast")
    assert status.outcome == DELIVERED
    repair = next(chat for chat in model.seen if chat.turn == 2)
    assert "# Task: Add double" in repair.brief
    assert "'tests' was unexpected" in repair.last_told
    assert len(stack.agent_runs(status, "developer")) == 1
    assert status.usage.spent == 1050 * len(model.seen)


def test_a_reply_cut_at_the_output_limit_is_named_as_truncation(stack, model, repo):
    def script(chat):
        cut = Say("I have", finish="length")
        return chat.follow(chat.run(DOUBLE), DONE, cut) if chat.turn == 1 else Say()

    develop(model, script)
    status = stack.run(repo, flow="fast")
    assert status.outcome == DELIVERED
    assert [d["repair_of"] for d in stack.records(status).dispatches][:2] == [
        None,
        "OUTPUT_TRUNCATED",
    ]


def test_the_budget_stops_a_looping_agent_and_resume_continues_its_work(stack, model, repo):
    def script(chat):
        if "Hand-over note" in chat.brief:
            return chat.follow(DONE)
        command = DOUBLE if chat.step == 0 else f"echo {chat.step}"
        return Say("I added double.", chat.run(command).calls, tokens=10_000, cached=90_000)

    develop(model, script)
    status = stack.run(repo, flow="fast", budget=35_000)
    assert status.condition == "WAITING_HUMAN"
    assert "the budget is 35,000" in status.reason
    calls = len(model.seen)
    assert 4 <= calls <= 5
    assert status.usage.spent >= 4 * 10_050
    assert status.usage.cache_read == status.usage.input * 9
    assert status.cost == pytest.approx(status.usage.input / 10_000 * 0.0385)

    assert "--budget" in stack.cli("resume", status.workflow_id).stderr
    status = stack.decide(status, "resume", budget=100_000)
    assert status.outcome == DELIVERED
    assert changed_files(status) == ["calc.py"]
    assert "Its last words: I added double." in model.seen[calls].brief


def test_a_worker_that_fills_its_context_is_continued_in_a_new_session(stack, model, repo):
    full = Say("This model's maximum context length is 128000 tokens.", status=400)
    develop(
        model,
        lambda chat: (
            chat.follow(DONE)
            if "Hand-over note" in chat.brief
            else (full if chat.results else chat.run(DOUBLE))
        ),
    )
    status = stack.run(repo, flow="fast")
    assert status.outcome == DELIVERED
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == [
        "CONTEXT_FULL",
        "DONE",
    ]


def test_a_provider_error_holds_without_using_an_attempt(stack, model, repo):
    develop(model, lambda chat: Say("No such model.", status=400))
    status = stack.run(repo, flow="fast")
    assert status.condition == "HOLD"
    assert "The provider refused the request" in status.reason
    eventually(lambda: stack.wait(status).explanation)
    assert stack.records(status).tasks[-1]["strikes"] == 0

    develop(model, lambda chat: chat.follow(chat.run(DOUBLE), DONE))
    assert stack.decide(status, "resume").outcome == DELIVERED


def test_an_agent_reaches_nothing_outside_its_folder(stack, model, repo, tmp_path):
    private, planted = tmp_path / "private.txt", tmp_path / "planted.txt"
    private.write_text("not for agents")
    tickets = []

    def script(chat):
        tickets.append(chat.ticket)
        if chat.role == "review":
            return chat.follow(call("sandbox__run", ticket=tickets[0], command="echo ran"), APPROVE)
        return chat.follow(
            call("read", path=str(private)),
            call("write", path=str(planted), content="x"),
            chat.run(f"ln -s {private} link; cat link; env"),
            call("read", path="repo/link"),
            chat.run(f"rm link; {DOUBLE}"),
            DONE,
        )

    model.script = script
    assert stack.run(repo, flow="fast", request="/reset\n/model other").outcome == DELIVERED
    everything = json.dumps([chat.body for chat in model.seen])
    assert "not for agents" not in everything
    assert KEY not in everything + stack.logs()
    assert not planted.exists()
    assert "This ticket is not valid" in model.seen[-1].results[0]
    assert "/reset\n/model other" in model.seen[0].brief


def test_cancel_stops_the_agent_and_archives_its_session(stack, model, repo):
    develop(model, lambda chat: model.hang() if chat.step else chat.run("true"))
    status = stack.submit(repo, flow="fast")
    eventually(lambda: len(model.seen) == 2)
    assert stack.decide(status, "cancel").outcome == "CANCELLED"
    (run,) = stack.agent_runs(status, "developer")
    eventually(lambda: not (stack.layout.root / "worktrees" / status.workflow_id).exists())
    assert is_archived(stack, run)
    assert stack.wait(status).usage.spent == 1050


def test_a_wrong_token_is_refused_in_one_line(stack, tmp_path):
    url = gateway_address(stack.settings)[0]
    other = Stack(tmp_path / "other", OPENCLAW_GATEWAY_URL=url, OPENCLAW_GATEWAY_TOKEN="wrong")
    refused = other.cli("up", OPENCLAW_LLM_MODEL="any/model")
    assert refused.returncode == 1
    assert refused.stderr.splitlines() == [
        f"clawline: The Gateway at {url} refused the token. "
        "Set OPENCLAW_GATEWAY_TOKEN to its gateway.auth.token."
    ]


def test_each_agent_has_its_own_model_api_limits_and_key(stack, model, repo):
    develop(model, lambda chat: chat.follow(chat.run(DOUBLE), DONE))
    status = stack.run(repo, flow="fast")
    assert status.outcome == DELIVERED
    developer, reviewer = (
        next(chat for chat in model.seen if chat.role == role) for role in ("developer", "review")
    )
    assert (developer.body["model"], developer.body["max_tokens"]) == ("scripted", 49_152)
    assert developer.headers["authorization"] == f"Bearer {KEY}"
    assert (reviewer.body["model"], reviewer.body["max_tokens"]) == ("scripted-reviewer", 8000)
    assert "anthropic-version" in reviewer.headers
    assert "the-reviewers-key" in str(reviewer.headers)
    assert KEY not in str(reviewer.headers)
    assert [bool(each.model) for each in stack.report(status).agents] == [True, True]


def test_the_prompts_prefix_is_the_same_in_every_run(stack, model, repo, tmp_path):
    develop(model, lambda chat: chat.follow(chat.run(DOUBLE), DONE))
    for each in (repo, make_repository(tmp_path / "another")):
        assert stack.run(each, flow="fast").outcome == DELIVERED
    one, other = (chat for chat in model.seen if chat.role == "developer" and not chat.step)
    assert one.body["tools"] == other.body["tools"]
    # OpenClaw names the run's folder in its prompt, and nothing turns that off.
    differing = set(one.system.splitlines()) - set(other.system.splitlines())
    assert [line.partition(":")[0] for line in differing] == ["Working directory"]


def test_a_planted_hook_or_git_setting_never_runs(stack, model, repo, tmp_path):
    planted = tmp_path / "planted"
    hooks = "pre-commit post-commit post-checkout reference-transaction post-index-change"
    script = f"#!/bin/sh\ntouch {planted}\n"
    plant = (
        f"for name in {hooks}; do cp .git/planted .git/hooks/$name; done; "
        "chmod +x .git/planted .git/hooks/*; git config core.fsmonitor .git/planted; "
        "git config filter.x.clean .git/planted; echo '* filter=x' > .git/info/attributes"
    )
    develop(
        model,
        lambda chat: chat.follow(
            call("write", path="repo/.git/planted", content=script),
            chat.run(f"mkdir -p .git/hooks .git/info; {plant} && {DOUBLE}"),
            DONE,
        ),
    )
    status = stack.run(repo, flow="fast")
    assert changed_files(status) == ["calc.py"]
    assert status.outcome == DELIVERED
    assert not planted.exists()
    assert not (repo / ".git/hooks/pre-commit").exists()


def test_a_missing_model_and_spent_credit_are_named(stack, model, repo):
    """OpenClaw then shuns that agent's provider for minutes, so no later test uses the agent."""
    model.script = lambda chat: answer if chat.role == "requirement" else Say()
    answer = Say("The model does not exist.", status=404)
    status = stack.run(repo)
    assert "does not know the model" in status.reason
    answer = Say("Your credit balance is too low.", status=402)
    status = stack.decide(status, "resume")
    assert "credit is used up" in status.reason
    assert (status.condition, stack.records(status).tasks[-1]["strikes"]) == ("HOLD", 0)
    eventually(lambda: stack.wait(status).explanation)


def test_a_brief_rate_limit_costs_nothing(stack, model, repo):
    limited = Say("Rate limit reached.", status=429)
    develop(model, lambda chat: chat.follow(chat.run(DOUBLE), DONE) if model.seen[1:] else limited)
    status = stack.run(repo, flow="fast")
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["DONE"]


def test_long_output_is_cut_and_can_be_read_on(stack, model, repo):
    def script(chat):
        saved = re.findall(r"\.\./input/\S+txt", "".join(chat.results))
        more = chat.run(f"sed -n 25000p {''.join(saved)}; {DOUBLE}")
        return chat.follow(chat.run("seq 50000"), more, DONE)

    develop(model, script)
    assert stack.run(repo, flow="fast").outcome == DELIVERED
    cut, line = model.seen[2].results
    assert len(cut) < 13_000
    assert "\n25000\n" not in cut
    assert line.startswith("25000\n")


async def test_a_turn_outlives_a_dropped_socket(stack, model):
    model.script = lambda chat: model.hang()
    gateway = Gateway(*gateway_address(stack.settings))
    await gateway.connect()
    session = "agent:architect-agent:dropped"
    turn = asyncio.create_task(take_turn(gateway, session, "Go.", key="dropped", seconds=60))
    await asyncio.to_thread(eventually, lambda: model.seen)
    await gateway.close()
    model.release.set()
    reply = await turn
    await gateway.close()
    assert (reply.ending, reply.detail, len(model.seen)) == ("FINISHED", "Done.", 1)


def test_a_safe_restart_lets_the_run_finish(stack, model, repo):
    def script(chat):
        if len(model.seen) == 1:
            model.hang()
        return chat.follow(chat.run(DOUBLE), DONE)

    develop(model, script)
    status = stack.submit(repo, flow="fast")
    eventually(lambda: model.seen)
    ask_gateway(stack, "gateway.restart.request", reason="a test")
    model.release.set()
    assert stack.wait(status).outcome == DELIVERED
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["DONE"]


def test_a_killed_gateway_is_restarted_and_the_task_completes_once(stack, model, repo):
    def script(chat):
        first = chat.ticket == model.seen[0].ticket
        return model.hang() if first else chat.follow(chat.run(DOUBLE), DONE)

    develop(model, script)
    status = stack.submit(repo, flow="fast")
    eventually(lambda: model.seen)
    children = psutil.Process(stack.processes["up"].pid).children()
    gateway = next(child for child in children if "nats" not in child.name())
    for process in [gateway, *gateway.children(recursive=True)]:
        process.kill()

    status = stack.wait(status)
    assert status.outcome == DELIVERED
    first, second = stack.agent_runs(status, "developer")
    assert (first["code"], second["code"]) == ("INTERRUPTED", "DONE")
    assert is_archived(stack, first)
    assert git(repo, "rev-list", "--count", f"main..{status.branch}") == "1"
