"""A person's decisions on a workflow."""

from typing import Annotated

import typer

from clawline.following import conclude
from clawline.options import Json, ProjectRoot, Wait, Workflow

Note = Annotated[
    str, typer.Option(metavar="TEXT", help="Recorded with the decision, and shown to the agents.")
]

app = typer.Typer()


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
    """Answer a question, or send work back with directions."""
    raise typer.Exit(_decide("answer", workflow, text, wait=wait, as_json=as_json))


@app.command()
def resume(
    workflow: Workflow,
    budget: Annotated[
        int | None, typer.Option(min=1, metavar="TOKENS", help="The new budget.")
    ] = None,
    test_command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="At intake: a new test command.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="At intake: a new commit to start from.")
    ] = None,
    note: Note = "",
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Go on after a HOLD is mended, or with a higher budget."""
    changes = {"budget": budget, "test_command": test_command, "base": base}
    raise typer.Exit(_decide("resume", workflow, note, wait=wait, as_json=as_json, **changes))


@app.command()
def reject(
    workflow: Workflow, note: Note = "", as_json: Json = False, project_root: ProjectRoot = None
) -> None:
    """End a workflow that waits for you, with no branch."""
    _decide("reject", workflow, note, wait=False, as_json=as_json)


@app.command()
def cancel(
    workflow: Workflow, note: Note = "", as_json: Json = False, project_root: ProjectRoot = None
) -> None:
    """Stop a workflow at any point, with no branch."""
    _decide("cancel", workflow, note, wait=False, as_json=as_json)
