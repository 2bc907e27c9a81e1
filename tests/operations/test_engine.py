"""A Docker engine that is absent, or goes away in the middle of a test run."""

import contextlib
import tempfile
from pathlib import Path

import docker
import pytest

from tests.support.engine import Relay
from tests.support.stack import DELIVERED, PAUSE, SCRIPTED_AGENTS, Stack, eventually

SLOW = "sleep 1; python3 run_tests.py"


@pytest.fixture
def socket():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        yield Path(folder, "docker.sock")


def containers(stack, key="State"):
    with contextlib.closing(docker.from_env()) as engine:
        found = engine.api.containers(all=True)
    return [c[key] for c in found if any(str(stack.home) in m["Source"] for m in c["Mounts"])]


def in_docker(home, image):
    sandbox = {"CLAWLINE_SANDBOX": "docker", "CLAWLINE_SANDBOX_IMAGE": image}
    return Stack(home, **SCRIPTED_AGENTS | sandbox)


def test_an_agent_or_a_test_that_the_engine_stops_is_run_again(tmp_path, repo, image):
    def stop_it_at(pattern):
        eventually(lambda: any(stack.layout.root.glob(pattern)))
        (ours,) = containers(stack, "Id")
        with contextlib.closing(docker.from_env()) as engine:
            engine.api.stop(ours)
        eventually(lambda: not any(stack.layout.root.glob(pattern)))

    command = f"if grep -q double calc.*; then {PAUSE}; fi; python3 run_tests.py"
    with in_docker(tmp_path / "home", image) as stack:
        rule = {"duty": "development", "when": "! test -e begun", "run": "touch begun; sleep 60"}
        status = stack.start().submit(repo, rule, flow="fast", test_command=command)
        stop_it_at("worktrees/*/t3/r3/repo/begun")
        started = "sandbox/scratch/*/repo/started"
        stopped = eventually(lambda: next(stack.layout.root.glob(started), None))
        stop_it_at(str(stopped.relative_to(stack.layout.root)))
        eventually(lambda: next(stack.layout.root.glob(started), None)).with_name("go").touch()
        assert stack.wait(status).outcome == DELIVERED
        assert "DEVELOPER_REWORK" not in stack.phases(status)
        assert [run["code"] for run in stack.agent_runs(status, "developer")] == [
            "INTERRUPTED",
            "DONE",
        ]


def test_work_holds_without_an_engine_and_outlives_its_short_absence(tmp_path, repo, image, socket):
    with in_docker(tmp_path / "home", image) as stack:
        status = stack.start(DOCKER_HOST=f"unix://{socket}").run(
            repo, flow="fast", test_command=SLOW
        )
        assert (status.condition, "Start Docker" in status.reason) == ("HOLD", True)
        with Relay(socket):
            stack.cli("resume", status.workflow_id)
            eventually(lambda: "running" in containers(stack))
        with Relay(socket):
            assert stack.wait(status).outcome == DELIVERED
            status = stack.submit(repo, flow="fast", test_command=SLOW)
            eventually(lambda: "running" in containers(stack))
        status = stack.wait(status)
        assert (status.condition, "Start Docker" in status.reason) == ("HOLD", True)
        with Relay(socket):
            assert stack.decide(status, "resume").outcome == DELIVERED
            stack.stop()
            stack.start(DOCKER_HOST=f"unix://{socket}")
            assert containers(stack) == []
