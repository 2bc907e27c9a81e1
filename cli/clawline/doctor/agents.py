"""Checks of OpenClaw, its Gateway, and each agent's model."""

from clawline.doctor.findings import DoubtError, Findings, fault
from clawline.doctor.machine import dotted, version_of
from clawline_agent_runner.installer.plan import describe_drift, drift
from clawline_agent_runner.openclaw import models
from clawline_agent_runner.openclaw.config import dedicated_gateway_problem, gateway_address
from clawline_agent_runner.openclaw.gateway import Gateway
from clawline_agent_runner.openclaw.routes import routes
from clawline_agent_runner.openclaw.runtime import OpenClawRuntime
from clawline_ingest.verdict import Refused, judge, validator_of
from clawline_shared.contracts.core import Agent
from clawline_shared.settings import Settings

_TESTED = (2026, 9)


async def check_agents(
    settings: Settings, findings: Findings, *, running: bool, call_models: bool
) -> None:
    await findings.check("node", _node())
    await findings.check("openclaw", _openclaw())
    if not await findings.check("model settings", _settings(settings)):
        return
    # `clawline up` starts the dedicated Gateway, and brings its agents up to date.
    if not (running or settings.gateway_url or call_models):
        return
    installed = await findings.check("agents", _installed(settings))
    if await findings.check("gateway", _gateway(settings)) and installed:
        runtime = OpenClawRuntime(settings)
        try:
            for agent in Agent:
                await findings.check(agent, _model(settings, runtime, agent, call=call_models))
        finally:
            await runtime.close()


async def _node() -> str:
    cure = "Install Node 24.16 or later, but not 25 or 26.0."
    version = await version_of("node", cure)
    if not ((24, 16) <= version < (25,) or version >= (26, 1)):
        raise fault(f"OpenClaw does not run on {dotted(version)}. {cure}")
    return dotted(version)


async def _openclaw() -> str:
    cure = f"Run `npm install -g openclaw@{dotted(_TESTED)}`."
    version = await version_of("openclaw", cure)
    if version < _TESTED:
        raise fault(f"{dotted(version)} is too old. {cure}")
    if version[:2] > _TESTED:
        raise DoubtError(f"{dotted(version)} is newer than the tested {dotted(_TESTED)}.")
    return dotted(version)


async def _settings(settings: Settings) -> str:
    routed = routes(settings.variables())
    if not settings.gateway_url and (problem := dedicated_gateway_problem(settings)):
        raise fault(problem)
    return ", ".join(sorted({route.model for route in routed.values()}))


async def _installed(settings: Settings) -> str:
    if drifted := drift(settings, list(Agent)):
        raise fault(describe_drift(drifted))
    return "they match the source and .env"


async def _gateway(settings: Settings) -> str:
    url, token = gateway_address(settings)
    gateway = Gateway(url, token)
    await gateway.connect()
    await gateway.close()
    return f"{url} takes the token, with the admin scope"


async def _model(settings: Settings, runtime: OpenClawRuntime, agent: Agent, *, call: bool) -> str:
    variables = settings.variables()
    route = routes(variables)[agent]
    await models.check_available(await runtime.gateway_for(agent, patience=0), agent, route)
    if not call:
        if doubt := await models.unlisted(route, variables):
            raise DoubtError(doubt)
        return route.model
    staged = await models.trial(settings, runtime, agent)
    if staged is None:
        return f"{route.model} answered"
    ready = validator_of({"const": {"ready": True}})
    if isinstance(judge(staged, ready, lines=False), Refused):
        raise fault(f"{route.model} staged the wrong text. Choose another model.")
    return f"{route.model} called a tool, and staged a valid file"
