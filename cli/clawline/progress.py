"""Following a workflow at the terminal."""

import asyncio
import contextlib
from datetime import datetime

from clawline.client import Client
from clawline.terminal import spinner, tell
from clawline_shared.bus.connection import RETRY_SECONDS
from clawline_shared.bus.streams import follow_events
from clawline_shared.contracts.commands import Status
from clawline_shared.contracts.core import Condition
from clawline_shared.contracts.events import Event
from clawline_shared.text import one_line

_STOPS = ("workflow.waiting", "workflow.held", "workflow.ended")


async def wait_for_stop(client: Client, status: Status, *, from_start: bool = False) -> Status:
    """Show progress until the workflow ends or needs a person."""
    if status.condition is not Condition.ACTIVE:
        return status
    titles: dict[str, str] = {}
    client.bus.in_background(_tell_outages(client))
    with spinner() as spin:
        async with contextlib.aclosing(follow_events(client.bus, status.workflow_id)) as events:
            async for event in events:
                line = _describe(event, titles)
                if line and (from_start or event.workflowseq > status.events):
                    tell(f"{_clock(event.time, status.created_at)}  {line}")
                if event.name in _STOPS and event.workflowseq > status.events:
                    break
                spin(" · ".join(titles.values()))
    return await client.status(status.workflow_id)


async def _tell_outages(client: Client) -> None:
    was_connected = True
    while True:
        await asyncio.sleep(RETRY_SECONDS)
        if was_connected and not client.bus.client.is_connected:
            tell("Clawline has stopped. This goes on when `clawline up` runs again.")
        was_connected = client.bus.client.is_connected


def _describe(event: Event, going: dict[str, str]) -> str | None:
    data = event.data
    match event.name:
        case "phase.entered":
            why = f"  ({one_line(data['reason'], 90)})" if data["reason"] else ""
            return f"{data['phase']}{why}"
        case "task.opened":
            going[data["task"]] = f"{data['agent'] or 'host'}: {data['title']}"
        case "task.finished":
            title = going.get(data["task"], data["task"])
            if data["status"] in ("DONE", "CANCELLED"):
                going.pop(data["task"], None)
            mark = "✓" if data["status"] == "DONE" else "✗"
            return f"  {mark} {title}" + (f"  [{data['summary']}]" if data["summary"] else "")
        case "repair.requested":
            return f"  ↻ {going.get(data['task'])}  [repair turn: {data['code']}]"
        case "run.finished" if data["code"] not in ("DONE", "BLOCKED", "CANCELLED"):
            return f"  ! {going.get(data['task'])}  [the run ended: {data['code']}]"
    return None


def _clock(moment: datetime, start: datetime) -> str:
    minutes, seconds = divmod(int((moment - start).total_seconds()), 60)
    return f"{minutes:02}:{seconds:02}"
