"""`events`: the public events, read as an outside tool reads them."""

import asyncio
import contextlib
import json
import sys
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Annotated

import typer

from clawline.options import AnyWorkflow, ProjectRoot
from clawline.terminal import EXIT_INTERRUPTED, if_interrupted, show

if TYPE_CHECKING:
    from clawline_shared.bus.replay import Replay, Stored
    from clawline_shared.contracts.events import Event

app = typer.Typer()


@app.command()
def events(
    workflow: AnyWorkflow = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    new: Annotated[bool, typer.Option("--new", help="Follow, and leave out the past.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a CloudEvent a line.")] = False,
    project_root: ProjectRoot = None,
) -> None:
    """Print the public events, the oldest first."""
    again = " ".join(filter(None, ["clawline events", workflow, "--follow"]))
    try:
        with if_interrupted(f"Workflows go on, and their events are kept. Rejoin with `{again}`."):
            asyncio.run(_print(workflow, past=not new, future=follow or new, as_json=as_json))
    # Following has no end but Ctrl-C, or a reader such as `grep -m1` that has seen enough.
    except KeyboardInterrupt:
        raise typer.Exit(0 if follow or new else EXIT_INTERRUPTED) from None
    except BrokenPipeError:
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.close()


async def _print(workflow: str | None, *, past: bool, future: bool, as_json: bool) -> None:
    from clawline.client import open_client
    from clawline_shared.bus import subjects
    from clawline_shared.bus.connection import connect
    from clawline_shared.bus.replay import Replay
    from clawline_shared.bus.streams import start_of
    from clawline_shared.contracts.events import Event
    from clawline_shared.settings import load_settings

    settings, start, count = load_settings(), 1, None
    if workflow is not None:
        async with open_client(settings) as client:
            status = await client.status(workflow)
            workflow, count = status.workflow_id, status.events
            start = await start_of(client.bus, workflow)
    async with connect(settings, subjects.User.READER) as bus:
        replay, wanted = Replay(bus, subjects.EVENT_STREAM), subjects.event(workflow or "*", ">")
        async with contextlib.aclosing(_read(replay, wanted, start, past, future)) as messages:
            async for stored in messages:
                event = Event.model_validate_json(stored.data)
                if workflow in (None, event.subject):
                    show(json.dumps(json.loads(stored.data)) if as_json else _line(event))
                    if event.workflowseq == count and not future:
                        break  # To look for more, NATS would load the rest of the stream.


async def _read(
    replay: "Replay", wanted: str, start: int, past: bool, future: bool
) -> AsyncGenerator["Stored", None]:
    end = await replay.last(replay.everything)
    while past and end and (stored := await replay.first(wanted, start)):
        if stored.sequence > end.sequence:
            break
        yield stored
        start = stored.sequence + 1
    if future:
        async for stored in replay.follow(end):
            yield stored


def _line(event: "Event") -> str:
    from clawline_shared.text import one_line

    facts = " ".join(
        f"{name}={one_line(str(value), 100)}"
        for name, value in event.data.items()
        if value not in (None, "") and not isinstance(value, dict | list)
    )
    moment = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}"
    return f"{moment}  {event.subject}  {event.workflowseq:>3}  {event.name:<18}  {facts}".rstrip()
