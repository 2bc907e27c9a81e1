"""Following a workflow at the terminal, and saying where it stands."""

import contextlib
import re
import shlex
from collections.abc import Callable, Iterator
from datetime import datetime

from clawline.client import Client
from clawline.terminal import EXIT_FAILED, EXIT_NEEDS_PERSON, show, show_json, show_rows, tell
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
        "Revises": status.revises and status.revises.workflow_id,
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
        "Evidence": "\n".join(f"clawline show {status.workflow_id} {t}" for t in status.evidence),
        "Next": "\n".join(status.next),
        **closing_commands(status),
    }
    show(f"{status.workflow_id}  {status.standing}")
    return show_rows(rows)


def closing_commands(status: Status) -> dict[str, str]:
    workflow, branch = status.workflow_id, status.branch
    if not branch:
        return {"Export": f"clawline export {workflow}"} if status.outcome and status.commit else {}

    def git(*words: str) -> str:
        return shlex.join(["git", "-C", status.repo, *words])

    upstream = re.fullmatch(r"refs/(?:heads|remotes/([^/]+))/(.+)", status.base_branch or "")
    remote = (upstream and upstream[1]) or "origin"
    if earlier := status.revises:
        push = git(
            "push", *["--force-with-lease"] * earlier.rebased, remote, f"{branch}:{earlier.branch}"
        )
        request = ["edit", earlier.branch]
    else:
        push = git("push", "--set-upstream", remote, branch)
        request = ["create", "--head", branch, *(["--base", upstream[2]] if upstream else [])]
        request.append(f"--title={status.title}")
    forge = f"cd {shlex.quote(status.repo)} && gh pr {shlex.join(request)} --body-file -"
    return {
        "Review": git("log", "--patch", "--reverse", f"{(status.base or '')[:12]}..{branch}"),
        "Revise": f"clawline revise {workflow} FEEDBACK",
        "Merge": git("merge", branch),
        "Open PR" if not earlier else "Push": f"{push}\nclawline report {workflow} | ({forge})",
    }


def exit_code(status: Status) -> int:
    if status.condition in (Condition.WAITING_HUMAN, Condition.HOLD):
        return EXIT_NEEDS_PERSON
    return 0 if status.outcome in (None, Outcome.READY_FOR_OPERATIONS_HANDOFF) else EXIT_FAILED
