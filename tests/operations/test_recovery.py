"""Each service in a process of its own, as Compose runs them, and what a restart does."""

import asyncio
import shutil

import psutil
import pytest

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import connect
from tests.support.agent.puppet import DOUBLE
from tests.support.repositories import git
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, SERVICES, Stack, eventually, paused


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(
        tmp_path_factory.mktemp("home"), **SCRIPTED_AGENTS, CLAWLINE_LEASE_SECONDS=8
    ) as each:
        assert each.cli("init").returncode == 0
        for name in SERVICES:
            each.start(name)
        yield each


@pytest.mark.parametrize("name", ["orchestrator", "ingest", "nats", "agent-runner"])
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
    eventually(lambda: stack.agent_runs(status, "developer")[0]["code"])
    stack.start("agent-runner")
    status = stack.wait(status)
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["LEASE_LOST", "DONE"]
    assert git(repo, "diff", "--name-only", "main", status.branch) == "calc.py"
    eventually(lambda: not folder.exists())
    assert "started" in unfinished_files(stack, status)


def unfinished_files(stack, status):
    ref = f"refs/clawline/{status.workflow_id}/r3-turn1-unfinished"
    mirror = stack.layout.mirror(stack.records(status).workflow["repository"])
    return git(mirror, "ls-tree", "--name-only", ref).split()


def test_sigterm_leaves_a_long_run_at_work_and_the_next_process_adopts_it(stack, repo):
    status, folder = paused(stack, repo)
    assert stack.stop("agent-runner") == 0
    stack.start("agent-runner")
    (folder / "go").touch()
    assert stack.wait(status).outcome == DELIVERED
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["DONE"]


def test_an_agent_that_dies_with_its_sandbox_is_continued_in_a_fresh_folder(stack, repo):
    status, _ = paused(stack, repo)
    stack.stop("test-runner", kill=True)
    stack.start("test-runner")
    assert stack.wait(status).outcome == DELIVERED
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["INTERRUPTED", "DONE"]
    assert "Its work is in the tree: started" in stack.briefs(status, "developer")[-1]


def test_a_cancelled_workflow_stays_cancelled_and_its_work_is_kept_as_a_ref(stack, repo):
    status, folder = paused(stack, repo)
    stack.stop("agent-runner", kill=True)
    stack.decide(status, "cancel")
    stack.stop("orchestrator", kill=True)
    stack.start("orchestrator").start("agent-runner")
    eventually(lambda: not folder.exists())
    assert stack.wait(status).outcome == "CANCELLED"
    assert "started" in unfinished_files(stack, status)
    below = psutil.Process(stack.processes["test-runner"].pid).children(recursive=True)
    assert below == []


def test_a_second_process_of_a_service_refuses_to_start(stack):
    for name in SERVICES[1:]:
        refused = stack.cli("serve", name)
        assert (refused.returncode, f"Another {name}" in refused.stderr) == (1, True)


def test_a_disk_that_is_nearly_full_holds_the_workflow(stack, repo):
    stack.stop("test-runner")
    status = stack.start("test-runner", CLAWLINE_LEAST_FREE_MB=str(10**12)).run(repo, flow="fast")
    assert (status.condition, status.phase) == ("HOLD", "INTAKE")
    assert "Make room" in status.reason
    stack.stop("test-runner")
    assert stack.start("test-runner").decide(status, "resume").outcome == DELIVERED


async def test_a_job_that_no_worker_can_take_holds_its_workflow_and_shows_in_doctor(stack, repo):
    stack.stop("ingest")
    status = await asyncio.to_thread(stack.submit, repo, flow="fast")
    job, subject = f"{status.workflow_id}-r3-ingest1", subjects.work("ingest", "home")
    async with connect(stack.settings, subjects.User.ORCHESTRATOR) as bus, asyncio.timeout(30):
        while not (await bus.streams.stream_info(subjects.WORK_STREAM, subject)).state.subjects:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await bus.streams.purge_stream(subjects.WORK_STREAM, subject=subject)
        await bus.store(subject, b'{"of": "a later release"}', unique="later", job=job)
    stack.start("ingest")
    status = await asyncio.to_thread(stack.wait, status)
    assert "No worker could take its job" in status.reason
    assert "1 message(s) could not be handled" in stack.cli("doctor").stdout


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
