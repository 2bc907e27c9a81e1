"""`node add`, `list` and `remove`."""

import asyncio
import contextlib
import os
import re
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import show, show_json, tell
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from pathlib import Path

    from clawline_shared.settings import Settings

Name = Annotated[str, typer.Argument(help="Lower-case letters, digits and hyphens.")]

app = typer.Typer(help="Let other machines run agents and tests.", no_args_is_help=True)


@app.command()
def add(name: Name, project_root: ProjectRoot = None) -> None:
    """Let a machine join, and print the lines for its .env. They hold a secret."""
    from clawline_shared.credentials import create_credential, read_credential

    settings, secret = _open(name)
    create_credential(secret)
    _reload_nats(settings)
    show(f"CLAWLINE_NATS_URL={settings.bus_url}")
    show(f"CLAWLINE_NODE={secret.name}\nCLAWLINE_NODE_SECRET={read_credential(secret)}")
    if settings.nats_host == "127.0.0.1":
        tell("NATS listens on loopback. For other machines, set CLAWLINE_NATS_HOST and its TLS.")


@app.command()
def remove(name: Name, project_root: ProjectRoot = None) -> None:
    """Shut a machine out. Its tasks move to the others."""
    settings, secret = _open(name)
    if not secret.exists():
        raise ClawlineError("NO_NODE", f"There is no node {name}. `clawline node list` has them.")
    secret.unlink()
    _reload_nats(settings)


@app.command("list")
def list_all(as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """List the worker nodes, and whether each answers."""
    from clawline_shared.settings import load_settings

    answering = asyncio.run(_ask_all(load_settings()))
    if as_json:
        return show_json([{"name": name, "up": up} for name, up in answering.items()])
    lines = [f"{name}  {'up' if up else 'down'}" for name, up in answering.items()]
    return show("\n".join(lines) or "None yet. Add one with `clawline node add NAME`.")


def _open(name: str) -> tuple["Settings", "Path"]:
    from clawline.home import initialise
    from clawline_shared.bus.subjects import ANY_NODE
    from clawline_shared.settings import NODE_NAME, load_settings

    settings, name = load_settings(), name.lower()
    if not re.fullmatch(NODE_NAME, name) or name in (ANY_NODE, settings.node):
        raise ClawlineError(
            "BAD_INPUT",
            f"Name it with up to 40 letters, digits and hyphens, but not {settings.node} or any.",
        )
    initialise(settings)
    return settings, settings.layout.nodes / name


def _reload_nats(settings: "Settings") -> None:
    from clawline_shared.bus.server import pid_file, write_server_config
    from clawline_shared.exclusive import only_one

    write_server_config(settings)
    # The lock tells that the pid is this home's server, and not some later process's.
    with contextlib.suppress(ClawlineError), only_one(settings.layout.nats / "serve.lock", "NATS"):
        return tell("NATS takes this up when it next starts, or gets SIGHUP.")
    return os.kill(int(pid_file(settings).read_text()), signal.SIGHUP)


async def _ask_all(settings: "Settings") -> dict[str, bool]:
    from clawline_shared.bus import subjects
    from clawline_shared.bus.connection import connect
    from clawline_shared.contracts.jobs import Done
    from clawline_shared.credentials import worker_nodes

    async with connect(settings, subjects.User.CLI) as bus:

        async def answers(node: str) -> bool:
            with contextlib.suppress(ClawlineError):
                for service in subjects.NODE_USERS:
                    await bus.ask(subjects.alive(service, node), Done(), Done, timeout=2)
                return True
            return False

        nodes = worker_nodes(settings.layout)
        return dict(zip(nodes, await asyncio.gather(*map(answers, nodes)), strict=True))
