"""Options that many commands take."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _use_home(project_root: Path | None) -> None:
    if project_root:
        os.environ["CLAWLINE_HOME"] = str(project_root.expanduser().resolve())


# Accepted before or after the command's name. Its callback does the work, for children too.
ProjectRoot = Annotated[
    Path | None,
    typer.Option(
        "--project-root",
        metavar="FOLDER",
        callback=_use_home,
        help="Clawline's home, which holds .env and runtime/. Default: CLAWLINE_HOME, "
        "else your data directory.",
    ),
]


def complete_workflow() -> list[tuple[str, str]]:
    """The newest ids. No title goes with them, since zsh evaluates what it is given."""
    import asyncio

    from clawline.following import with_client
    from clawline_shared.contracts.commands import Page, Statuses
    from clawline_shared.errors import ClawlineError

    try:
        found = with_client(
            lambda client: asyncio.wait_for(client.ask("list", Page(), Statuses), 2)
        )
    except (ClawlineError, OSError):
        return []
    return [(each.workflow_id, each.standing) for each in found.workflows]


Workflow = Annotated[
    str,
    typer.Argument(help="The workflow's id, or the start of it.", autocompletion=complete_workflow),
]
AnyWorkflow = Annotated[
    str | None,
    typer.Argument(help="One workflow. Default: all of them.", autocompletion=complete_workflow),
]
Wait = Annotated[
    bool, typer.Option("--wait", help="Show progress until it ends or needs a person.")
]

FlowName = Annotated[
    Literal["standard", "fast"],
    typer.Option("--flow", case_sensitive=False, help="fast: only develop, test and review."),
]
TestCommand = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Replaces the repository's test command.")
]
Base = Annotated[str, typer.Option(metavar="REF", help="The commit to start from.")]
Branch = Annotated[
    str | None, typer.Option(metavar="NAME", help="The new branch. Default: clawline/<workflow>.")
]
Budget = Annotated[
    int | None,
    typer.Option(min=1, metavar="TOKENS", help="Stop and ask at this. Default: CLAWLINE_BUDGET."),
]


class CheckpointName(StrEnum):
    """As in the contracts, which take too long to import for `--help`."""

    requirements = "requirements"
    architecture = "architecture"


Checkpoints = Annotated[
    list[CheckpointName] | None,
    typer.Option(
        "--checkpoint",
        metavar="PHASE",
        case_sensitive=False,
        help="Stop for your approval after `requirements` or `architecture`. May be repeated.",
    ),
]


def checkpoints_of(flow: str, checkpoints: list[CheckpointName] | None) -> list[str]:
    if checkpoints and flow == "fast":
        raise typer.BadParameter("--flow fast has neither phase that --checkpoint stops after.")
    return [each.value for each in checkpoints or []]
