"""`init`, `up` and `serve`."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import show, show_json, tell, tell_after_ctrl_c
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline_shared.settings import Settings

app = typer.Typer()


@app.command()
def init(as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """Create .env and the credentials. A second run creates only what is missing."""
    from clawline.home import initialise
    from clawline_agent_runner.openclaw.own_model import own_model
    from clawline_shared.settings import load_settings

    settings = load_settings()
    created = [str(path) for path in initialise(settings)]
    has_model = "OPENCLAW_LLM_MODEL" in settings.variables()
    offer = {} if has_model else own_model(settings)
    if as_json:
        return show_json({"home": str(settings.home), "created": created, "offer": offer})
    show(f"Clawline's home is {settings.home}. {len(created)} files were created.")
    if offer:
        _offer_model(settings, offer)
    elif not has_model:
        show(f"Set the model in {settings.home / '.env'}.")
    return show("Then run `clawline up`. `clawline doctor` checks the set-up.")


def _offer_model(settings: "Settings", offer: dict[str, str]) -> None:
    from dotenv import set_key

    from clawline_agent_runner.openclaw.models import login_command

    env_file = settings.home / ".env"
    show("Your OpenClaw's model is:")
    show("\n".join(f"  {name}={value}" for name, value in offer.items()))
    if sys.stdin.isatty() and typer.confirm("Use it for Clawline's agents?", default=True):
        for name, value in offer.items():
            set_key(env_file, name, value, quote_mode="auto")
    else:
        show(f"To use it, put that in {env_file}.")
    if "OPENCLAW_LLM_BASE_URL" in offer:
        show(f"Set OPENCLAW_LLM_API_KEY in {env_file} to its key.")
    elif not settings.gateway_url:
        provider = offer["OPENCLAW_LLM_MODEL"].partition("/")[0]
        show(f"Log the dedicated Gateway in:\n  {login_command(provider)}")


@app.command()
def up(project_root: ProjectRoot = None) -> None:
    """Run NATS, the Gateway and every service, until Ctrl-C.

    On a worker node, it runs that node's part.
    """
    from clawline import stack
    from clawline.home import open_home
    from clawline_shared.exclusive import only_one

    settings = open_home()
    with only_one(settings.layout.root / "up.lock", "`clawline up`"):
        if sys.stderr.isatty():
            tell(f"Starting, with the settings in {settings.home / '.env'}")
        dedicated = asyncio.run(_needs_dedicated_gateway(settings))
        names = stack.ON_WORKER_NODE if settings.is_worker_node else stack.SERVICES
        _serve(settings, [name for name in names if dedicated or name != "gateway"])
    tell_after_ctrl_c("Clawline has stopped. Unfinished workflows go on at the next `clawline up`.")


def _service_names() -> list[str]:
    from clawline import stack

    return list(stack.SERVICES)


@app.command()
def serve(
    name: Annotated[
        str,
        typer.Argument(
            help="orchestrator, agent-runner, ingest, test-runner, probe, monitor-api, nats "
            "or gateway.",
            autocompletion=_service_names,
        ),
    ],
    heartbeat: Annotated[
        Path | None, typer.Option(help="Touch this file every few seconds, once it is ready.")
    ] = None,
    project_root: ProjectRoot = None,
) -> None:
    """Run one service, until Ctrl-C."""
    from clawline import stack
    from clawline_shared.settings import load_settings

    if name not in stack.SERVICES:
        raise typer.BadParameter(f"choose from {', '.join(stack.SERVICES)}.")
    if heartbeat:
        heartbeat.unlink(missing_ok=True)
    _serve(load_settings(), [name], heartbeat)


def _serve(settings: "Settings", names: list[str], heartbeat: Path | None = None) -> None:
    from clawline import stack
    from clawline_shared.logs import configure_logging, log

    def on_start(name: str) -> None:
        if name == "gateway" and names[1:]:
            tell("Starting the dedicated OpenClaw Gateway, which takes some 20 seconds.")

    async def main() -> None:
        async with stack.running(settings, names, on_start):
            log().info("clawline.ready", services=names, home=str(settings.home))
            if sys.stderr.isatty():
                await _welcome(settings, names)
            while heartbeat:
                heartbeat.touch()
                await asyncio.sleep(5)
            await asyncio.Event().wait()

    configure_logging(settings.log_level)
    stack.run_until_signalled(main())


async def _welcome(settings: "Settings", names: list[str]) -> None:
    if "gateway" in names and names[1:]:
        from clawline_agent_runner.openclaw.gateway import PATIENCE_SECONDS

        # It listens before it takes calls. Workflows wait that out, but `chat` and `doctor` do not.
        await _try_gateway(settings, PATIENCE_SECONDS)
    if "monitor-api" in names:
        tell(f"The monitor is at {settings.monitor_url}")
        if names[1:]:
            tell("Ready. Leave this running, and use `clawline run` in another terminal.")


async def _try_gateway(settings: "Settings", patience: float = 0) -> None:
    from clawline_agent_runner.openclaw.config import gateway_address
    from clawline_agent_runner.openclaw.gateway import Gateway, GatewayDownError

    gateway = Gateway(*gateway_address(settings))
    try:
        await gateway.connect(patience)
    except GatewayDownError as error:
        tell(f"Workflows will hold: {error.message}")
    finally:
        await gateway.close()


async def _needs_dedicated_gateway(settings: "Settings") -> bool:
    """Also says now, and not at the first workflow, what would stop the agents."""
    from clawline_agent_runner.installer.plan import describe_drift, drift
    from clawline_agent_runner.openclaw.config import dedicated_gateway_problem
    from clawline_agent_runner.openclaw.models import unlisted
    from clawline_agent_runner.openclaw.routes import routes
    from clawline_shared.contracts.core import Agent

    if settings.agent_runtime == "command":
        if not settings.agent_command:
            raise ClawlineError("BAD_SETTING", "The command runtime needs CLAWLINE_AGENT_COMMAND.")
        return False
    if settings.gateway_url or not dedicated_gateway_problem(settings):
        variables = settings.variables()
        for route in set(routes(variables).values()):
            if doubt := await unlisted(route, variables):
                tell(doubt)
    if settings.gateway_url:
        await _try_gateway(settings)
        if drifted := drift(settings, list(Agent)):
            tell(f"Workflows will hold: {describe_drift(drifted)}")
        return False
    if problem := dedicated_gateway_problem(settings):
        tell(f"Workflows will hold: {problem}")
    return not problem
