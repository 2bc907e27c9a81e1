"""Starts a Manager's session afresh when it has grown. Workflows are kept by code, not by it."""

import asyncio
import contextlib
from typing import NoReturn

from clawline_agent_runner.openclaw.config import gateway_address
from clawline_agent_runner.openclaw.gateway import Frame, Gateway
from clawline_agent_runner.openclaw.routes import routes
from clawline_shared.contracts.core import Agent
from clawline_shared.errors import ClawlineError
from clawline_shared.logs import log
from clawline_shared.settings import Settings

_SOFT_SHARE = 0.6
_CHECK_SECONDS = 5


async def roll_sessions_over(settings: Settings) -> NoReturn:
    gateway, ended = Gateway(*gateway_address(settings)), asyncio.Queue[str]()

    def on_event(frame: Frame) -> None:
        payload = frame.get("payload") or {}
        if frame.get("event") == "chat" and payload.get("state") != "delta":
            session = str(payload.get("sessionKey"))
            if session.startswith(f"agent:{Agent.MANAGER}:"):
                ended.put_nowait(session)

    try:
        with gateway.listening(on_event):
            while True:
                with contextlib.suppress(ClawlineError):
                    await gateway.connect()
                with contextlib.suppress(ClawlineError, TimeoutError):
                    async with asyncio.timeout(_CHECK_SECONDS):
                        session = await ended.get()
                    await _roll_over_if_full(settings, gateway, session)
    finally:
        await gateway.close()


async def _roll_over_if_full(settings: Settings, gateway: Gateway, session: str) -> None:
    await asyncio.sleep(1)  # The turn's tokens are stored after its last event.
    history = await gateway.call("chat.history", sessionKey=session, limit=1)
    about = history.get("sessionInfo") or {}
    route = routes(settings.variables())[Agent.MANAGER]
    window = min(
        about.get("contextTokens") or route.context_window_tokens, route.max_session_tokens
    )
    if (about.get("totalTokens") or 0) >= _SOFT_SHARE * window and not about.get("hasActiveRun"):
        await gateway.call("sessions.reset", key=session, expectedSessionId=history["sessionId"])
        log().info("manager.rolled_over", tokens=about["totalTokens"])
