"""Live viewers: the changes, as server-sent events."""

import asyncio
import socket

from aiohttp import web
from pydantic_core import to_json

from clawline_monitor.changes import Cursor, name_of
from clawline_monitor.view import View
from clawline_shared.errors import ClawlineError

_WRITE_SECONDS = 5
_SEND_BUFFER_BYTES = 128 * 1024
_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


class Viewers:
    def __init__(self, view: View, limit: int) -> None:
        self.count = 0
        self.dropped = 0
        self._view = view
        self._limit = limit

    def changes_after(self, cursor: Cursor | None) -> list[bytes]:
        if (bodies := self._view.changes.after(cursor)) is not None:
            return bodies
        reset = self._view.reset()
        reset.id = name_of(self._view.changes.cursor)
        return [to_json(reset)]

    async def serve(self, request: web.Request, cursor: Cursor | None) -> web.StreamResponse:
        if self.count >= self._limit:
            raise ClawlineError("BUSY", "There are too many live viewers. Poll /api/changes.")
        response, transport = web.StreamResponse(headers=_HEADERS), request.transport
        if request.method == "HEAD" or not transport:
            return response
        # Left alone, the kernel would hold megabytes for a viewer that reads nothing.
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        self.count += 1
        try:
            await response.prepare(request)
            await self._send(response, cursor)
        except TimeoutError:
            self.dropped += 1
            transport.abort()
        except ConnectionError:
            pass
        finally:
            self.count -= 1
        return response

    async def _send(self, response: web.StreamResponse, cursor: Cursor | None) -> None:
        changes = self._view.changes
        while True:
            bodies = self.changes_after(cursor)
            epoch, number = cursor = changes.cursor
            frames = [
                b"id: %b\ndata: %b\n\n" % (name_of((epoch, each)).encode(), body)
                for each, body in enumerate(bodies, number - len(bodies) + 1)
            ]
            for frame in frames or [b"event: beat\ndata:\n\n"]:
                async with asyncio.timeout(_WRITE_SECONDS):
                    await response.write(frame)
            await changes.wait_past(cursor)
