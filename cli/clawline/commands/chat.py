"""`chat` and `openclaw`: OpenClaw's own program, aimed at Clawline's Gateway."""

import asyncio
import secrets
import shutil
import subprocess
from typing import TYPE_CHECKING, Annotated

import typer

from clawline.options import ProjectRoot
from clawline.terminal import if_interrupted, show, tell, working
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline_shared.settings import Settings

_REPLY_SECONDS = 300
_REJOIN = "Workflows go on: `clawline status` lists them. `clawline chat` rejoins the talk."

app = typer.Typer()


@app.command()
def chat(
    message: Annotated[
        str | None, typer.Argument(help="Send only this, and print the reply.")
    ] = None,
    project_root: ProjectRoot = None,
) -> None:
    """Talk with the Manager, in OpenClaw's terminal chat."""
    from clawline_agent_runner.manager.waking import MAIN_SESSION
    from clawline_shared.settings import load_settings

    settings = load_settings()
    with if_interrupted(f"The Manager's turn was stopped. {_REJOIN}"), working("The Manager"):
        reply = asyncio.run(_ask(settings, message))
    if message:
        return show(reply)
    code = _run_openclaw(settings, ["tui", "--session", MAIN_SESSION])
    tell(_REJOIN)
    raise typer.Exit(code)


@app.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
def openclaw(arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run an `openclaw` command on the install in use."""
    from clawline.home import open_home
    from clawline_agent_runner.installer.installation import Installation
    from clawline_agent_runner.openclaw.config import config_file

    settings = open_home()
    if not (settings.gateway_url or config_file(settings).exists()):
        Installation(settings).install().apply()
    raise typer.Exit(_run_openclaw(settings, arguments or ["--help"]))


async def _ask(settings: "Settings", message: str | None) -> str:
    """With no message, this only makes sure that the Manager can be reached."""
    from clawline_agent_runner.manager.waking import MAIN_SESSION
    from clawline_agent_runner.openclaw.runtime import OpenClawRuntime
    from clawline_agent_runner.openclaw.sessions import take_turn
    from clawline_shared.contracts.core import Agent
    from clawline_shared.contracts.jobs import Ending

    runtime = OpenClawRuntime(settings)
    try:
        gateway = await runtime.gateway_for(Agent.MANAGER, patience=0)
        if not message:
            return ""
        key = f"chat-{secrets.token_hex(8)}"
        reply = await take_turn(gateway, MAIN_SESSION, message, key=key, seconds=_REPLY_SECONDS)
    finally:
        await runtime.close()
    if reply.ending is not Ending.FINISHED:
        raise ClawlineError("MANAGER_DOWN", reply.detail or f"The turn ended as {reply.ending}.")
    return reply.detail


def _run_openclaw(settings: "Settings", arguments: list[str]) -> int:
    from clawline_agent_runner.openclaw.config import NOT_INSTALLED, environment

    if not (program := shutil.which("openclaw")):
        raise ClawlineError("NO_OPENCLAW", f"{NOT_INSTALLED}.")
    return subprocess.call([program, *arguments], env=environment(settings))
