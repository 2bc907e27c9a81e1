"""The manual's shell blocks, typed line by line into bash, beside a real Clawline."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import BLOCKS, simple_commands
from tests.support.components import ROOT, free_port
from tests.support.repositories import make_repository
from tests.support.stack import SCRIPTED_AGENTS, Stack, eventually

# These need a Gateway, a provider or a person. test_references.py parses them.
NOT_HERE = {"chat", "openclaw", "agents", "capture", "--gateway", "--models"}
# The developer always changes something, so that a revision is delivered too.
AGENT = (
    "python3 /agent/puppet.py && "
    "if grep -q development input/task.json; then echo pass >> repo/calc.py; fi"
)
SETTINGS = SCRIPTED_AGENTS | {"CLAWLINE_AGENT_COMMAND": AGENT}


def runs_here(line):
    first, *_ = simple_commands(line)
    if first[0] == "scripts/demo":  # Elsewhere it would first install all into .venv.
        return Path(sys.prefix) == ROOT / ".venv"
    return first[0] == "clawline" and NOT_HERE.isdisjoint(first)


def runnable_blocks():
    return [
        pytest.param(lines, id=block.place)
        for block in BLOCKS
        if block.is_shell and (lines := list(filter(runs_here, block.commands)))
    ]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("home"), **SETTINGS) as stack:
        stack.start()
        delivered = stack.run(make_repository(tmp_path_factory.mktemp("earlier")), flow="fast")
        yield stack, delivered.workflow_id


@pytest.fixture
def folder(tmp_path):
    """The reader's home, with all that the manual takes them to have."""
    make_repository(tmp_path / "project")
    (tmp_path / "request.md").write_text("Add double\n")
    (workspace := tmp_path / ".openclaw/workspace").mkdir(parents=True)
    (workspace / "AGENTS.md").write_text("Be brief.\n")
    (workspace.parent / "openclaw.json").write_text("{}")
    return tmp_path


def type_in(line, stack, folder, *, until=None):
    """With `until`, Ctrl-C follows once that is printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    screen = folder / "screen"
    with screen.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", f"trap : INT\n{line}\nexit"],
            env=stack.env | {"HOME": str(folder), "PATH": path},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        if until:
            eventually(lambda: until in screen.read_text() or shell.poll() is not None)
            assert shell.poll() is None, f"{line}\n{screen.read_text()}"
            os.killpg(shell.pid, signal.SIGINT)
        return shell.wait(120), screen.read_text()
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()


@pytest.mark.parametrize("lines", runnable_blocks())
def test_a_block_does_what_it_shows(running, folder, lines):
    stack, workflow = running
    shutil.rmtree(stack.home / "repos", ignore_errors=True)  # Another block's ~/project.
    stops = False
    for line in lines:
        words = simple_commands(line)[0]
        line, home, until = line.replace("WORKFLOW", workflow), stack, None
        if words[1:2] in (["up"], ["restore"]):  # Each wants a home where nothing runs.
            home = Stack(folder / words[1], **SETTINGS)
            until = "clawline.ready" if words[1] == "up" else None
        elif words[1:3] == ["probe", "serve"]:
            line, until = line.replace("serve", f"serve --port {free_port()}", 1), "http://"
        elif words[0] == "scripts/demo":
            line = f"cd {shlex.quote(str(ROOT))} && {line}"
        elif "--follow" in words:
            until = workflow
        # A checkpoint stops its workflow, with exit code 3, until it is approved.
        stops = "--checkpoint" in words or (stops and "approve" not in words)
        code, screen = type_in(line, home, folder, until=until)
        assert code == (3 if stops and "--wait" in words else 0), f"{line}\n{screen}"
        assert "Traceback" not in screen
        if started := re.search(r"(wf-\w+) has started", screen):
            workflow = started[1]
