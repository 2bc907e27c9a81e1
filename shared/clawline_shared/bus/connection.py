"""One service's connection to NATS: typed requests and replies, and publishing to streams."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.micro import add_service
from nats.micro.request import ERROR_CODE_HEADER, Request
from nats.micro.service import Service
from pydantic import ValidationError

from clawline_shared import VERSION
from clawline_shared.blobs import Blobs
from clawline_shared.bus.subjects import User, inbox_of, service_name
from clawline_shared.contracts.core import Blob, Record
from clawline_shared.credentials import node_password, read_credential
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.logs import log
from clawline_shared.settings import Settings

Question = TypeVar("Question", bound=Record)
Reply = TypeVar("Reply", bound=Record)

RETRY_SECONDS = 0.25
# The code of a refusal that passes, and is no verdict on the request.
CANNOT_STORE = "CANNOT_STORE"
_PING_SECONDS = 10
_SPILLED_HEADER = "Clawline-Blob"
_SPILL_BYTES = 900_000


class NoAnswerError(ClawlineError):
    """Nobody replied. The request may or may not have been acted on."""


@contextlib.contextmanager
def cancellable() -> Iterator[None]:
    """Wrap each wait in nats-py, which loses a cancellation that comes together with a reply."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


def _is_no_tls_noise(record: logging.LogRecord) -> bool:
    """nats-py's switch to TLS makes asyncio warn, needlessly, at the end of each connection."""
    return "eof_received" not in record.getMessage()


class Bus:
    def __init__(self, settings: Settings, user: User) -> None:
        self.user = user
        self.node = settings.node
        self.client = Client()
        self.streams = self.client.jetstream()
        self.on_reconnect: list[Callable[[], None]] = []
        self.settings = settings
        self._blobs = Blobs(settings.layout.blobs)
        self._service: Service | None = None
        self._background: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """Connect, or fail at once with the cause. From then on, reconnect without limit."""
        refused: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        servers, failures = self.settings.bus_url.replace(",", " ").split(), list[Exception]()

        async def on_error(error: Exception) -> None:
            if not refused.done():
                failures.append(error)
                if len(failures) == len(servers):
                    refused.set_result(error)
            elif self.client.is_connected:
                log().warning("bus.error", user=self.user, error=str(error))

        async def on_reconnect() -> None:
            log().info("bus.reconnected", user=self.user)
            for callback in self.on_reconnect:
                callback()

        (login, password), authority = self._login(), self.settings.nats_ca
        tls = None
        if servers[0].startswith("tls:"):
            logging.getLogger("asyncio").addFilter(_is_no_tls_noise)
            tls = ssl.create_default_context(cafile=authority and self.settings.resolve(authority))
        connecting = asyncio.ensure_future(
            self.client.connect(
                servers,
                user=login,
                password=password,
                name=login,
                inbox_prefix=inbox_of(login),
                tls=tls,
                ping_interval=_PING_SECONDS,
                max_reconnect_attempts=-1,
                reconnect_time_wait=RETRY_SECONDS,  # type: ignore[arg-type]
                error_cb=on_error,
                reconnected_cb=on_reconnect,
            )
        )
        either: list[asyncio.Future[Any]] = [connecting, refused]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if refused.cancel():
            return await connecting
        connecting.cancel()
        await asyncio.wait([connecting])
        await self.client.close()
        raise self._explain(refused.result())

    def _login(self) -> tuple[str, str]:
        if secret := self.settings.node_secret:
            return self.user.on(self.node), node_password(secret.get_secret_value(), self.user)
        return self.user, read_credential(self.settings.layout.credential(self.user.password_file))

    def _explain(self, error: Exception) -> ClawlineError:
        url = self.settings.bus_url
        if isinstance(error, ssl.SSLError | nats.errors.SecureConnRequiredError):
            cure = "Check CLAWLINE_NATS_CA, and that CLAWLINE_NATS_URL is tls://NAME as certified"
            return ClawlineError("NATS_REFUSED", f"TLS with {url} failed ({error}). {cure}.")
        if "authorization" not in str(error).lower():
            return ClawlineError(
                "NATS_DOWN", f"No NATS server at {url}. Start it with `clawline up`."
            )
        cause = (
            "this home's password, so it serves another home. "
            "Check CLAWLINE_HOME, or set another CLAWLINE_NATS_PORT"
        )
        if self.settings.is_worker_node:
            cause = "this node. It runs only `clawline up`, as `clawline node add` has set it up"
        return ClawlineError("NATS_REFUSED", f"NATS at {url} refused {cause}.")

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        # The last flush fails if the server went first, and hangs if the network did.
        with contextlib.suppress(OSError, TimeoutError):
            async with asyncio.timeout(2):
                await self.client.close()

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it until it ends, or until the connection is closed."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def store(self, subject: str, data: bytes, *, unique: str, **headers: str) -> int:
        """Store a message, and give its sequence number. A second with this `unique` is dropped."""
        headers = {"Nats-Msg-Id": unique, **headers}
        with cancellable():
            return (await self.streams.publish(subject, data, headers=headers)).seq

    async def ask(
        self,
        subject: str,
        question: Record,
        reply: type[Reply],
        *,
        timeout: float = 10,
        headers: dict[str, str] | None = None,
    ) -> Reply:
        data = question.model_dump_json().encode()
        try:
            with cancellable():
                message = await self.client.request(subject, data, timeout, headers=headers)
        except (nats.errors.NoRespondersError, nats.errors.OutboundBufferLimitError, TimeoutError):
            raise NoAnswerError(
                "NO_ANSWER", f"No service answers {subject}. Start it with `clawline up`."
            ) from None
        received = message.headers or {}
        if ERROR_CODE_HEADER in received:
            raise ClawlineError(received[ERROR_CODE_HEADER], message.data.decode())
        if _SPILLED_HEADER in received:
            return reply.model_validate_json(
                self._blobs.read(Blob.model_validate_json(message.data))
            )
        return reply.model_validate_json(message.data)

    async def insist(self, subject: str, question: Record, reply: type[Reply]) -> Reply:
        """Ask until someone answers. Only for questions that are safe to repeat."""
        while True:
            try:
                return await self.ask(subject, question, reply, timeout=2)
            except NoAnswerError:
                await asyncio.sleep(RETRY_SECONDS)
            except ClawlineError as error:
                if error.code != CANNOT_STORE:
                    raise
                await asyncio.sleep(1)

    async def answer(
        self,
        subject: str,
        question: type[Question],
        handler: Callable[[Question], Awaitable[Record]],
        *,
        admit: Callable[[Mapping[str, str]], None] | None = None,
    ) -> None:
        """Serve a subject as a NATS micro endpoint. `admit` raises to refuse by the headers."""

        async def respond(request: Request) -> None:
            try:
                if admit:
                    admit(request.headers or {})
                try:
                    asked = question.model_validate_json(request.data)
                except ValidationError as error:
                    raise ClawlineError("BAD_MESSAGE", explain(error)) from None
                data = (await handler(asked)).model_dump_json().encode()
            except ClawlineError as error:
                # The text goes in the body: a line break in a header would start another.
                await request.respond_error(error.code, error.code, error.message.encode())
            except Exception as error:
                log().exception("request.failed", subject=subject)
                await request.respond_error("INTERNAL", "INTERNAL", repr(error).encode())
            else:
                if len(data) < _SPILL_BYTES:
                    await request.respond(data)
                else:
                    spilled = self._blobs.put(data).model_dump_json().encode()
                    await request.respond(spilled, {_SPILLED_HEADER: "1"})

        async def start(request: Request) -> None:
            # An endpoint's handlers run one after another, so each request gets a task.
            self.in_background(respond(request))

        service = await self.announce()
        await service.add_endpoint(name=subject.replace(".", "-"), subject=subject, handler=start)
        with cancellable():
            await self.client.flush()

    async def announce(self) -> Service:
        """Answer NATS's `$SRV` discovery."""
        if self._service is None:
            name = service_name(self.user)
            self._service = await add_service(self.client, name=name, version=VERSION)
        return self._service


@contextlib.asynccontextmanager
async def connect(settings: Settings, user: User) -> AsyncIterator[Bus]:
    bus = Bus(settings, user)
    await bus.open()
    try:
        yield bus
    finally:
        await bus.close()
