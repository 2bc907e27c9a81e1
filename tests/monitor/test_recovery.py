"""Outages, with each service in a process of its own; and the monitor in the demo."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import urllib.request

import pytest

from clawline.home import initialise
from tests.monitor.rig import Viewer, conversations, fetch, get, health
from tests.support.components import program
from tests.support.repositories import make_repository
from tests.support.stack import SCRIPTED_AGENTS, Stack, clean_environment, eventually

SERVICES = ["nats", "orchestrator", "ingest", "test-runner", "probe", "agent-runner", "monitor-api"]
CHATTY = {"duty": "development", "run": "echo RAW-OUTPUT; echo '# more' >> calc.py"}


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("home"), **SCRIPTED_AGENTS) as stack:
        initialise(stack.settings)
        for name in SERVICES:
            stack.start(name)
        stack.repo = make_repository(tmp_path_factory.mktemp("calculator"))
        wrong = {"duty": "review", "turn": 1, "result": "{}"}
        stack.done = stack.run(stack.repo, CHATTY, wrong, flow="fast")
        eventually(lambda: get(stack, "/api/workflows")["counts"]["ended"])
        yield stack


def becomes(stack, status):
    return eventually(lambda: (now := health(stack))["status"] == status and now, 20)


def test_a_program_s_session_shows_the_summary_and_none_of_its_output(apart):
    developer, reviewer = conversations(apart)
    assert [each["kind"] for each in reviewer["messages"]] == ["task", "repair"]
    (summary,) = developer["messages"]
    assert summary["text"].startswith("DEVELOPMENT · Add double\n\nAdd double\n")
    assert developer["session"]["state"] == "finished"


def test_health_tells_a_quiet_system_from_a_dead_service(apart):
    quiet = becomes(apart, "ok")
    assert fetch(apart, "/api/health").status == 200
    apart.stop("ingest", kill=True)
    hurt = becomes(apart, "degraded")
    assert fetch(apart, "/api/health").status == 503
    assert [name for name, state in hurt["services"].items() if state != "up"] == ["ingest"]
    apart.start("ingest")
    eventually(lambda: becomes(apart, "ok")["current_at"] > quiet["current_at"], 10)
    assert health(apart)["last_event_at"] == quiet["last_event_at"]


def test_without_nats_the_view_is_stale_and_then_it_catches_up(apart):
    board = get(apart, "/api/workflows")
    with Viewer(apart) as viewer:
        apart.stop("nats")
        viewer.until(lambda change: (change["health"] or {}).get("status") == "stale")
    assert get(apart, "/api/workflows") == board
    apart.start("nats")
    becomes(apart, "ok")
    status = apart.run(apart.repo, flow="fast")
    eventually(lambda: get(apart, f"/api/workflows/{status.workflow_id}")["workflow"]["outcome"])


def test_when_nats_loses_its_files_everything_comes_back(apart):
    def view():
        cards = get(apart, "/api/workflows")["workflows"]
        return [get(apart, f"/api/workflows/{card['id']}") for card in cards], conversations(apart)

    before = view()
    apart.stop("nats")
    shutil.rmtree(apart.layout.nats / "jetstream")
    # So that the stream cannot look unchanged by the time the monitor returns to it.
    apart.stop("orchestrator")
    apart.start("nats")
    becomes(apart, "stale")
    apart.start("orchestrator")
    becomes(apart, "ok")
    apart.stop("monitor-api")
    apart.start("monitor-api")
    eventually(lambda: view() == before, 20)


def test_at_a_terminal_the_demo_stays_up_to_be_looked_at(tmp_path):
    program("nats-server")
    program("bwrap")
    port = Stack(tmp_path, CLAWLINE_SANDBOX="bwrap").settings.monitor_port
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "clawline", "demo", "--flow", "fast"],
        env={**clean_environment(), "CLAWLINE_HOME": str(tmp_path)},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as demo:
        os.close(theirs)
        try:
            shown = b""
            while b"Ctrl-C" not in shown:
                shown += os.read(ours, 65536)
            page = re.search(rb"The monitor is at (\S+)#/(\S+)", shown)
            assert page[1].decode() == f"http://127.0.0.1:{port}/"
            with urllib.request.urlopen((page[1] + b"api/" + page[2]).decode()) as reply:
                assert b"READY_FOR_OPERATIONS_HANDOFF" in reply.read()
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    os.close(ours)
