"""A Docker engine that is absent, or goes away in the middle of a test run."""

import contextlib
import tempfile
from pathlib import Path

import docker
import pytest

from tests.support.engine import Relay
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, Stack, eventually

SLOW = "sleep 1; python3 run_tests.py"


@pytest.fixture
def socket():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        yield Path(folder, "docker.sock")


def containers(stack):
    with contextlib.closing(docker.from_env()) as engine:
        found = engine.api.containers(all=True)
    return [c["State"] for c in found if any(str(stack.home) in m["Source"] for m in c["Mounts"])]


def test_work_holds_without_an_engine_and_outlives_its_short_absence(tmp_path, repo, image, socket):
    docker_sandbox = {"CLAWLINE_SANDBOX": "docker", "CLAWLINE_SANDBOX_IMAGE": image}
    with Stack(tmp_path / "home", **SCRIPTED_AGENTS | docker_sandbox) as stack:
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
