"""Binds the view to the bus, and the API to its port."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import web

from clawline_monitor.access import Access, Full
from clawline_monitor.api import application
from clawline_monitor.view import View
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import connect
from clawline_shared.exclusive import listen
from clawline_shared.logs import log
from clawline_shared.settings import Settings

_IDLE_SECONDS = 15


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    access, cap = Access(settings), settings.monitor_connections
    async with contextlib.AsyncExitStack() as stack:
        port = listen(settings.monitor_port, "MONITOR_PORT", settings.monitor_host)
        stack.enter_context(port)
        bus = await stack.enter_async_context(connect(settings, subjects.User.MONITOR))
        await bus.announce()
        view = View(bus, settings.stall_seconds)
        # Streams get half of the connections, so that pages and polling go on when they are full.
        runner = web.AppRunner(
            application(view, access, cap // 2),
            access_log=None,
            handler_cancellation=True,
            keepalive_timeout=_IDLE_SECONDS,
            shutdown_timeout=0.05,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        http = runner.server
        assert http

        loop = asyncio.get_running_loop()
        # aiohttp counts a connection a moment after it is accepted, so a burst would pass the cap.
        uncounted: list[None] = []

        def accept() -> asyncio.BaseProtocol:
            if len(http.connections) + len(uncounted) >= cap:
                return Full()
            uncounted.append(None)
            loop.call_soon(uncounted.pop)
            return http()

        server = await loop.create_server(accept, sock=port)
        stack.callback(server.close)
        log().info("monitor.listening", url=settings.monitor_url)
        ready()
        await view.run()
