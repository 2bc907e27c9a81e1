"""The `openclaw` runtime: one session for each run, rooted in the run's folder."""

import dataclasses
from pathlib import Path

from clawline_agent_runner.installer import plan
from clawline_agent_runner.installer.wanted import SHELL_TOOL
from clawline_agent_runner.openclaw import sessions
from clawline_agent_runner.openclaw.config import dedicated_gateway_problem, gateway_address
from clawline_agent_runner.openclaw.gateway import PATIENCE_SECONDS, Gateway
from clawline_agent_runner.runtime import Prompt, Reply
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.jobs import Ending
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

# A Gateway of the user's own may hide MCP tools behind its tool search.
_IF_HIDDEN = (
    f'If it is not among your tools, use tool_call with id "{SHELL_TOOL}", '
    "and args ticket and command."
)
_SILENT = (
    "The model did not answer once before the deadline, so its provider is down or is limiting "
    "the rate. Wait, then resume. The Gateway's log has the cause."
)


class OpenClawRuntime:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._gateway = Gateway(*gateway_address(settings))
        self._problem = None if settings.gateway_url else dedicated_gateway_problem(settings)

    @property
    def has_gateway(self) -> bool:
        return not self._problem

    async def gateway_for(self, agent: Agent, patience: float = PATIENCE_SECONDS) -> Gateway:
        """Connected, and with the agent as the source and `.env` describe it."""
        if self._problem:
            raise ClawlineError("NO_GATEWAY", self._problem)
        if drifted := plan.drift(self._settings, [agent]):
            raise ClawlineError("DRIFT", plan.describe_drift(drifted))
        await self._gateway.connect(patience)
        return self._gateway

    async def open_session(self, agent: Agent, session: str, folder: Path) -> None:
        if self._settings.gateway_url:
            # Or such a Gateway writes its stock rules there, and sends them with every call.
            (folder / "AGENTS.md").touch()
        await self._gateway.insist("sessions.create", key=session, agentId=agent, cwd=str(folder))

    async def drive(self, prompt: Prompt) -> Reply:
        session, lease = prompt.turn.session, prompt.lease
        gateway = await self.gateway_for(prompt.agent)
        if prompt.begun_in is None:
            if not prompt.turn.repair:
                await self.open_session(prompt.agent, session, prompt.folder.path)
            prompt.on_start(gateway.boot_id)
        elif prompt.begun_in != gateway.boot_id:
            await self.retire(session)
            return Reply(Ending.INTERRUPTED)
        ticket = f"Your ticket for {SHELL_TOOL}: {prompt.ticket}"
        reply = await sessions.take_turn(
            gateway,
            session,
            "\n\n".join([prompt.text, ticket] + [_IF_HIDDEN] * bool(self._settings.gateway_url)),
            key=lease.job.id,
            seconds=lease.seconds_left,
            on_usage=lease.spend,
            left_running=lease.leaving.is_set,
            promptMode="minimal",
        )
        if reply.ending is Ending.INTERRUPTED:
            await self.retire(session)
        return reply

    async def explain_stop(self, prompt: Prompt, reply: Reply) -> Reply:
        replies = await sessions.replies_in(self._gateway, prompt.turn.session)
        if reply.ending is Ending.DEADLINE and not replies:
            return Reply(Ending.UNAVAILABLE, _SILENT)
        return dataclasses.replace(reply, detail="\n".join([*filter(None, replies)][-3:]))

    async def retire(self, session: str) -> None:
        if not self._problem:
            await sessions.archive(self._gateway, session)

    async def close(self) -> None:
        await self._gateway.close()
