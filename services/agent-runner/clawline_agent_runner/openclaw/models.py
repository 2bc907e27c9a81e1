"""Finding out, before a run, whether an agent's model will work."""

import difflib
import secrets
import tempfile
from pathlib import Path

import aiohttp

from clawline_agent_runner.openclaw.gateway import Gateway
from clawline_agent_runner.openclaw.routes import Route
from clawline_agent_runner.openclaw.runtime import OpenClawRuntime
from clawline_agent_runner.openclaw.sessions import take_turn
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.jobs import Ending
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted
from clawline_shared.layout import STAGING
from clawline_shared.settings import Settings

_LIST_SECONDS = 5
_TRIAL_SECONDS = 180


def login_command(provider: str) -> str:
    return f"clawline openclaw models auth login --provider {provider} --agent main"


async def unlisted(route: Route, variables: dict[str, str]) -> str | None:
    """A doubt and no more, since a server may answer to names that it does not list."""
    if not (route.base_url and route.api.startswith("openai-")):
        return None
    headers = {"Authorization": f"Bearer {variables.get(route.api_key_env, '')}"}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_LIST_SECONDS)) as http,
            http.get(f"{route.base_url.rstrip('/')}/models", headers=headers) as response,
        ):
            names = [str(model["id"]) for model in (await response.json())["data"]]
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
        return None
    if route.model in names or not names:
        return None
    nearest = difflib.get_close_matches(route.model, names, n=1, cutoff=0)[0]
    return f"{route.base_url} does not list the model {route.model}. Is it {nearest}?"


async def check_available(gateway: Gateway, agent: Agent, route: Route) -> None:
    rows = (await gateway.call("models.list", agentId=agent))["models"]
    if causes := [row.get("unavailableReason") for row in rows if row.get("available") is False]:
        cure = f"Give the Gateway {route.api_key_env}, and restart it"
        if not route.base_url:
            cure = f"Run `{login_command(str(route.provider))}`"
        raise ClawlineError(
            "NO_MODEL", f"OpenClaw cannot use {route.model} ({causes[0] or 'no key'}). {cure}."
        )


async def trial(settings: Settings, runtime: OpenClawRuntime, agent: Agent) -> bytes | None:
    """One real turn, and the file that it staged. The Manager, which writes none, only replies."""
    gateway, name = await runtime.gateway_for(agent, patience=0), f"trial-{secrets.token_hex(6)}"
    session, staged = f"agent:{agent}:{name}", f"{STAGING}/trial.json"
    task = f'Write {{"ready": true}} to {staged} with your write tool, and reply Done.'
    message = f"This is a check of the set-up. {'Reply Done.' if agent is Agent.MANAGER else task}"
    with tempfile.TemporaryDirectory(dir=settings.layout.root, prefix="trial-") as folder:
        await runtime.open_session(agent, session, Path(folder))
        try:
            reply = await take_turn(
                gateway, session, message, key=name, seconds=_TRIAL_SECONDS, promptMode="minimal"
            )
        finally:
            await runtime.retire(session)
        if reply.ending is not Ending.FINISHED:
            raise ClawlineError("NO_MODEL", reply.detail or f"Its turn ended as {reply.ending}.")
        if agent is Agent.MANAGER:
            return None
        try:
            return read_untrusted(Path(folder), staged, 10_000)
        except ClawlineError as error:
            raise ClawlineError(
                "NO_MODEL", f"{error.message} Choose a model that can call tools."
            ) from None
