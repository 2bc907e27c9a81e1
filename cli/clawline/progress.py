"""Following a workflow at the terminal, and saying where it stands."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from datetime import datetime

from clawline.client import Client
from clawline.terminal import EXIT_FAILED, EXIT_NEEDS_PERSON, show, show_json, tell
from clawline_shared.bus.streams import follow_events
from clawline_shared.contracts.commands import Status
from clawline_shared.contracts.core import Condition, Outcome
from clawline_shared.contracts.events import Event
from clawline_shared.text import one_line

_STOPS = ("workflow.waiting", "workflow.held", "workflow.ended")


async def wait_for_stop(client: Client, status: Status, *, from_start: bool = False) -> Status:
    """Show progress until the workflow ends or needs a person."""
    if status.condition is not Condition.ACTIVE:
        return status
    titles: dict[str, str] = {}
    with _spinner() as spin:
        async with contextlib.aclosing(follow_events(client.bus, status.workflow_id)) as events:
            async for event in events:
                line = _describe(event, titles)
                spin(None)
                if line and (from_start or event.workflowseq > status.events):
                    tell(f"{_clock(event.time, status.created_at)}  {line}")
                if event.name in _STOPS and event.workflowseq > status.events:
                    break
                spin(" · ".join(titles.values()))
    return await client.status(status.workflow_id)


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


@contextlib.contextmanager
def _spinner() -> Iterator[Callable[[str | None], None]]:
    """Shows what is being worked on, at a terminal only."""
    from rich.console import Console
    from rich.text import Text

    status = Console(stderr=True).status("")

    def spin(text: str | None) -> None:
        if text and status.console.is_terminal:
            status.update(Text(one_line(text, status.console.width - 4)))
            status.start()
        else:
            status.stop()

    try:
        yield spin
    finally:
        status.stop()


def _clock(moment: datetime, start: datetime) -> str:
    minutes, seconds = divmod(int((moment - start).total_seconds()), 60)
    return f"{minutes:02}:{seconds:02}"


def show_status(status: Status, *, as_json: bool) -> None:
    if as_json:
        return show_json(status.model_dump(mode="json"))
    diff, tests, usage = status.diffstat, status.tests, status.usage
    counts = ", ".join(
        f"{count} {name}" for name, count in (tests or {}).items() if name != "exit_code"
    )
    rows = {
        "Request": status.title,
        "Reason": status.reason,
        "Manager": status.explanation,
        "Now": "\n".join(status.working_on),
        "Repo": status.repo,
        "Branch": status.branch and f"{status.branch} at {(status.commit or '')[:12]}",
        "Diff": diff and f"{diff['files']} files, +{diff['added']} -{diff['removed']}",
        "Tests": tests
        and f"{counts or 'no per-test results'}, exit code {tests['exit_code']}, "
        f"in {status.sandbox}",
        "Tokens": f"{usage.spent:,} of {status.budget:,}, and {usage.cache_read:,} cache reads"
        + (f"; cost {status.cost:g}" if status.cost is not None else "")
        if status.tokens_counted
        else "not counted",
        "Next": "\n".join(status.next),
    }
    if status.branch:
        rows["Next"] = shlex.join(
            ["git", "-C", status.repo, "diff", f"{(status.base or '')[:12]}..{status.branch}"]
        )
    show(f"{status.workflow_id}  {status.standing}")
    for label, value in rows.items():
        if value:
            show(f"  {label:<8} " + str(value).replace("\n", "\n" + " " * 11))
    return None


def exit_code(status: Status) -> int:
    if status.condition in (Condition.WAITING_HUMAN, Condition.HOLD):
        return EXIT_NEEDS_PERSON
    return 0 if status.outcome in (None, Outcome.READY_FOR_OPERATIONS_HANDOFF) else EXIT_FAILED
