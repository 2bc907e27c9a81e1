"""One WebSocket to an OpenClaw Gateway, protocol 4."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import aiohttp

from clawline_shared import VERSION
from clawline_shared.errors import ClawlineError
from clawline_shared.text import one_line

Frame = dict[str, Any]

_PROTOCOL = 4
# A session whose folder is outside its agent's workspace needs the admin scope.
_SCOPES = ["operator.read", "operator.write", "operator.admin"]
_MAX_FRAME_BYTES = 32 * 1024 * 1024
_ANSWER_SECONDS = 60
# A Gateway takes up to half a minute to start, and more on a busy machine.
PATIENCE_SECONDS = 90


class GatewayDownError(ClawlineError):
    def __init__(self, url: str) -> None:
        super().__init__(
            "GATEWAY_DOWN",
            f"No OpenClaw Gateway answers at {url}. Start it or `clawline up`, "
            "or correct OPENCLAW_GATEWAY_URL.",
        )


class Gateway:
    def __init__(self, url: str, token: str) -> None:
        self.boot_id = ""
        self._url = url
        self._token = token
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._reading: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._ids = map(str, itertools.count(1))
        self._waiting: dict[str, asyncio.Future[Frame]] = {}
        self._listeners: list[Callable[[Frame], None]] = []

    async def connect(self, patience: float = 0) -> None:
        """Connect unless connected. A Gateway that is starting gets `patience` seconds."""
        give_up = asyncio.get_running_loop().time() + patience
        while True:
            try:
                async with self._connecting:
                    if not self._socket or self._socket.closed:
                        await self.close()
                        await self._open()
                return
            except GatewayDownError:
                if asyncio.get_running_loop().time() >= give_up:
                    raise
            await asyncio.sleep(0.5)

    async def close(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.wait([self._reading])

    async def request(
        self, method: str, params: Frame, *, timeout: float | None = _ANSWER_SECONDS
    ) -> Frame:
        """The last response. `agent` answers twice, and its `accepted` is passed over."""
        if not self._socket:
            raise GatewayDownError(self._url)
        request_id = next(self._ids)
        answer = self._waiting[request_id] = asyncio.Future[Frame]()
        try:
            await self._socket.send_json(_request(request_id, method, params))
            async with asyncio.timeout(timeout):
                return await answer
        except (OSError, aiohttp.ClientError):
            raise GatewayDownError(self._url) from None
        finally:
            del self._waiting[request_id]

    async def call(self, method: str, **params: Any) -> Frame:
        response = await self.request(method, params)
        if (response.get("error") or {}).get("retryAfterMs"):
            raise GatewayDownError(self._url)  # It is starting or stopping.
        if not response["ok"]:
            raise ClawlineError(
                "GATEWAY_REFUSED", f"The Gateway refused {method}: {error_text(response)}"
            )
        return dict(response.get("payload") or {})

    async def insist(self, method: str, **params: Any) -> Frame:
        """As `call`, across a restart. Only for what is safe to repeat."""
        give_up = asyncio.get_running_loop().time() + PATIENCE_SECONDS
        while True:
            try:
                await self.connect()
                return await self.call(method, **params)
            except GatewayDownError:
                if asyncio.get_running_loop().time() >= give_up:
                    raise
            await asyncio.sleep(0.5)

    @contextlib.contextmanager
    def listening(self, listener: Callable[[Frame], None]) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def _open(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            http = await stack.enter_async_context(aiohttp.ClientSession())
            try:
                async with asyncio.timeout(20):
                    socket = await stack.enter_async_context(
                        http.ws_connect(self._url, max_msg_size=_MAX_FRAME_BYTES)
                    )
                    await socket.receive_json()  # The challenge, which only a device signs.
                    await socket.send_json(_request("0", "connect", self._introduction()))
                    while (hello := await socket.receive_json()).get("type") != "res":
                        pass
            except (OSError, aiohttp.ClientError, TypeError, ValueError):
                raise GatewayDownError(self._url) from None
            self._check(hello)
            self.boot_id, self._socket = hello["payload"]["server"]["bootId"], socket
            self._reading = asyncio.create_task(self._read(socket, stack.pop_all()))
            await asyncio.sleep(0)  # Started, the reader closes the socket however it ends.

    def _introduction(self) -> Frame:
        return {
            "minProtocol": _PROTOCOL,
            "maxProtocol": _PROTOCOL,
            "role": "operator",
            "scopes": _SCOPES,
            "caps": [],
            # Both words come from closed lists.
            "client": {"id": "cli", "mode": "cli", "version": VERSION, "platform": sys.platform},
            "auth": {"token": self._token},
        }

    def _check(self, hello: Frame) -> None:
        error = hello.get("error") or {}
        if hello["ok"]:
            if "operator.admin" in hello["payload"].get("auth", {}).get("scopes", []):
                return
            cause = "granted no admin scope. Reach it on loopback, as through an SSH tunnel"
        elif str(error.get("details", {}).get("code")).startswith("AUTH_"):
            cause = "refused the token. Set OPENCLAW_GATEWAY_TOKEN to its gateway.auth.token"
        elif error.get("retryable"):
            raise GatewayDownError(self._url)
        else:
            cause = f"refused to connect ({error_text(hello)}). Clawline needs OpenClaw 2026.9"
        raise ClawlineError("GATEWAY_REFUSED", f"The Gateway at {self._url} {cause}.")

    async def _read(
        self, socket: aiohttp.ClientWebSocketResponse, stack: contextlib.AsyncExitStack
    ) -> None:
        try:
            async for message in socket:
                if message.type is aiohttp.WSMsgType.TEXT:
                    self._receive(message.json())
        finally:
            self._socket = None
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_exception(ConnectionResetError())
            await stack.aclose()

    def _receive(self, frame: Frame) -> None:
        if frame.get("type") == "event":
            for listener in self._listeners:
                listener(frame)
        elif (answer := self._waiting.get(frame.get("id", ""))) and not answer.done():
            accepted = (frame.get("payload") or {}).get("status") == "accepted"
            if not accepted:
                answer.set_result(frame)


def error_text(response: Frame) -> str:
    return one_line(str((response.get("error") or {}).get("message", "no reason given")), 500)


def _request(request_id: str, method: str, params: Frame) -> Frame:
    return {"type": "req", "id": request_id, "method": method, "params": params}
