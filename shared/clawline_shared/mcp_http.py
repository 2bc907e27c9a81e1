"""Serving tools to OpenClaw over MCP."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Awaitable, Callable, Iterator

import uvicorn
from mcp.server.mcpserver import MCPServer

from clawline_shared.errors import ClawlineError

Tool = Callable[..., Awaitable[str]]


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals belong to the program that runs the services.


async def serve_tools(name: str, tools: dict[Tool, str], listener: socket.socket) -> None:
    """Each tool comes with its description. A refusal reaches the model as the tool's text."""
    server = MCPServer(name, log_level="WARNING")
    for tool, description in tools.items():
        server.add_tool(_explaining(tool), description=description, structured_output=False)
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    web = _Server(
        uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
        )
    )
    serving = asyncio.create_task(web.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        web.should_exit = True
        await serving


def _explaining(tool: Tool) -> Tool:
    @functools.wraps(tool)
    async def call(**arguments: object) -> str:
        try:
            return await tool(**arguments)
        except ClawlineError as error:
            return f"[refused: {error.message}]"

    return call
