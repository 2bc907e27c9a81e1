"""Posts to a webhook when a workflow needs a person. It needs only nats-py.

    python notify_webhook.py WEBHOOK_URL PASSWORD_FILE [--nats URL] [--state FILE]

It keeps its place in a file, so it misses nothing while it is down. After a crash it may post one
event again: the event's id is in the Idempotency-Key header.
"""

import argparse
import asyncio
import contextlib
import html
import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

import nats
import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

STREAM = "CLAWLINE_EVENTS"
EVENTS = "clawline.events.>"
NEEDS_A_PERSON = ("clawline.workflow.waiting", "clawline.workflow.held")


def post(url: str, event: dict[str, Any]) -> None:
    # An agent may have written the reason, and chat tools read <...> as a link or a mention.
    reason = html.escape(event["data"]["reason"] or "", quote=False)
    body = {"text": f"{event['subject']} needs a person: {reason}", "event": event}
    headers = {"Content-Type": "application/json", "Idempotency-Key": event["id"]}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    urllib.request.urlopen(request, timeout=10).close()


async def catch_up(streams: JetStreamContext, url: str, state: Path) -> None:
    with contextlib.suppress(NotFoundError):  # That is the end of the stream.
        while True:
            # The next that is there, since old events are cleared away.
            place = int(state.read_text()) + 1
            message = await streams.get_msg(STREAM, place, EVENTS, direct=True, next=True)
            event = json.loads(message.data or b"")
            if event["type"] in NEEDS_A_PERSON:
                await asyncio.to_thread(post, url, event)
            save(state, message.seq or 0)


def save(state: Path, sequence: int) -> None:
    partial = state.with_suffix(".partial")
    partial.write_text(str(sequence))
    partial.replace(state)


async def main(options: argparse.Namespace) -> None:
    password = options.password_file.read_text().strip()
    client = await nats.connect(
        options.nats, user="reader", password=password, max_reconnect_attempts=-1
    )
    streams, news = client.jetstream(), asyncio.Event()

    async def on_event(message: Msg) -> None:
        news.set()

    await client.subscribe(EVENTS, cb=on_event)
    if not options.state.exists():  # The first time, the past is left out.
        query = json.dumps({"last_by_subj": EVENTS}).encode()
        last = await client.request(f"$JS.API.DIRECT.GET.{STREAM}", query, timeout=5)
        save(options.state, int((last.headers or {}).get("Nats-Sequence", 0)))
    while True:
        news.clear()
        try:
            await catch_up(streams, options.webhook_url, options.state)
        except (OSError, nats.errors.Error) as error:
            print(f"Trying again: {error!r}", file=sys.stderr)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(news.wait(), 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="Post to a webhook when a workflow needs a person."
    )
    parser.add_argument("webhook_url")
    parser.add_argument("password_file", type=Path)
    parser.add_argument("--nats", default="nats://127.0.0.1:14222")
    parser.add_argument("--state", type=Path, default=Path("notify_webhook.state"))
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(parser.parse_args()))
