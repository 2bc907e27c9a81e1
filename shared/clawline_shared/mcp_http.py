"""Serving tools to OpenClaw over MCP."""

import asyncio
import pkgutil
import socket
from collections.abc import Awaitable, Callable

Tool = Callable[..., Awaitable[str]]

_SERVER = "clawline_shared.mcp_server:ToolServer"


async def serve_tools(name: str, tools: dict[Tool, str], listener: socket.socket) -> None:
    """Each tool comes with its description. A refusal reaches the model as the tool's text.

    The MCP library takes 30 MB and half a second to import, so that waits for the first caller,
    who is held in the listener's backlog, and happens off the event loop.
    """
    with listener:
        await _first_caller(listener)
        make = await asyncio.to_thread(pkgutil.resolve_name, _SERVER)
        await make(name, tools).serve_until_cancelled(listener)


async def _first_caller(listener: socket.socket) -> None:
    loop, called = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor := listener.fileno(), called.set)
    try:
        await called.wait()
    finally:
        loop.remove_reader(descriptor)
