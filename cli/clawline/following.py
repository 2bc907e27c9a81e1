"""Giving a command, and staying with its workflow for as long as the person wants."""

import asyncio
import functools
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from clawline.terminal import if_interrupted, show, show_json, someone_is_there, tell
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline.client import Client
    from clawline_shared.contracts.commands import Decide, Status, Topic

Value = TypeVar("Value")
Action = Callable[["Client"], Awaitable["Status"]]


def with_client(action: Callable[["Client"], Awaitable[Value]]) -> Value:
    from clawline.client import open_client
    from clawline_shared.settings import load_settings

    async def main() -> Value:
        async with open_client(load_settings()) as client:
            return await action(client)

    return asyncio.run(main())


def conclude(action: Action, *, wait: bool, as_json: bool, from_start: bool = False) -> int:
    """Give a command, wait if asked to, print the status, and give the exit code."""
    from clawline.asking import ask
    from clawline.status_view import exit_code, rejoining, show_status

    status = _follow(action, wait=wait, from_start=from_start)
    show_status(status, as_json=as_json)
    while wait and status.next and not as_json and someone_is_there():
        if not (decision := ask(status, functools.partial(show_topic, status.workflow_id))):
            tell(f"It waits for you. Rejoin it with `{rejoining(status)}`.")
            break
        try:
            status = _follow(functools.partial(_decide_on, status, decision), wait=True)
        except ClawlineError as error:
            tell(error.message)
            if error.code != "OVERTAKEN":
                continue
            status = _follow(lambda client: client.status(decision.workflow), wait=True)
        show_status(status, as_json=False)
    return exit_code(status)


async def _decide_on(seen: "Status", decision: "Decide", client: "Client") -> "Status":
    """A prompt can stay open for hours. Its answer must not go to a later question."""
    from clawline_shared.contracts.commands import Status

    now = await client.status(seen.workflow_id)
    if (now.standing, now.reason, now.commit) != (seen.standing, seen.reason, seen.commit):
        raise ClawlineError("OVERTAKEN", "That was decided elsewhere meanwhile.")
    return await client.ask("decide", decision, Status)


def _follow(action: Action, *, wait: bool, from_start: bool = False) -> "Status":
    from clawline.progress import wait_for_stop
    from clawline.status_view import rejoining
    from clawline_shared.logs import configure_logging

    async def main(client: "Client") -> "Status":
        status = await action(client)
        with if_interrupted(f"It goes on. Rejoin it with `{rejoining(status)}`."):
            return await wait_for_stop(client, status, from_start=from_start)

    if not wait:
        return with_client(action)
    configure_logging("error")  # The progress tells of an outage in words.
    return with_client(main)


def show_topic(workflow: str, topic: "Topic", *, as_json: bool = False) -> None:
    from clawline.evidence import Evidence
    from clawline_shared.settings import load_settings

    layout = load_settings().layout
    shown = with_client(lambda client: Evidence(client, layout, workflow).of(topic))
    if as_json:
        show_json(shown.data)
    elif shown.exact is not None and not sys.stdout.isatty():
        sys.stdout.buffer.write(shown.exact)
        sys.stdout.buffer.flush()
    else:
        show(shown.text.rstrip())
