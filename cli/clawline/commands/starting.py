"""`run` and `revise`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawline import options
from clawline.following import conclude
from clawline.options import Json, ProjectRoot, Wait, Workflow
from clawline.terminal import tell

if TYPE_CHECKING:
    from clawline.client import Client

Text = Annotated[str | None, typer.Argument(help="What should change. `-` reads standard input.")]
TextFile = Annotated[
    Path | None, typer.Option("--file", "-f", help="Read what should change from this file.")
]

app = typer.Typer()


@app.command()
def run(
    request: Text = None,
    file: TextFile = None,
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
    from clawline.request import read_request
    from clawline_shared.checkout import Checkout
    from clawline_shared.contracts.commands import Status
    from clawline_shared.submitting import new_submission

    submit = asyncio.run(
        new_submission(
            read_request(request, file),
            repo.expanduser(),
            flow=flow,
            test_command=test_command,
            base=base,
            branch=branch,
            budget=budget,
            checkpoints=options.checkpoints_of(flow, checkpoints),
        )
    )

    async def start(client: "Client") -> Status:
        uncommitted = await Checkout(Path(submit.repo)).has_uncommitted_work()
        status = await client.ask("submit", submit, Status)
        budget = f"with a budget of {status.budget:,} tokens"
        uncounted = "" if status.tokens_counted else " The command runtime's are not counted."
        tell(f"{status.workflow_id} has started, {budget}.{uncounted}")
        if uncommitted:
            tell(f"It starts from {submit.base[:12]}, so uncommitted changes are left out.")
        return status

    raise typer.Exit(conclude(start, wait=wait, as_json=as_json, from_start=True))


@app.command()
def revise(
    workflow: Workflow,
    feedback: Text = None,
    file: TextFile = None,
    onto: Annotated[
        str | None, typer.Option(metavar="REF", help="Rebase the branch onto this first.")
    ] = None,
    budget: options.Budget = None,
    wait: Wait = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Take a delivered branch through another round.

    It goes on from the branch's tip, your own commits included.
    """
    from clawline.request import read_request
    from clawline_shared.checkout import open_checkout
    from clawline_shared.contracts.commands import Revise, Status
    from clawline_shared.submitting import new_command

    command = new_command(
        Revise, workflow=workflow, feedback=read_request(feedback, file), budget=budget
    )

    async def start(client: "Client") -> Status:
        earlier, asked = await client.status(workflow), command
        checkout = await open_checkout(Path(earlier.repo))
        if onto is not None:
            commit = await checkout.commit_of(onto, "--onto")
            asked = command.but(onto=commit, onto_branch=await checkout.branch_of(onto))
        uncommitted = await checkout.has_uncommitted_work()
        status = await client.ask("revise", asked, Status)
        tell(f"{status.workflow_id} has started, and goes on from {earlier.workflow_id}.")
        if uncommitted:
            tell("It starts from the branch's tip, so uncommitted changes are left out.")
        return status

    raise typer.Exit(conclude(start, wait=wait, as_json=as_json, from_start=True))
