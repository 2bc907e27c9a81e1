"""Options that many commands take."""

import os
from pathlib import Path
from typing import Annotated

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
