"""One turn in a session of the Gateway, across dropped sockets, with its tokens counted."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from clawline_agent_runner.conversations.allow_list import text_of
from clawline_agent_runner.openclaw.endings import ending_of
from clawline_agent_runner.openclaw.gateway import (
    PATIENCE_SECONDS,
    Frame,
    Gateway,
    GatewayDownError,
)
from clawline_agent_runner.runtime import Reply
from clawline_shared.contracts.core import Usage
from clawline_shared.contracts.jobs import Ending
from clawline_shared.errors import ClawlineError

_USAGE_NAMES = {
    "input": "input",
    "output": "output",
    "cache_read": "cacheRead",
    "cache_write": "cacheWrite",
}


async def take_turn(
    gateway: Gateway,
    session: str,
    message: str,
    *,
    key: str,
    seconds: float,
    on_usage: Callable[[Usage], None] = lambda usage: None,
    left_running: Callable[[], bool] = lambda: False,
    **options: object,
) -> Reply:
    """`message` must not start with a user's text, which could be a command such as /reset."""
    params = {
        "agentId": session.split(":")[1],
        "sessionKey": session,
        "message": message,
        "idempotencyKey": key,
        "timeout": math.ceil(seconds) + 5,
        **options,
    }
    meter = _Meter(session, on_usage)
    await gateway.insist("sessions.messages.subscribe", key=session)
    try:
        with gateway.listening(meter.on_event):
            response = await _dispatch(gateway, params)
    except asyncio.CancelledError:
        with contextlib.suppress(ClawlineError):
            if not left_running():
                await gateway.call("sessions.abort", key=session, runId=key)
        raise
    finally:
        with contextlib.suppress(ClawlineError):
            await gateway.call("sessions.messages.unsubscribe", key=session)
    if response is None:
        return Reply(Ending.INTERRUPTED)
    meta = ((response.get("payload") or {}).get("result") or {}).get("meta") or {}
    about = meta.get("agentMeta") or {}
    meter.at_least(_usage(about.get("usage") or {}))
    ending, detail = ending_of(response, meta)
    return Reply(
        ending,
        meta.get("finalAssistantVisibleText", "") if ending is Ending.FINISHED else detail,
        meter.model or about.get("model"),
        meta.get("systemPromptReport"),
    )


async def replies_in(gateway: Gateway, session: str) -> list[str]:
    """The text of the model's latest replies. One that only calls a tool is empty."""
    history = await gateway.call("chat.history", sessionKey=session, limit=30)
    return [
        text_of(row)
        for row in history.get("messages", [])
        if row.get("role") == "assistant" and row.get("stopReason") not in ("error", "aborted")
    ]


async def archive(gateway: Gateway, session: str) -> None:
    """Only archiving stops a restarted Gateway from resuming a session by itself."""
    try:
        known = await gateway.insist("chat.history", sessionKey=session, limit=1)
    except GatewayDownError:
        raise
    except ClawlineError:
        return  # It does not have the agent, and so no session of it.
    if session_id := known.get("sessionId"):
        await gateway.insist(
            "sessions.patch", key=session, archived=True, expectedSessionId=session_id
        )


async def _dispatch(gateway: Gateway, params: Frame) -> Frame | None:
    """The final response, or None if the Gateway restarted and forgot the run."""
    boot = gateway.boot_id
    while True:
        try:
            # Within one boot, a repeated key starts nothing. It gives the run's standing.
            response = await gateway.request("agent", params, timeout=None)
            if (response.get("error") or {}).get("retryAfterMs") and not response.get("payload"):
                await asyncio.sleep(0.5)  # The Gateway is restarting, and has not taken the turn.
            elif (response.get("payload") or {}).get("status") == "in_flight":
                await gateway.call("sessions.messages.subscribe", key=params["sessionKey"])
                await gateway.call("agent.wait", runId=params["idempotencyKey"], timeoutMs=30_000)
            else:
                return response
        except GatewayDownError:
            await asyncio.sleep(0.1)  # A send can fail before the reader has seen the end.
            await gateway.connect(PATIENCE_SECONDS)
            if gateway.boot_id != boot:
                return None


class _Meter:
    """Counts tokens as each model call ends. The `usage` stream has only output tokens."""

    def __init__(self, session: str, on_usage: Callable[[Usage], None]) -> None:
        self.model: str | None = None
        self._session = session
        self._on_usage = on_usage
        self._calls: dict[str, Usage] = {}
        self._total = 0

    def on_event(self, frame: Frame) -> None:
        payload = frame.get("payload") or {}
        if frame.get("event") != "session.message" or payload.get("sessionKey") != self._session:
            return
        message = payload.get("message") or {}
        if usage := message.get("usage"):
            self.model = message.get("responseModel") or self.model
            self._calls[payload.get("messageId", "")] = _usage(usage)
            self.at_least(sum(self._calls.values(), Usage()))

    def at_least(self, usage: Usage) -> None:
        if usage.total > self._total:
            self._total = usage.total
            self._on_usage(usage)


def _usage(counts: Frame) -> Usage:
    return Usage(**{ours: int(counts.get(theirs) or 0) for ours, theirs in _USAGE_NAMES.items()})
