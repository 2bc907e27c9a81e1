"""Drives a turn on the Gateway: one session for each run, rooted in the run's folder."""

import asyncio
import contextlib
import math
import re
from collections.abc import Iterable

from clawline_agent_runner.openclaw.config import dedicated_gateway_problem, gateway_address
from clawline_agent_runner.openclaw.gateway import Frame, Gateway, GatewayDownError, error_text
from clawline_agent_runner.runtime import Prompt, Reply
from clawline_shared.contracts.core import Usage
from clawline_shared.contracts.jobs import Ending
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

# A Gateway takes up to half a minute to start.
_PATIENCE_SECONDS = 45
_CONTEXT_FULL = re.compile(
    r"context[ _](overflow|length|window)|prompt (is )?too (large|long)", re.I
)


class OpenClawRuntime:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._gateway = Gateway(*gateway_address(settings))
        self._problem = None if settings.gateway_url else dedicated_gateway_problem(settings)

    async def drive(self, prompt: Prompt) -> Reply:
        if self._problem:
            return Reply(Ending.UNAVAILABLE, self._problem)
        gateway, session, run_id = self._gateway, prompt.turn.session, prompt.lease.job.id
        await gateway.connect(_PATIENCE_SECONDS)
        await gateway.call(
            "sessions.create", key=session, agentId=prompt.agent, cwd=str(prompt.folder.path)
        )
        await gateway.call("sessions.messages.subscribe", key=session)
        meter = _Meter(prompt)
        try:
            with gateway.listening(meter.on_event):
                response = await self._dispatch(prompt)
        except asyncio.CancelledError:
            with contextlib.suppress(ClawlineError):
                await gateway.call("sessions.abort", key=session, runId=run_id)
            raise
        finally:
            with contextlib.suppress(ClawlineError):
                await gateway.call("sessions.messages.unsubscribe", key=session)
        if response is None:
            await self.retire(session)
            return Reply(Ending.CRASHED, "The Gateway restarted in the middle of the turn.")
        meta = ((response.get("payload") or {}).get("result") or {}).get("meta") or {}
        about = meta.get("agentMeta") or {}
        meter.at_least(_usage(about.get("usage") or {}))
        ending, detail = _ending(response, meta)
        model = about.get("model") and f"{about.get('provider')}/{about['model']}"
        return Reply(ending, detail, model, meta.get("systemPromptReport"))

    async def last_words(self, session: str) -> str:
        history = await self._gateway.call("chat.history", sessionKey=session, limit=30)
        said = [
            block["text"]
            for message in history.get("messages", [])
            if message.get("role") == "assistant" and message.get("stopReason") != "error"
            for block in message.get("content") or []
            if isinstance(block, dict) and block.get("type") == "text"
        ]
        return "\n".join(said[-3:])

    async def retire(self, session: str) -> None:
        """Only archiving stops a restarted Gateway from resuming a session by itself."""
        if self._problem:
            return
        await self._gateway.connect(_PATIENCE_SECONDS)
        known = await self._gateway.request("chat.history", {"sessionKey": session, "limit": 1})
        if session_id := (known.get("payload") or {}).get("sessionId"):
            await self._gateway.call(
                "sessions.patch", key=session, archived=True, expectedSessionId=session_id
            )

    async def close(self) -> None:
        await self._gateway.close()

    async def _dispatch(self, prompt: Prompt) -> Frame | None:
        """The final response, or None if the Gateway restarted and forgot the run."""
        gateway, boot, run_id = self._gateway, self._gateway.boot_id, prompt.lease.job.id
        params = {
            "agentId": prompt.agent,
            "sessionKey": prompt.turn.session,
            "message": f"{prompt.text}\n\nYour ticket for sandbox__run: {prompt.ticket}",
            "idempotencyKey": run_id,
            "timeout": math.ceil(prompt.lease.seconds_left) + 5,
            "promptMode": "minimal",
        }
        while True:
            try:
                # Within one boot, a repeated key starts nothing. It gives the run's standing.
                response = await gateway.request("agent", params, timeout=None)
                if (response.get("payload") or {}).get("status") != "in_flight":
                    return response
                await gateway.call("sessions.messages.subscribe", key=prompt.turn.session)
                await gateway.call("agent.wait", runId=run_id, timeoutMs=30_000)
            except GatewayDownError:
                await asyncio.sleep(0.1)  # A send can fail before the reader has seen the end.
                await gateway.connect(_PATIENCE_SECONDS)
                if gateway.boot_id != boot:
                    return None


class _Meter:
    """Counts tokens as each model call ends. The `usage` stream has only output tokens."""

    def __init__(self, prompt: Prompt) -> None:
        self._lease = prompt.lease
        self._session = prompt.turn.session
        self._calls: dict[str, Usage] = {}

    def on_event(self, frame: Frame) -> None:
        payload = frame.get("payload") or {}
        if frame.get("event") != "session.message" or payload.get("sessionKey") != self._session:
            return
        if usage := (payload.get("message") or {}).get("usage"):
            self._calls[payload.get("messageId", "")] = _usage(usage)
            self.at_least(_total(self._calls.values()))

    def at_least(self, usage: Usage) -> None:
        if usage.total > self._lease.usage.total:
            self._lease.spend(usage)


def _total(usages: Iterable[Usage]) -> Usage:
    return sum(usages, Usage())


def _usage(counts: Frame) -> Usage:
    names = {
        "input": "input",
        "output": "output",
        "cache_read": "cacheRead",
        "cache_write": "cacheWrite",
    }
    return Usage(**{ours: int(counts.get(theirs) or 0) for ours, theirs in names.items()})


def _ending(response: Frame, meta: Frame) -> tuple[Ending, str]:
    status = (response.get("payload") or {}).get("status")
    error = meta.get("error") or {}
    text = error.get("message", "") if response["ok"] else error_text(response)
    if _CONTEXT_FULL.search(f"{error.get('kind')} {text}"):
        return Ending.CONTEXT_FULL, ""
    if not response["ok"]:
        return Ending.UNAVAILABLE, f"The model call failed: {text} Mend that, then resume."
    if meta.get("stopReason") == "length" or error.get("kind") == "incomplete_turn":
        return Ending.TRUNCATED, ""
    if status == "timeout":
        return Ending.DEADLINE, ""
    if status == "ok" and meta.get("stopReason") == "stop":
        return Ending.FINISHED, ""
    return Ending.CRASHED, f"The turn ended as {status} ({meta.get('stopReason')}). {text}"
