"""The orchestrator's own records: `audit`, `snapshot` and `workflow-run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from clawline.following import with_client
from clawline.options import AnyWorkflow, Json, ProjectRoot, complete_workflow
from clawline.terminal import EXIT_FAILED, show, show_json, working

if TYPE_CHECKING:
    from clawline.client import Client

app = typer.Typer()


@app.command()
def audit(
    workflow: AnyWorkflow = None, as_json: Json = False, project_root: ProjectRoot = None
) -> None:
    """Check the evidence, and quarantine what was altered.

    It compares the events, records, artifacts and commits with one another.
    """
    from clawline_shared.contracts.commands import Audited

    async def check_each(client: "Client") -> list[Audited]:
        return [each async for each in client.ask_each("audit", workflow, Audited)]

    with working("Checking the evidence"):
        audited = with_client(check_each)
    altered = [each for each in audited if each.faults]
    if as_json:
        quarantined = [each.model_dump() for each in altered]
        show_json({"ok": not altered, "checked": len(audited), "quarantined": quarantined})
    else:
        for each in altered:
            show("\n  ".join([f"{each.workflow_id}  QUARANTINED", *each.faults]))
        show(f"{len(audited)} checked, {len(altered)} quarantined.")
    raise typer.Exit(EXIT_FAILED if altered else 0)


@app.command()
def snapshot(
    workflow: AnyWorkflow = None,
    as_json: Annotated[bool, typer.Option("--json", help="It always prints JSON.")] = False,
    project_root: ProjectRoot = None,
) -> None:
    """Print every task, run, dispatch and approval, as JSON."""
    from clawline_shared.contracts.commands import Snapshot

    async def print_each(client: "Client") -> None:
        """As they come, since all of them may not fit in memory."""
        opening, before = '{"workflows": [', None
        async for each in client.ask_each("snapshot", workflow, Snapshot):
            print(before or opening, each.model_dump_json(indent=2, ensure_ascii=True), end="")
            before = ","
        print("]}" if before else opening + "]}")

    with_client(print_each)


@app.command("workflow-run")
def workflow_run(
    workflow_id: Annotated[
        str, typer.Option(metavar="ID", help="The workflow.", autocompletion=complete_workflow)
    ],
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Take exactly one turn of a workflow's graph. The orchestrator takes them by itself too."""
    from clawline.status_view import exit_code, show_status
    from clawline_shared.contracts.commands import About, Turned

    turned = with_client(lambda client: client.ask("turn", About(workflow=workflow_id), Turned))
    if as_json:
        show_json({"turn": turned.turn, **turned.status.model_dump(mode="json")})
    else:
        show(turned.turn)
        show_status(turned.status, as_json=False)
    raise typer.Exit(exit_code(turned.status))
