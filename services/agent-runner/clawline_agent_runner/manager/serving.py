"""Runs the Manager's parts, on the node that sees the user's repositories."""

import asyncio
import socket

from clawline_agent_runner.manager.rollover import roll_sessions_over
from clawline_agent_runner.manager.tools import Tools
from clawline_agent_runner.manager.waking import Waker
from clawline_agent_runner.openclaw.runtime import OpenClawRuntime
from clawline_shared.bus.connection import Bus
from clawline_shared.bus.worker import Worker
from clawline_shared.mcp_http import serve_tools
from clawline_shared.settings import Settings


async def serve_manager(
    settings: Settings, bus: Bus, runtime: OpenClawRuntime, listener: socket.socket
) -> None:
    waker = Waker(runtime)
    tools = Tools(settings, bus, lambda: bool(waker.woken))
    async with asyncio.TaskGroup() as group:
        group.create_task(serve_tools("clawline", tools.described, listener))
        # One at a time, so that a wake's time limit does not run while it waits for its session.
        group.create_task(Worker(bus, "wake", waker.wake, slots=1).run())
        if runtime.has_gateway:
            group.create_task(roll_sessions_over(settings))
