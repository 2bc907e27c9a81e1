"""Starting a workflow, looking at it, and deciding on it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from clawline import options
from clawline.options import AnyWorkflow, Json, ProjectRoot, Wait, Workflow
from clawline.terminal import EXIT_FAILED, show, show_json, tell
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline.client import Client
    from clawline_shared.contracts.commands import Status

Value = TypeVar("Value")
Note = Annotated[str, typer.Option(help="Recorded with the decision, and shown to the agents.")]

app = typer.Typer()


def _with_client(action: Callable[["Client"], Awaitable[Value]]) -> Value:
    from clawline.client import open_client
    from clawline_shared.settings import load_settings

    async def main() -> Value:
        async with open_client(load_settings()) as client:
            return await action(client)

    return asyncio.run(main())


def _conclude(
    action: Callable[["Client"], Awaitable["Status"]],
    *,
    wait: bool,
    as_json: bool,
    from_start: bool = False,
) -> int:
    """Give a command, wait if asked to, print the status, and give the exit code."""
    from clawline.progress import exit_code, show_status, wait_for_stop

    async def main(client: "Client") -> "Status":
        status = await action(client)
        try:
            return await wait_for_stop(client, status, from_start=from_start) if wait else status
        except asyncio.CancelledError:
            tell(f"It goes on. Rejoin it with `clawline status {status.workflow_id} --wait`.")
            raise

    status = _with_client(main)
    show_status(status, as_json=as_json)
    return exit_code(status)


@app.command()
def run(
    request: Annotated[str, typer.Argument(help="What should change. `-` reads standard input.")],
    repo: Annotated[Path, typer.Option(help="The git repository.")] = Path(),
    flow: options.FlowName = "standard",
    test_command: options.TestCommand = None,
    base: options.Base = "HEAD",
    branch: options.Branch = None,
    budget: options.Budget = None,
    checkpoints: options.Checkpoints = None,
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Start a workflow. It ends with a new branch in the repository."""
    from clawline_shared.checkout import Checkout
    from clawline_shared.contracts.commands import Status
    from clawline_shared.submitting import new_submission

    submit = asyncio.run(
        new_submission(
            _read_standard_input() if request == "-" else request,
            repo.expanduser(),
            flow=flow,
            test_command=test_command,
            base=base,
            branch=branch,
            budget=budget,
            checkpoints=checkpoints or [],
        )
    )

    async def start(client: "Client") -> Status:
        status = await client.ask("submit", submit, Status)
        budget = f"with a budget of {status.budget:,} tokens"
        uncounted = "" if status.tokens_counted else " The command runtime's are not counted."
        tell(f"{status.workflow_id} has started, {budget}.{uncounted}")
        if await Checkout(Path(submit.repo)).has_uncommitted_work():
            tell(f"It starts from {submit.base[:12]}, so uncommitted changes are left out.")
        return status

    raise typer.Exit(_conclude(start, wait=wait, as_json=as_json, from_start=True))


def _read_standard_input() -> str:
    from clawline_shared.contracts.commands import REQUEST_LIMIT

    with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as text:
        try:
            return text.read(REQUEST_LIMIT + 1)
        except UnicodeDecodeError:
            raise ClawlineError(
                "BAD_INPUT", "The request is not UTF-8. Save it as UTF-8."
            ) from None


@app.command()
def status(
    workflow: Annotated[str | None, typer.Argument(help="Default: a list of the newest.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=500, help="How many to list.")] = 20,
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Say where a workflow stands, and what you can do next."""
    from clawline_shared.contracts.commands import Page, Statuses

    if workflow is not None:
        code = _conclude(lambda c: c.status(workflow), wait=wait, as_json=as_json, from_start=True)
        raise typer.Exit(code)
    found = _with_client(lambda client: client.ask("list", Page(limit=limit), Statuses)).workflows
    if as_json:
        return show_json([each.model_dump(mode="json") for each in found])
    for each in found:
        show(f"{each.workflow_id}  {each.standing:<37}  {each.title}")
    return None if found else tell("There is no workflow yet. Start one with `clawline run`.")


def _decide(
    action: str, workflow: str, note: str, *, wait: bool, as_json: bool, **changes: object
) -> int:
    from clawline_shared.contracts.commands import Decide, Status
    from clawline_shared.submitting import new_command

    command = new_command(Decide, workflow=workflow, action=action, note=note, **changes)
    return _conclude(
        lambda client: client.ask("decide", command, Status), wait=wait, as_json=as_json
    )


@app.command()
def approve(
    workflow: Workflow,
    note: Note = "",
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Accept what a waiting workflow asks about, and go on."""
    raise typer.Exit(_decide("approve", workflow, note, wait=wait, as_json=as_json))


@app.command()
def answer(
    workflow: Workflow,
    text: Annotated[str, typer.Argument(help="Every later agent reads it.")],
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Answer a waiting workflow's question, or send its work back with directions."""
    raise typer.Exit(_decide("answer", workflow, text, wait=wait, as_json=as_json))


@app.command()
def resume(
    workflow: Workflow,
    budget: Annotated[int | None, typer.Option(min=1, help="The new budget, in tokens.")] = None,
    test_command: Annotated[str | None, typer.Option(help="At intake: a new test command.")] = None,
    base: Annotated[str | None, typer.Option(help="At intake: a new commit to start from.")] = None,
    note: Note = "",
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Go on after a HOLD has been mended, or with a higher budget."""
    changes = {"budget": budget, "test_command": test_command, "base": base}
    raise typer.Exit(_decide("resume", workflow, note, wait=wait, as_json=as_json, **changes))


@app.command()
def reject(
    workflow: Workflow, note: Note = "", as_json: Json = False, project_root: ProjectRoot = None
) -> None:
    """End a workflow that has stopped for a person, with no branch."""
    _decide("reject", workflow, note, wait=False, as_json=as_json)


@app.command()
def cancel(
    workflow: Workflow, note: Note = "", as_json: Json = False, project_root: ProjectRoot = None
) -> None:
    """Stop a workflow's agents and tests, and end it with no branch."""
    _decide("cancel", workflow, note, wait=False, as_json=as_json)


@app.command("workflow-run")
def workflow_run(
    workflow_id: Annotated[str, typer.Option()],
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Take exactly one turn of a workflow's graph. The orchestrator takes them by itself too."""
    from clawline.progress import exit_code, show_status
    from clawline_shared.contracts.commands import About, Turned

    turned = _with_client(lambda client: client.ask("turn", About(workflow=workflow_id), Turned))
    if as_json:
        show_json({"turn": turned.turn, **turned.status.model_dump(mode="json")})
    else:
        show(turned.turn)
        show_status(turned.status, as_json=False)
    raise typer.Exit(exit_code(turned.status))


@app.command()
def report(workflow: Workflow, as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """Print a workflow's evidence, as Markdown fit for a pull request."""
    from clawline.markdown import render
    from clawline_shared.contracts.commands import About
    from clawline_shared.contracts.report import Report

    found = _with_client(lambda client: client.ask("report", About(workflow=workflow), Report))
    return show_json(found.model_dump(mode="json")) if as_json else show(render(found).rstrip())


@app.command()
def snapshot(
    workflow: AnyWorkflow = None, as_json: Json = True, project_root: ProjectRoot = None
) -> None:
    """Print every task, run, dispatch and approval, as JSON."""
    from clawline_shared.contracts.commands import Snapshot

    found = _with_client(lambda client: client.ask_each("snapshot", workflow, Snapshot))
    show_json({"workflows": [each.model_dump(mode="json") for each in found]})


@app.command()
def audit(
    workflow: AnyWorkflow = None, as_json: Json = False, project_root: ProjectRoot = None
) -> None:
    """Check events, records, artifacts and commits, and quarantine what was altered."""
    from clawline_shared.contracts.commands import Audited

    audited = _with_client(lambda client: client.ask_each("audit", workflow, Audited))
    altered = [each for each in audited if each.faults]
    if as_json:
        quarantined = [each.model_dump() for each in altered]
        show_json({"ok": not altered, "checked": len(audited), "quarantined": quarantined})
    else:
        for each in altered:
            show("\n  ".join([f"{each.workflow_id}  QUARANTINED", *each.faults]))
        show(f"{len(audited)} checked, {len(altered)} quarantined.")
    raise typer.Exit(EXIT_FAILED if altered else 0)
