"""Where a workflow stands, and its evidence."""

from typing import Annotated, Literal

import typer

from clawline.following import conclude, show_topic, with_client
from clawline.options import Json, ProjectRoot, Wait, Workflow, complete_workflow
from clawline.terminal import show, show_json, tell
from clawline_shared.errors import ClawlineError

app = typer.Typer()


@app.command()
def status(
    workflow: Annotated[
        str | None,
        typer.Argument(help="Default: a list of the newest.", autocompletion=complete_workflow),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=500, metavar="N", help="How many to list.")] = 20,
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """List workflows, say where one stands, or rejoin it."""
    from clawline_shared.contracts.commands import Page, Statuses

    if workflow is not None:
        code = conclude(lambda c: c.status(workflow), wait=wait, as_json=as_json, from_start=True)
        raise typer.Exit(code)
    if wait:
        raise typer.BadParameter("--wait needs a workflow. `clawline status` lists them.")
    found = with_client(lambda client: client.ask("list", Page(limit=limit), Statuses)).workflows
    if as_json:
        return show_json([each.model_dump(mode="json") for each in found])
    for each in found:
        show(f"{each.workflow_id}  {each.standing:<37}  {each.title}")
    return None if found else tell("There is no workflow yet. Start one with `clawline run`.")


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
    """Print a workflow's diff, design, findings or log."""
    from clawline.status_view import show_status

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
def report(workflow: Workflow, as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """Print the evidence, as Markdown for a pull request."""
    from clawline.markdown import render
    from clawline_shared.contracts.commands import About
    from clawline_shared.contracts.report import Report

    found = with_client(lambda client: client.ask("report", About(workflow=workflow), Report))
    return show_json(found.model_dump(mode="json")) if as_json else show(render(found).rstrip())


@app.command()
def export(
    workflow: Workflow,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: clawline/unverified/<workflow>.")
    ] = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Give undelivered work as a branch marked unverified."""
    from clawline.evidence import tell_left_out
    from clawline_shared.contracts.commands import ExportAs
    from clawline_shared.contracts.jobs import Exported

    asked = ExportAs(workflow=workflow, branch=branch)
    made = with_client(lambda client: client.ask("export", asked, Exported))
    if as_json:
        return show_json({**made.model_dump(), "verified": False})
    tell_left_out(made.left_out)
    return show(f"{made.branch} in {made.repo} is UNVERIFIED: it has not passed every gate.")
