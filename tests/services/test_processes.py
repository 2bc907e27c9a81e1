"""Each service in a process of its own, as Compose runs them, and what a restart does."""

import shutil

import psutil
import pytest

from tests.support.agent.puppet import DOUBLE
from tests.support.repositories import git
from tests.support.stack import SCRIPTED_AGENTS, Stack, eventually

DELIVERED = "READY_FOR_OPERATIONS_HANDOFF"
SERVICES = ["nats", "orchestrator", "ingest", "test-runner", "agent-runner"]
PAUSE = f"touch started; until [ -e go ]; do sleep 0.05; done; rm started go; {DOUBLE}"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(
        tmp_path_factory.mktemp("home"), **SCRIPTED_AGENTS, CLAWLINE_LEASE_SECONDS=3
    ) as each:
        assert each.cli("init").returncode == 0
        for name in SERVICES:
            each.start(name)
        yield each


def paused(stack, repo):
    """A workflow whose developer waits, and the folder that it waits in."""
    status = stack.submit(repo, {"duty": "development", "attempt": 1, "run": PAUSE}, flow="fast")
    folder = stack.layout.root / "worktrees" / status.workflow_id / "t3/r3/repo"
    eventually((folder / "started").exists)
    return status, folder


@pytest.mark.parametrize("name", ["orchestrator", "ingest", "nats"])
def test_a_run_outlives_a_restart_and_is_not_done_twice(stack, repo, name):
    status, folder = paused(stack, repo)
    stack.stop(name, kill=name != "nats")
    (folder / "go").touch()
    stack.start(name)
    eventually(lambda: stack.cli("status").returncode == 0)
    assert stack.wait(status).outcome == DELIVERED
    assert len(stack.agent_runs(status, "developer")) == 1


def test_a_vanished_runners_task_is_retried_in_a_fresh_folder(stack, repo):
    status, folder = paused(stack, repo)
    stack.stop("agent-runner", kill=True)
    stack.start("agent-runner")
    status = stack.wait(status)
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["LEASE_LOST", "DONE"]
    assert git(repo, "diff", "--name-only", "main", status.branch) == "calc.py"
    eventually(lambda: not folder.exists())


def test_a_lost_jetstream_store_is_filled_again_from_the_database(stack, repo):
    status, folder = paused(stack, repo)
    stack.stop("nats")
    shutil.rmtree(stack.layout.nats)
    stack.start("nats")
    (folder / "go").touch()
    eventually(lambda: stack.cli("status").returncode == 0)
    followed = stack.cli("status", status.workflow_id, "--wait")
    assert DELIVERED in followed.stdout


def test_a_killed_process_leaves_no_nats_server_behind(tmp_path):
    with Stack(tmp_path, **SCRIPTED_AGENTS) as other:
        other.cli("init")
        (child,) = psutil.Process(other.start("nats").processes["nats"].pid).children()
        other.stop("nats", kill=True)
        eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_an_agent_that_hangs_is_stopped_at_its_deadline(tmp_path, repo):
    with Stack(tmp_path / "home", **SCRIPTED_AGENTS, CLAWLINE_RUN_SECONDS=3) as other:
        hang = {"duty": "development", "attempt": 1, "run": f"{DOUBLE}; sleep 600"}
        status = other.start().run(repo, hang, {"duty": "development", "run": "true"}, flow="fast")
        assert [run["code"] for run in other.agent_runs(status, "developer")] == [
            "DEADLINE",
            "DONE",
        ]
        assert status.outcome == DELIVERED
