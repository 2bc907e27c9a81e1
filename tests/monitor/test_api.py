"""The API, on real NATS. The tests write the streams that the monitor reads."""

import json
import random
import socket
from pathlib import Path

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.monitor_history import Author, chat, history, message
from clawline_shared.contracts.core import Agent, Condition, Outcome, Phase, Usage
from clawline_shared.contracts.events import Consulted
from tests.monitor.rig import Fed, Viewer, clear_events_before, every_page, fetch, get, health
from tests.support.stack import eventually

CHAT = "/api/agents/manager-agent/sessions/chat-long/messages"
ENDED = "wf-000000000003"


@pytest.fixture(scope="module")
def fed(tmp_path_factory):
    chance = random.Random(5)
    talk, work = list(chat(chance, "chat-long", 333)), list(history(chance, 120))
    # The chat is spread unevenly among the other sessions, and a crash has repeated a message.
    mixed = [*talk[:10], *work[:9000], *talk[10:300], talk[299], *work[9000:], *talk[300:]]
    with Fed(tmp_path_factory.mktemp("home"), CLAWLINE_STALL_SECONDS=1) as stack:
        stack.feed(mixed)
        eventually(lambda: fetch(stack, CHAT).body.get("total") == 333)
        eventually(lambda: get(stack, "/api/workflows")["counts"]["ended"] == 118)
        yield stack


def metrics(stack):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(fetch(stack, "/metrics").text)
        for sample in family.samples
    }


def about(workflow):
    return lambda change: any(card["id"] == workflow for card in change["workflows"])


def test_pages_hold_each_workflow_once_and_the_longest_wait_comes_first(fed):
    cards = list(every_page(fed, "/api/workflows?limit=7&q=wf-0000", "workflows"))
    ended = [f"wf-{number:012x}" for number in reversed(range(120)) if number % 100 != 7]
    assert [card["id"] for card in cards] == ["wf-000000000007", "wf-00000000006b", *ended]
    assert all(card["reason"] for card in cards[:2])


def test_filters_narrow_the_board(fed):
    everything = list(every_page(fed, "/api/workflows?limit=200", "workflows"))
    for query, wanted in {
        "condition=WAITING_HUMAN": lambda card: card["condition"] == "WAITING_HUMAN",
        "group=ended&repository=Cache": lambda c: c["outcome"] and c["repository"] == "Cache",
        "outcome=READY_FOR_OPERATIONS_HANDOFF": lambda c: "READY" in str(c["outcome"]),
        "q=LEDGER+quota": lambda card: all(
            word in f"{card['title']} {card['repository']}".lower() for word in ("ledger", "quota")
        ),
    }.items():
        found = list(every_page(fed, f"/api/workflows?limit=9&{query}", "workflows"))
        assert found == list(filter(wanted, everything))
        assert 0 < len(found) < len(everything)


def test_a_restart_gives_the_view_that_following_gave(fed):
    def view():
        cards = list(every_page(fed, "/api/workflows?limit=200&q=wf-0000", "workflows"))
        sessions = list(every_page(fed, "/api/agents/review-agent/sessions?limit=99", "sessions"))
        details = [get(fed, f"/api/workflows/{card['id']}") for card in cards[:12]]
        return cards, sessions, details, get(fed, "/api/agents/manager-agent/sessions")

    followed = view()
    with Viewer(fed) as viewer:
        cursor = next(iter(viewer))["id"]
    assert fed.stop("monitor-api") == 0
    fed.start("monitor-api")
    assert view() == followed
    assert len(followed[1]) == 118 * 3 + 2 * 2
    assert get(fed, f"/api/changes?after={cursor}")["changes"][0]["reset"]


def test_tokens_that_the_manager_uses_after_the_end_outlast_a_restart(tmp_path):
    author, path = Author("wf-failed"), "/api/workflows/wf-failed"
    ended = author.stands("workflow.ended", Condition.TERMINAL, outcome=Outcome.FAILED)
    with Fed(tmp_path) as fed:
        get(fed.feed([author.submitted("Fails"), ended]), path)
        fed.feed([author.event("workflow.consulted", Consulted(usage=Usage(input=7)))])
        eventually(lambda: get(fed, path)["manager_tokens"]["input"] == 7)
        fed.stop("monitor-api")
        assert get(fed.start("monitor-api"), path)["manager_tokens"]["input"] == 7


def test_of_a_harness_only_weight_and_fingerprint_show(fed):
    reply = fetch(fed, f"/api/workflows/{ENDED}")
    runs = [run for task in reply.body["tasks"] for run in task["runs"]]
    assert [run["harness"] for run in runs] == [{"fingerprint": "f" * 16, "chars": 8000}] * 9
    assert "A_FINDING" not in reply.text


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("", range(284, 334)),
        ("?before=12&limit=200", range(1, 12)),
        ("?after=5&limit=10", range(6, 16)),
        ("?after=295&before=304", range(296, 304)),
        ("?after=0&limit=1", [1]),
        ("?after=333", []),
        ("?before=1", []),
        ("?before=9999&limit=2", [332, 333]),
    ],
)
def test_any_page_of_a_session_is_found(fed, query, numbers):
    page = get(fed, CHAT + query)
    assert [each["number"] for each in page["messages"]] == list(numbers)
    assert all(each["text"].startswith(f"**{each['number']}.**") for each in page["messages"])


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [
        ("/api/workflows?limit=0", 400, "limit"),
        ("/api/workflows?limit=201", 400, "limit"),
        ("/api/workflows?limit=ten", 400, "limit"),
        ("/api/workflows?cursor=ended", 400, "cursor"),
        ("/api/workflows?cursor=ended.1%0A", 400, "cursor"),
        ("/api/workflows?condition=SLEEPING", 400, "WAITING_HUMAN"),
        ("/api/workflows?limt=5", 400, "limt"),
        ("/api/workflows?q=" + "x" * 201, 400, "200 characters"),
        ("/api/workflows?q=%ff%fe&limit=%ff", 400, "limit"),
        ("/api/workflows/wf-1.%3E", 400, "id"),
        ("/api/workflows/wf-unknown", 404, "wf-unknown"),
        ("/api/agents/nobody/sessions", 400, "manager-agent"),
        ("/api/agents/test-agent/sessions?cursor=-1", 400, "cursor"),
        ("/api/agents/test-agent/sessions/*/messages", 400, "sid"),
        ("/api/agents/test-agent/sessions/chat-long/messages", 404, "no session"),
        (CHAT + "?before=" + "9" * 30, 400, "before"),
        ("/api/stream?after=7", 400, "after"),
        ("/api/changes?after=7", 400, "after"),
        ("/static/../api.py", 404, "no such route"),
    ],
)
def test_bad_input_gets_a_reason(fed, path, status, reason):
    reply = fetch(fed, path)
    assert reply.status == status
    assert reason in reply.body["message"]


def test_every_route_is_in_the_openapi_document_and_keeps_to_it(fed):
    document = get(fed, "/api/openapi.json")
    assert len(document["paths"]) == 10
    for route, item in document["paths"].items():
        name = ENDED if "workflows" in route else "manager-agent"
        path = route.format(id=name, sid="chat-long")
        head = fetch(fed, path, "HEAD")
        ((media_type, content),) = item["get"]["responses"]["200"]["content"].items()
        assert (head.headers.get_content_type(), head.text) == (media_type, "")
        assert "default-src 'none'" in head.headers["Content-Security-Policy"]
        if media_type == "application/json":
            jsonschema.validate(fetch(fed, path).body, {**document, **content["schema"]})


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"])
def test_every_other_method_is_refused(fed, method):
    for path in ("/", "/api/workflows", f"/api/workflows/{ENDED}", "/metrics", "/unknown"):
        reply = fetch(fed, path, method)
        assert (reply.status, reply.headers["Allow"]) == (405, "GET, HEAD")


def test_metrics_count_the_board(fed):
    found, counts = metrics(fed), get(fed, "/api/workflows")["counts"]
    assert found["clawline_workflows", "TERMINAL"] == counts["ended"]
    assert found["clawline_workflows", "WAITING_HUMAN"] == 2
    assert found["clawline_workflows_ended", "READY_FOR_OPERATIONS_HANDOFF"] == 118
    assert found["clawline_longest_wait_seconds",] > 0
    assert found["clawline_monitor_current",] == 1


def test_a_stream_resumes_with_what_was_missed_and_nothing_else(fed):
    seen, missed = Author("wf-seen"), Author("wf-missed")
    with Viewer(fed) as viewer:
        assert next(iter(viewer))["reset"]
        fed.feed([seen.submitted("Seen\n\nid: 1\ndata: forged")])
        cursor = viewer.until(about("wf-seen"))["id"]
    fed.feed([missed.submitted("Missed")])
    get(fed, "/api/workflows/wf-missed")
    with Viewer(fed, **{"Last-Event-ID": cursor}) as viewer:
        change = viewer.until(lambda change: change["workflows"] or change["reset"])
    assert [card["id"] for card in change["workflows"]] == ["wf-missed"]
    assert change in get(fed, f"/api/changes?after={cursor}")["changes"]


def test_a_silent_run_and_an_overdue_one_stand_out_until_they_end(fed):
    author = Author("wf-stalls")

    def stalls(change):
        return [work["stalled"] for card in change["workflows"] for work in card["working"]]

    with Viewer(fed) as viewer:
        fed.feed([author.submitted("Stalls"), *author.starts(1, Agent.TEST, Phase.TESTING, 900)])
        viewer.until(lambda change: stalls(change) == ["silent"])
        fed.feed(author.starts(2, Agent.TEST, Phase.TESTING, -1))
        viewer.until(lambda change: stalls(change) == ["silent", "overdue"])
    states = {agent["id"]: agent["state"] for agent in get(fed, "/api/agents")["agents"]}
    assert states == {**dict.fromkeys(Agent, "idle"), "test-agent": "stalled"}
    assert get(fed, "/api/agents/test-agent/sessions")["sessions"][0]["state"] == "stalled"
    assert metrics(fed)["clawline_runs_stalled",] == 2
    fed.feed([author.stands("workflow.ended", Condition.TERMINAL, outcome=Outcome.CANCELLED)])
    eventually(lambda: metrics(fed)["clawline_runs_stalled",] == 0)


def test_a_viewer_that_does_not_read_is_dropped_and_holds_up_nobody(fed):
    author = Author("wf-loud")
    with socket.socket() as slow, Viewer(fed) as quick:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.connect(("127.0.0.1", fed.settings.monitor_port))
        slow.sendall(b"GET /api/stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
        fed.feed([author.submitted("Loud")])
        for number in range(6):
            reason = f"{number} " + "x" * 300_000
            fed.feed([author.stands("workflow.held", Condition.HOLD, reason)])
            quick.until(lambda change, sent=reason: sent in json.dumps(change))
        eventually(lambda: metrics(fed)["clawline_monitor_dropped_viewers_total",] == 1, 15)
        assert metrics(fed)["clawline_monitor_viewers",] == 1


def test_what_a_later_release_or_a_fault_wrote_is_passed_over(fed):
    author = Author("wf-later")
    subject, body = author.submitted("Later")
    newer = json.loads(body)
    newer["data"]["colour"] = "red"
    fed.feed(
        [
            (subject, json.dumps(newer).encode()),
            ("clawline.events.wf-later.moon.rose", body.replace(b"workflow.submitted", b"moon")),
            ("clawline.events.wf-later.workflow.held", b"not JSON"),
            ("clawline.conversations.test-agent.odd.opened", b"{}"),
            message(Agent.TEST, "never-opened", 1, "Hello"),
            author.stands("workflow.held", Condition.HOLD, "Still read"),
        ]
    )
    eventually(lambda: get(fed, "/api/workflows/wf-later")["workflow"]["reason"] == "Still read")
    eventually(lambda: health(fed)["status"] == "degraded")  # Up to date, though it runs alone.


def test_what_retention_clears_leaves_the_board_and_the_sessions(tmp_path):
    sessions = "/api/agents/architect-agent/sessions"
    with Fed(tmp_path) as fed:
        fed.feed(history(random.Random(5), 3))
        eventually(lambda: get(fed, "/api/workflows")["counts"]["ended"] == 3)
        eventually(lambda: len(get(fed, sessions)["sessions"]) == 3)
        clear_events_before(fed, kept := "wf-000000000002")
        eventually(lambda: get(fed, "/api/workflows")["counts"]["ended"] == 1, 20)
        assert [card["id"] for card in get(fed, "/api/workflows")["workflows"]] == [kept]
        assert [each["workflow"] for each in get(fed, sessions)["sessions"]] == [kept]


def test_streams_that_the_first_release_stored_open_whole(tmp_path):
    """Recorded through a real Gateway. Never regenerate it: later releases must read it."""
    lines = (Path(__file__).parent / "streams-0.1.txt").read_bytes().splitlines()
    stored = [(subject.decode(), body) for subject, _, body in (x.partition(b" ") for x in lines)]
    with Fed(tmp_path) as fed:
        fed.stop("monitor-api")
        fed.feed(stored).start("monitor-api")
        assert get(fed, "/api/workflows")["counts"] == {"waiting": 1, "active": 0, "ended": 2}
        detail = get(fed, "/api/workflows/wf-c8dd0f77c9e7")
        assert [len(detail[part]) for part in ("visits", "tasks", "gates")] == [13, 18, 9]
        assert [criterion["proof"] for criterion in detail["criteria"]] == ["proven", "proven"]
        assert sum(u["input"] + u["output"] for u in detail["tokens_by_phase"].values()) == 71_782
        rework = next(task for task in detail["tasks"] if task["phase"] == "DEVELOPER_REWORK")
        path = f"/api/agents/developer-agent/sessions/{rework['runs'][0]['session']}/messages"
        assert [each["kind"] for each in get(fed, path)["messages"]] == ["task", *["words"] * 3]
        assert "event.unreadable" not in fed.logs()
