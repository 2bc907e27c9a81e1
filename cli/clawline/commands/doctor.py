"""`doctor`."""

import asyncio
import contextlib
import dataclasses
import sys
from typing import Annotated

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import EXIT_FAILED, show, show_json, working

app = typer.Typer()


@app.command()
def doctor(
    models: Annotated[
        bool, typer.Option("--models", help="Also give each agent a real turn, which costs tokens.")
    ] = False,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Check the set-up, and give the cure for each fault. Exits with 1 if a check fails."""
    from clawline.doctor.agents import check_agents
    from clawline.doctor.findings import Finding, Findings
    from clawline.doctor.machine import check_machine
    from clawline.home import open_home

    def on_finding(finding: Finding) -> None:
        if not as_json:
            show(f"{finding.result:<6}{finding.check:<19}{finding.detail}")

    async def check_all() -> None:
        running = await check_machine(settings, findings)
        if settings.agent_runtime == "openclaw":
            await check_agents(settings, findings, running=running, call_models=models)

    settings, findings = open_home(), Findings(on_finding)
    # A pipe's reader would print each finding across the spinner.
    with working("Checking") if sys.stdout.isatty() else contextlib.nullcontext():
        asyncio.run(check_all())
    passed = all(finding.result != "fail" for finding in findings.made)
    if as_json:
        show_json({"ok": passed, "checks": list(map(dataclasses.asdict, findings.made))})
    raise typer.Exit(0 if passed else EXIT_FAILED)
