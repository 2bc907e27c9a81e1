"""The MCP library's server under uvicorn. Only `mcp_http` imports this, and late."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Iterator

import uvicorn
from mcp.server.mcpserver import MCPServer

from clawline_shared.errors import ClawlineError
from clawline_shared.mcp_http import Tool


class ToolServer(uvicorn.Server):
    def __init__(self, name: str, tools: dict[Tool, str]) -> None:
        server = MCPServer(name, log_level="WARNING")
        for tool, description in tools.items():
            server.add_tool(_explaining(tool), description=description, structured_output=False)
        app = server.streamable_http_app(stateless_http=True, json_response=True)
        super().__init__(
            uvicorn.Config(
                app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
            )
        )

    async def serve_until_cancelled(self, listener: socket.socket) -> None:
        serving = asyncio.create_task(self.serve([listener]))
        try:
            await asyncio.shield(serving)
        finally:
            self.should_exit = True
            await serving

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals belong to the program that runs the services.


def _explaining(tool: Tool) -> Tool:
    @functools.wraps(tool)
    async def call(**arguments: object) -> str:
        try:
            return await tool(**arguments)
        except ClawlineError as error:
            return f"[refused: {error.message}]"

    return call
