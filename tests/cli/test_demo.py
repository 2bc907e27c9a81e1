"""The demo, as a newcomer runs it."""

import json
import os
import subprocess
import sys
import sysconfig

from tests.support.components import ROOT, program
from tests.support.repositories import branches, git
from tests.support.stack import clean_environment


def demo(home, *options, command=(sys.executable, "-m", "clawline"), **variables):
    program("nats-server")
    program("bwrap")
    env = {**clean_environment(), "CLAWLINE_HOME": str(home), "DOCKER_HOST": f"unix://{home}/none"}
    done = subprocess.run(
        [*command, "demo", "--json", *options],
        env=env | variables,
        cwd=home,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)


def test_the_story_is_told_and_the_branch_passes_its_tests(tmp_path):
    done, status = demo(tmp_path)
    assert (done.returncode, status["outcome"]) == (0, "READY_FOR_OPERATIONS_HANDOFF")
    for part in ("SCRIPTED", "bubblewrap", "repair turn", "DEVELOPER_REWORK", "## Criteria"):
        assert part in done.stderr
    git(status["repo"], "switch", "--quiet", status["branch"])
    tests = subprocess.run(
        [sys.executable, "-m", "unittest"], cwd=status["repo"], capture_output=True
    )
    assert (tests.returncode, b"Ran 5 tests" in tests.stderr) == (0, True)


def test_a_test_command_that_always_fails_is_never_delivered(tmp_path):
    done, status = demo(tmp_path, "--test-command", "exit 1")
    assert (done.returncode, status["branch"]) == (3, None)
    assert branches(status["repo"]) == ["main"]


def test_docker_without_an_engine_holds(tmp_path):
    done, status = demo(tmp_path, CLAWLINE_SANDBOX="docker")
    assert (done.returncode, status["condition"]) == (3, "HOLD")
    assert "Start Docker" in status["reason"]


def test_it_uses_docker_where_an_engine_answers(tmp_path, image):
    engine = os.environ.get("DOCKER_HOST", "")
    done, status = demo(
        tmp_path, "--flow", "fast", DOCKER_HOST=engine, CLAWLINE_SANDBOX_IMAGE=image
    )
    assert (done.returncode, status["sandbox"]) == (0, "SANDBOXED_DOCKER")


def test_it_runs_from_an_installed_wheel(tmp_path):
    """The dependencies are borrowed from this environment, without its link to the checkout."""
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    install = ["install", "-q", "--no-deps", "--target", tmp_path / "site", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    done, status = demo(tmp_path, command=[sys.executable, "-S", "-m", "clawline"], PYTHONPATH=path)
    assert (done.returncode, status["outcome"]) == (0, "READY_FOR_OPERATIONS_HANDOFF")
