"""The real OpenClaw Gateway and real Docker containers. Only the model is scripted."""

import asyncio
import json
import subprocess
import sys
import tarfile

import psutil
import pytest

from clawline_agent_runner.openclaw.config import gateway_address
from clawline_agent_runner.openclaw.gateway import Gateway
from tests.support.agent.puppet import DOUBLE, FAULTLESS
from tests.support.components import program
from tests.support.model import Say, ScriptedModel, call, stage
from tests.support.repositories import changed_files, git, make_repository
from tests.support.stack import Stack, eventually

DELIVERED = "READY_FOR_OPERATIONS_HANDOFF"
APPROVE = stage(FAULTLESS["review"]["result"])
DONE = stage({"summary": "Done."})
KEY = "a-key-that-no-agent-may-see"


@pytest.fixture(scope="module")
def server():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def stack(tmp_path_factory, server, image, wheels):
    program("openclaw")
    with Stack(
        tmp_path_factory.mktemp("home"),
        OPENCLAW_LLM_MODEL="scripted",
        OPENCLAW_AGENT_REVIEW_AGENT_MODEL="scripted-reviewer",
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
def model(server):
    server.seen.clear()
    server.release.clear()
    yield server
    server.release.set()


def develop(model, script):
    """Script the developer of a fast flow, whose reviewer approves."""
    model.script = lambda chat: script(chat) if chat.role == "developer" else chat.follow(APPROVE)


def ask_gateway(stack, method, **params):
    async def main():
        gateway = Gateway(*gateway_address(stack.settings))
        await gateway.connect(60)
        try:
            return await gateway.call(method, **params)
        finally:
            await gateway.close()

    return asyncio.run(main())


def is_archived(stack, run):
    rows = ask_gateway(stack, "sessions.list", agentId="developer-agent", archived="all")[
        "sessions"
    ]
    return next(row for row in rows if row["key"] == run["session"]).get("archived")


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
    assert "The model call failed" in status.reason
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
    refused = other.cli("up")
    assert refused.returncode == 1
    assert refused.stderr.splitlines() == [
        f"clawline: The Gateway at {url} refused the token. "
        "Set OPENCLAW_GATEWAY_TOKEN to its gateway.auth.token."
    ]


def test_a_gateway_named_by_url_is_used(stack, model, repo, tmp_path):
    url, token = gateway_address(stack.settings)
    write = call("write", path="repo/double.py", content="def double(a):\n    return 2 * a\n")
    develop(model, lambda chat: chat.follow(write, DONE))
    variables = {"OPENCLAW_GATEWAY_URL": url, "OPENCLAW_GATEWAY_TOKEN": token}
    with Stack(tmp_path / "other", **variables, CLAWLINE_SANDBOX="bwrap") as other:
        assert other.start().run(repo, flow="fast").outcome == DELIVERED
        assert not other.layout.openclaw.exists()


def test_a_killed_gateway_is_restarted_and_the_task_completes_once(stack, model, repo):
    def script(chat):
        retried = "An earlier attempt failed" in chat.brief
        return chat.follow(chat.run(DOUBLE), DONE) if retried else model.hang()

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
    assert (first["code"], second["code"]) == ("CRASHED", "DONE")
    assert is_archived(stack, first)
    assert git(repo, "rev-list", "--count", f"main..{status.branch}") == "1"
