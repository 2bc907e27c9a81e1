"""`agents install`, `verify` and `uninstall`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import EXIT_FAILED, show, show_json, tell, working
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline_agent_runner.installer.installation import Installation
    from clawline_agent_runner.installer.plan import Item
    from clawline_shared.contracts.core import Agent
    from clawline_shared.settings import Settings

Apply = Annotated[bool, typer.Option("--apply", help="Make the change. Default: only show it.")]
Agents = Annotated[
    str, typer.Option("--agents", metavar="IDS", help="Ids, separated by commas. Default: all.")
]

app = typer.Typer(
    help="Install the seven agents into an OpenClaw of your own.", no_args_is_help=True
)


@app.command()
def install(
    apply: Apply = False,
    agents: Agents = "",
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Add or update the agents, and touch nobody else's."""
    from clawline.home import open_home
    from clawline_agent_runner.installer.installation import Installation

    settings = open_home()
    installation = Installation(settings, _chosen(agents)).install()
    _finish(settings, installation, apply=apply, as_json=as_json)
    for name in installation.unset_variables():
        tell(f"The Gateway needs {name} in its environment, or in the .env of its state folder.")


@app.command()
def uninstall(
    apply: Apply = False,
    agents: Agents = "",
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Remove what install added. Sessions are kept."""
    from clawline.home import open_home
    from clawline_agent_runner.installer.installation import Installation

    settings = open_home()
    _finish(
        settings, Installation(settings, _chosen(agents)).uninstall(), apply=apply, as_json=as_json
    )


@app.command()
def verify(agents: Agents = "", as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """Compare the installed agents with the source and .env."""
    from clawline.home import open_home
    from clawline_agent_runner.installer.plan import drift

    drifted = drift(open_home(), _chosen(agents))
    if as_json:
        show_json({"ok": not drifted, "items": list(map(_as_json, drifted))})
    elif drifted:
        show("\n".join([*map(_as_line, drifted), "Run `clawline agents install --apply`."]))
    else:
        show("The installed agents match the source and .env.")
    raise typer.Exit(EXIT_FAILED if drifted else 0)


def _chosen(ids: str) -> list["Agent"]:
    from clawline_shared.contracts.core import Agent

    names = [
        f"{name.removesuffix('-agent')}-agent" for name in ids.lower().replace(",", " ").split()
    ]
    if unknown := [name for name in names if name not in list(Agent)]:
        raise ClawlineError(
            "BAD_INPUT", f"There is no {unknown[0]}. Choose from {', '.join(Agent)}."
        )
    return [agent for agent in Agent if agent in names or not names]


def _finish(
    settings: "Settings", installation: "Installation", *, apply: bool, as_json: bool
) -> None:
    from clawline_shared.redaction import mask_secrets

    diff, items = mask_secrets(installation.config.diff()), installation.items
    if not as_json:
        owner = "your own" if settings.gateway_url else "the dedicated"
        show(
            "\n".join([f"In {owner} Gateway's {installation.config.root}:", *map(_as_line, items)])
        )
        if diff and not apply:
            show(f"\n{diff}")
    applied, backup = apply and installation.has_changes, None
    if applied:
        with working("OpenClaw checks the config, and takes it up"):
            backup = asyncio.run(_apply(settings, installation))
    if as_json:
        listed = list(map(_as_json, items))
        show_json(
            {
                "ok": not installation.conflicts,
                "applied": applied,
                "items": listed,
                "diff": diff,
                "backup": backup,
            }
        )
    elif not installation.has_changes:
        tell("There is nothing to change.")
    elif apply:
        tell("Done." + f" The earlier config is in {backup}." * bool(backup))
    elif not installation.conflicts:
        tell("Nothing was changed. Add --apply to do this.")
    if installation.conflicts:
        raise typer.Exit(EXIT_FAILED)


async def _apply(settings: "Settings", installation: "Installation") -> str | None:
    from clawline_agent_runner.installer import reloading

    async with reloading.running_gateway(settings) as gateway:
        if gateway:
            await reloading.check_idle(gateway)
        backup = installation.apply()
        if (
            gateway
            and installation.config.changed
            and not await reloading.reload(gateway, installation)
        ):
            tell(
                "The Gateway has not taken the config up yet. It will once it is idle or restarted."
            )
    return str(backup) if backup else None


def _as_line(item: "Item") -> str:
    return f"{item.action:<9}{item.name}" + f": {item.why}" * bool(item.why)


def _as_json(item: "Item") -> dict[str, str]:
    return {"action": item.action, "name": item.name, "why": item.why}
