"""Options that many commands take."""

import os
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
        callback=_use_home,
        help="Clawline's home, which holds .env and runtime/. Default: CLAWLINE_HOME, "
        "else your data directory.",
    ),
]

Workflow = Annotated[str, typer.Argument(help="The workflow's id, or the start of it.")]
AnyWorkflow = Annotated[str | None, typer.Argument(help="One workflow. Default: all of them.")]
Wait = Annotated[
    bool, typer.Option("--wait", help="Show progress until it ends or needs a person.")
]

FlowName = Annotated[
    Literal["standard", "fast"],
    typer.Option("--flow", case_sensitive=False, help="fast: only develop, test and review."),
]
TestCommand = Annotated[str | None, typer.Option(help="Replaces the repository's test command.")]
Base = Annotated[str, typer.Option(help="The commit to start from.")]
Branch = Annotated[str | None, typer.Option(help="Default: clawline/<workflow>.")]
Budget = Annotated[int | None, typer.Option(min=1, help="Tokens. Default: CLAWLINE_BUDGET.")]
Checkpoints = Annotated[
    list[str] | None,
    typer.Option("--checkpoint", help="Stop for approval after `requirements` or `architecture`."),
]
