"""Serves the shell to OpenClaw as the MCP tool `run`, on loopback."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

import uvicorn
from mcp.server.mcpserver import MCPServer

from clawline_shared.errors import ClawlineError
from clawline_test_runner.shell import Shell

_DESCRIPTION = (
    "Run a shell command in repo/, with the project's dependencies and no network. "
    "Each call is a new sandbox: only files in repo/ last."
)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals belong to the program that runs the services.


async def serve_shell(shell: Shell, listener: socket.socket) -> None:
    server = MCPServer("sandbox", log_level="WARNING")

    @server.tool(description=_DESCRIPTION, structured_output=False)
    async def run(ticket: str, command: str) -> str:
        try:
            return await shell.run(ticket, command)
        except ClawlineError as error:
            return f"[not run: {error.message}]"

    app = server.streamable_http_app(stateless_http=True, json_response=True)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
    )
    web = _Server(config)
    serving = asyncio.create_task(web.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        web.should_exit = True
        await serving
