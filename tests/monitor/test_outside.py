"""Events as an outside tool gets them. Its side of each test uses nats-py and `schemas/` only."""

import asyncio
import contextlib
import json
import queue
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jsonschema
import nats
import nats.errors
import pytest
import yaml
from nats.js.errors import NotFoundError

from tests.monitor.rig import clear_events_before
from tests.support.components import ROOT
from tests.support.repositories import make_repository
from tests.support.stack import eventually

STREAM = "CLAWLINE_EVENTS"
BROKEN = {"duty": "development", "run": "exit 127"}


@pytest.fixture(scope="module")
def done(stack, tmp_path_factory):
    """A workflow with a repair turn and a person's decision."""
    repo = make_repository(tmp_path_factory.mktemp("calculator"))
    wrong = {"duty": "requirements", "turn": 1, "result": "{}"}
    status = stack.run(repo, wrong, checkpoints=["requirements"], request="Add \x1b[31mdouble")
    return stack.decide(status, "approve")


@contextlib.asynccontextmanager
async def logged_in(stack, user="reader"):
    password = stack.layout.credential(f"nats-{user}.password").read_text().strip()
    refusals = asyncio.Queue()
    client = await nats.connect(
        stack.settings.bus_url,
        user=user,
        password=password,
        error_cb=refusals.put,
        inbox_prefix="_INBOX" if user == "reader" else f"_INBOX_{user}",
    )
    try:
        yield client, refusals
    finally:
        await client.close()


async def test_a_workflow_is_replayed_and_every_event_validates(stack, done):
    api = yaml.safe_load((ROOT / "schemas/asyncapi.yaml").read_text())
    contract = {
        channel["address"].format(workflow=done.workflow_id): json.loads(
            (ROOT / "schemas" / message["payload"]["schema"]["$ref"]).read_text()
        )
        for channel in api["channels"].values()
        for message in channel["messages"].values()
    }
    events, sequence = [], 1
    async with logged_in(stack) as (client, _):
        subject, streams = f"clawline.events.{done.workflow_id}.>", client.jetstream()
        with contextlib.suppress(NotFoundError):
            while True:
                message = await streams.get_msg(STREAM, sequence, subject, direct=True, next=True)
                events.append(json.loads(message.data))
                jsonschema.validate(events[-1], contract[message.subject])
                sequence = message.seq + 1
    assert [event["workflowseq"] for event in events] == list(range(1, done.events + 1))
    assert [event["id"] for event in events] == [
        f"{done.workflow_id}-{event['workflowseq']}" for event in events
    ]
    assert events[-1]["data"]["outcome"] == "READY_FOR_OPERATIONS_HANDOFF"
    assert len({event["type"] for event in events}) >= 12
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**events[-1], "data": events[0]["data"]}, contract[message.subject])


@pytest.mark.parametrize("user", ["reader", "monitor-api"])
async def test_a_reader_is_refused_everything_but_reading(stack, done, user):
    publishing = [
        "clawline.command.submit",
        "clawline.work.turn.any",
        "clawline.lease.ingest.claim",
        "clawline.events.wf-1.workflow.ended",
        f"$JS.API.STREAM.PURGE.{STREAM}",
        f"$JS.API.STREAM.MSG.DELETE.{STREAM}",
        f"$JS.API.CONSUMER.CREATE.{STREAM}",
        f"$JS.API.CONSUMER.DELETE.{STREAM}.any",
        "$JS.API.CONSUMER.MSG.NEXT.CLAWLINE_WORK.turn_any",
        "$JS.API.DIRECT.GET.CLAWLINE_WORK",
        "$JS.API.STREAM.MSG.GET.CLAWLINE_WORK",
    ]
    reading = [">", "clawline.>", "clawline.command.*", "clawline.work.>", "_INBOX_cli.>"]
    if user == "reader":
        publishing += ["$JS.API.DIRECT.GET.CLAWLINE_CONVERSATIONS", "$SRV.INFO"]
        reading += ["clawline.conversations.>", "clawline.pulses"]
    async with logged_in(stack, user) as (client, refusals), asyncio.timeout(20):
        for subject in publishing:
            await client.publish(subject, b"{}")
            assert f'violation for publish to "{subject.lower()}"' in str(await refusals.get())
        for subject in reading:
            await client.subscribe(subject)
            assert f'subscription to "{subject.lower()}"' in str(await refusals.get())


@pytest.mark.parametrize("user", ["reader", "monitor-api"])
async def test_a_reply_cannot_be_aimed_at_the_services(stack, done, user):
    async with logged_in(stack, "orchestrator") as (inside, _), logged_in(stack, user) as (out, _):
        commands = await inside.subscribe("clawline.command.*")
        before = [each.state.last_seq for each in await inside.jetstream().streams_info()]
        for target in (
            "clawline.command.submit",
            "clawline.work.turn.any",
            "clawline.events.wf-1.workflow.ended",
            f"$JS.API.STREAM.DELETE.{STREAM}",
        ):
            for sequence in (1, 10**9):  # An event, and an empty answer.
                query = json.dumps({"seq": sequence}).encode()
                await out.publish(f"$JS.API.DIRECT.GET.{STREAM}", query, reply=target)
        assert (await out.jetstream().get_msg(STREAM, 1, direct=True)).data
        with pytest.raises(nats.errors.TimeoutError):
            await commands.next_msg(0.3)
        assert [each.state.last_seq for each in await inside.jetstream().streams_info()] == before


async def test_every_service_answers_discovery(stack):
    async with logged_in(stack, "cli") as (client, _):
        answers = await client.subscribe(inbox := client.new_inbox())
        await client.publish("$SRV.PING", reply=inbox)
        names = [json.loads((await answers.next_msg(5)).data)["name"] for _ in range(6)]
        info = await client.request("$SRV.INFO.clawline-monitor-api")
    services = "agent-runner ingest monitor-api orchestrator probe test-runner"
    assert sorted(names) == [f"clawline-{name}" for name in services.split()]
    assert json.loads(info.data)["type"] == "io.nats.micro.v1.info_response"


def test_the_command_prints_the_past(stack, done):
    lines = stack.cli("events", done.workflow_id[:9], "--json").stdout.splitlines()
    assert [json.loads(line)["workflowseq"] for line in lines] == list(range(1, done.events + 1))
    plain = stack.cli("events").stdout
    assert f"{done.workflow_id}    1  workflow.submitted  request=Add double" in plain
    unknown = stack.cli("events", "wf-none")
    assert (unknown.returncode, unknown.stdout) == (1, "")
    assert "No workflow" in unknown.stderr


def test_the_command_follows(stack, done, repo):
    command = [sys.executable, "-m", "clawline", "events", "--follow", "--json"]
    with subprocess.Popen(command, env=stack.env, stdout=subprocess.PIPE, text=True) as follower:
        try:
            seen = [json.loads(follower.stdout.readline())]
            held = stack.run(repo, BROKEN, flow="fast")
            while seen[-1]["id"] != f"{held.workflow_id}-{held.events}":
                seen.append(json.loads(follower.stdout.readline()))
        finally:
            follower.send_signal(signal.SIGINT)
    assert follower.returncode == 0
    assert len({event["id"] for event in seen}) == len(seen) >= done.events + held.events


def test_the_example_posts_once_for_each_stop_and_misses_none(stack, done, repo, tmp_path):
    posts, statuses = queue.Queue(), iter([500])

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status := next(statuses, 204))
            self.end_headers()
            posts.put((status, body["event"]["subject"], body["text"]))

        def log_message(self, *arguments):
            pass

    @contextlib.contextmanager
    def example():
        password = stack.layout.credential("nats-reader.password")
        command = [sys.executable, ROOT / "examples/notify_webhook.py", url, password]
        options = ["--nats", stack.settings.bus_url, "--state", tmp_path / "state"]
        with subprocess.Popen([*command, *options]) as process:
            try:
                yield eventually((tmp_path / "state").exists)
            finally:
                process.terminate()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        url = f"http://127.0.0.1:{hook.server_port}/"
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        with example():
            held = stack.run(repo, BROKEN, flow="fast")
            text = f"{held.workflow_id} needs a person: "
            failed, repeated = posts.get(timeout=20), posts.get(timeout=20)
            assert (failed[:2], repeated[:2]) == ((500, held.workflow_id), (204, held.workflow_id))
            assert repeated[2].startswith(text)
            assert "127" in repeated[2]
            stack.decide(held, "cancel")
        stack.run(repo, flow="fast")
        waiting = stack.run(repo, checkpoints=["requirements"])
        clear_events_before(stack, waiting.workflow_id)  # The example's place is among them.
        with example():
            assert posts.get(timeout=20)[:2] == (204, waiting.workflow_id)
        hook.shutdown()
    assert posts.empty()
