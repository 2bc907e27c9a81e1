"""Starting a workflow, looking at it, and deciding on it."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from clawline import options
from clawline.following import conclude, show_topic, with_client
from clawline.options import AnyWorkflow, Json, ProjectRoot, Wait, Workflow
from clawline.terminal import EXIT_FAILED, show, show_json, tell
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline.client import Client

Note = Annotated[str, typer.Option(help="Recorded with the decision, and shown to the agents.")]

app = typer.Typer()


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

    raise typer.Exit(conclude(start, wait=wait, as_json=as_json, from_start=True))


@app.command()
def revise(
    workflow: Workflow,
    feedback: Annotated[str, typer.Argument(help="What should change. `-` reads standard input.")],
    onto: Annotated[str | None, typer.Option(help="Rebase the branch onto this first.")] = None,
    budget: options.Budget = None,
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Go on from a delivered branch's tip, your own commits included, and deliver it again."""
    from clawline_shared.checkout import open_checkout
    from clawline_shared.contracts.commands import Revise, Status
    from clawline_shared.submitting import new_command

    if not (text := _read_standard_input() if feedback == "-" else feedback).strip():
        raise ClawlineError("EMPTY_REQUEST", "The feedback is empty. Say what should change.")
    command = new_command(Revise, workflow=workflow, feedback=text, budget=budget)

    async def start(client: "Client") -> Status:
        earlier, asked = await client.status(workflow), command
        checkout = await open_checkout(Path(earlier.repo))
        if onto is not None:
            commit = await checkout.commit_of(onto, "--onto")
            asked = command.but(onto=commit, onto_branch=await checkout.branch_of(onto))
        status = await client.ask("revise", asked, Status)
        tell(f"{status.workflow_id} has started, and goes on from {earlier.workflow_id}.")
        if await checkout.has_uncommitted_work():
            tell("It starts from the branch's tip, so uncommitted changes are left out.")
        return status

    raise typer.Exit(conclude(start, wait=wait, as_json=as_json, from_start=True))


@app.command("show")
def show_evidence(
    workflow: Workflow,
    topic: Annotated[
        Literal["diff", "requirements", "design", "findings", "log", "transcript"] | None,
        typer.Argument(case_sensitive=False, help="Default: what bears on its present stop."),
    ] = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Print a workflow's evidence, at any phase."""
    from clawline.progress import show_status

    if topic:
        return show_topic(workflow, topic, as_json=as_json)
    found = with_client(lambda client: client.status(workflow))
    show_status(found, as_json=as_json)
    for each in [] if as_json else found.evidence or ["diff"] * bool(found.commit):
        show(f"\n===== {each}")
        try:
            show_topic(found.workflow_id, each)
        except ClawlineError as error:
            tell(error.message)
    return None


@app.command()
def export(
    workflow: Workflow,
    branch: Annotated[
        str | None, typer.Option(help="Default: clawline/unverified/<workflow>.")
    ] = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Give undelivered work as a branch whose commits are marked unverified."""
    from clawline_shared.contracts.commands import ExportAs
    from clawline_shared.contracts.jobs import Exported

    asked = ExportAs(workflow=workflow, branch=branch)
    made = with_client(lambda client: client.ask("export", asked, Exported))
    if as_json:
        return show_json({**made.model_dump(), "verified": False})
    for subject in made.left_out:
        tell(f'"{subject}" is left out, since it conflicts with the rest.')
    return show(f"{made.branch} in {made.repo} is UNVERIFIED: it has not passed every gate.")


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
        code = conclude(lambda c: c.status(workflow), wait=wait, as_json=as_json, from_start=True)
        raise typer.Exit(code)
    found = with_client(lambda client: client.ask("list", Page(limit=limit), Statuses)).workflows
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
    return conclude(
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

    turned = with_client(lambda client: client.ask("turn", About(workflow=workflow_id), Turned))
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

    found = with_client(lambda client: client.ask("report", About(workflow=workflow), Report))
    return show_json(found.model_dump(mode="json")) if as_json else show(render(found).rstrip())


@app.command()
def snapshot(
    workflow: AnyWorkflow = None, as_json: Json = True, project_root: ProjectRoot = None
) -> None:
    """Print every task, run, dispatch and approval, as JSON."""
    from clawline_shared.contracts.commands import Snapshot

    found = with_client(lambda client: client.ask_each("snapshot", workflow, Snapshot))
    show_json({"workflows": [each.model_dump(mode="json") for each in found]})


@app.command()
def audit(
    workflow: AnyWorkflow = None, as_json: Json = False, project_root: ProjectRoot = None
) -> None:
    """Check events, records, artifacts and commits, and quarantine what was altered."""
    from clawline_shared.contracts.commands import Audited

    audited = with_client(lambda client: client.ask_each("audit", workflow, Audited))
    altered = [each for each in audited if each.faults]
    if as_json:
        quarantined = [each.model_dump() for each in altered]
        show_json({"ok": not altered, "checked": len(audited), "quarantined": quarantined})
    else:
        for each in altered:
            show("\n  ".join([f"{each.workflow_id}  QUARANTINED", *each.faults]))
        show(f"{len(audited)} checked, {len(altered)} quarantined.")
    raise typer.Exit(EXIT_FAILED if altered else 0)
