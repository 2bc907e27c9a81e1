"""One service's connection to NATS: typed requests and replies, and publishing to streams."""

import asyncio
import contextlib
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
from clawline_shared.bus.subjects import User, service_name
from clawline_shared.contracts.core import Blob, Record
from clawline_shared.credentials import read_credential
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.logs import log
from clawline_shared.settings import Settings

Question = TypeVar("Question", bound=Record)
Reply = TypeVar("Reply", bound=Record)

RETRY_SECONDS = 0.25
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


class Bus:
    def __init__(self, settings: Settings, user: User) -> None:
        self.user = user
        self.node = settings.node
        self.client = Client()
        self.streams = self.client.jetstream()
        self.on_reconnect: list[Callable[[], None]] = []
        self._settings = settings
        self._blobs = Blobs(settings.layout.blobs)
        self._service: Service | None = None
        self._background: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """Connect, or fail at once with the cause. From then on, reconnect without limit."""
        refused: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

        async def on_error(error: Exception) -> None:
            if not refused.done():
                refused.set_result(error)
            elif self.client.is_connected:
                log().warning("bus.error", user=self.user, error=str(error))

        async def on_reconnect() -> None:
            log().info("bus.reconnected", user=self.user)
            for callback in self.on_reconnect:
                callback()

        password = read_credential(self._settings.layout.credential(self.user.password_file))
        connecting = asyncio.ensure_future(
            self.client.connect(
                self._settings.bus_url,
                user=self.user,
                password=password,
                name=self.user,
                inbox_prefix=self.user.inbox,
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
        url = self._settings.bus_url
        if "authorization" in str(refused.result()).lower():
            raise ClawlineError(
                "NATS_REFUSED",
                f"NATS at {url} refused this home's password, so it serves another home. "
                "Check CLAWLINE_HOME, or set another CLAWLINE_NATS_PORT.",
            )
        raise ClawlineError("NATS_DOWN", f"No NATS server at {url}. Start it with `clawline up`.")

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        with contextlib.suppress(OSError):  # The last flush fails if the server went first.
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
            with contextlib.suppress(NoAnswerError):
                return await self.ask(subject, question, reply, timeout=2)
            await asyncio.sleep(RETRY_SECONDS)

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
