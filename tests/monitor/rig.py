"""Asking a monitor over HTTP, and feeding one that runs without the other services."""

import asyncio
import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from benchmarks.monitor_history import publish
from clawline.home import initialise
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import connect
from clawline_shared.bus.subjects import User
from clawline_shared.contracts.core import Agent
from tests.support.stack import Stack, eventually


def aside(function, *arguments, **options):
    """Playwright keeps an event loop on the test's thread, so another must run elsewhere."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


def fetch(stack, path, method="GET", **headers):
    port = stack.settings.monitor_port
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as link:
        link.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
        reply = link.getresponse()
        text = reply.read().decode()
    is_json = text and reply.headers.get_content_type() == "application/json"
    body = json.loads(text) if is_json else None
    return SimpleNamespace(status=reply.status, headers=reply.headers, text=text, body=body)


def get(stack, path):
    """The body, as soon as there is one."""
    return eventually(lambda: (reply := fetch(stack, path)).status == 200 and reply, 20).body


def health(stack):
    return fetch(stack, "/api/health").body


def every_page(stack, path, key):
    cursor = ""
    while True:
        page = get(stack, path + cursor)
        yield from page[key]
        if not page["next"]:
            return
        cursor = f"&cursor={page['next']}"


def conversations(stack):
    """Every session's last page of messages."""
    return [
        get(stack, f"/api/agents/{agent}/sessions/{session['id']}/messages?limit=200")
        for agent in Agent
        for session in every_page(stack, f"/api/agents/{agent}/sessions?limit=50", "sessions")
    ]


def clear_events_before(stack, workflow):
    """As retention does."""

    async def main():
        async with connect(stack.settings, User.ORCHESTRATOR) as bus:
            submitted = subjects.event(workflow, "workflow.submitted")
            first = await bus.streams.get_last_msg(subjects.EVENT_STREAM, submitted)
            await bus.streams.purge_stream(subjects.EVENT_STREAM, seq=first.seq)

    aside(asyncio.run, main())


class Viewer:
    """A client of the event stream that reads only when it is told to."""

    def __init__(self, stack, query="", **headers):
        self.link = http.client.HTTPConnection("127.0.0.1", stack.settings.monitor_port, timeout=20)
        self.link.request("GET", f"/api/stream{query}", headers=headers)
        self.reply = self.link.getresponse()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.reply.close()
        self.link.close()

    def __iter__(self):
        give_up = time.monotonic() + 60  # The server's beats would keep a read going for ever.
        for line in self.reply:
            assert time.monotonic() < give_up, "the change never came"
            if line.startswith(b"id: "):
                name = line[4:].decode().strip()
            elif line.startswith(b"data: "):
                change = json.loads(line[6:])
                assert change["id"] == name
                yield change

    def until(self, wanted):
        return next(change for change in self if wanted(change))


class Fed(Stack):
    """NATS and the monitor alone. The test writes to the streams, as the services would."""

    def __enter__(self):
        initialise(self.settings)
        self.start("nats").feed([])
        return self.start("monitor-api")

    def feed(self, messages):
        async def main():
            async with (
                connect(self.settings, User.ORCHESTRATOR) as orchestrator,
                connect(self.settings, User.AGENT_RUNNER) as runner,
            ):
                await publish(orchestrator, runner, messages)

        aside(asyncio.run, main())
        return self
