"""`clawline probe`."""

import typer

app = typer.Typer(help="Show what an OpenClaw agent is really told.")
