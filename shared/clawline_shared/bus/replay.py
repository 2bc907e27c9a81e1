"""Reading a stream by direct gets, which create nothing and change nothing on the server.

Whoever may create a consumer can have it deliver to any subject, so a reader has none.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import nats.errors
from nats.aio.msg import Msg

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus, NoAnswerError, cancellable
from clawline_shared.errors import ClawlineError

CHECK_SECONDS = 5
_ANSWER_SECONDS = 5
_WALKERS = 16
_WINDOW = 20_000


class Stored(NamedTuple):
    sequence: int
    subject: str
    data: bytes


class StreamReplacedError(ClawlineError):
    """NATS lost messages that were read, so sequence numbers now mean something else."""


class Replay:
    def __init__(self, bus: Bus, stream: str) -> None:
        self.everything = subjects.STREAM_SUBJECTS[stream]
        self._bus = bus
        self._stream = stream

    async def at(self, sequence: int) -> Stored | None:
        return await self._get(seq=sequence)

    async def first(self, subject: str, start: int) -> Stored | None:
        """With a wildcard and no match, the server reads the stream to its end."""
        return await self._get(seq=start, next_by_subj=subject)

    async def last(self, subject: str) -> Stored | None:
        return await self._get(last_by_subj=subject)

    async def between(self, subject: str, first: int, last: int) -> list[Stored]:
        """In order, with both ends. Parts of the range are read side by side."""
        # Each walker reads on to its next match, which in a long range may be far away.
        walkers = _WALKERS if last - first < _WINDOW else 1
        step = max(4, (last - first) // walkers + 1)
        parts = await asyncio.gather(
            *(
                self._walk(subject, start, min(last, start + step - 1))
                for start in range(first, last + 1, step)
            )
        )
        return [stored for part in parts for stored in part]

    async def scan(self, subject: str, first: int, last: int) -> AsyncIterator[Stored]:
        """As `between`, for a range of any length."""
        for start in range(first, last + 1, _WINDOW):
            for stored in await self.between(subject, start, min(last, start + _WINDOW - 1)):
                yield stored

    async def follow(
        self, seen: Stored | None, on_check: Callable[[bool], None] = lambda current: None
    ) -> AsyncIterator[Stored]:
        """All that comes after `seen`, in order and once, across outages of NATS.

        `on_check` is told, every few seconds, whether the reader is known to be up to date.
        """
        client, news = self._bus.client, asyncio.Event()
        announced, in_doubt = 0, True

        async def on_stored(message: Msg) -> None:
            nonlocal announced
            announced = int((message.headers or {}).get("Nats-Sequence", 0))
            news.set()

        def on_reconnect() -> None:
            nonlocal in_doubt
            in_doubt = True
            news.set()

        subscription = await client.subscribe(self.everything, cb=on_stored)
        self._bus.on_reconnect.append(on_reconnect)
        try:
            while True:
                news.clear()
                try:
                    if in_doubt:
                        in_doubt = False
                        announced = await self._end_after(seen)
                    start = seen.sequence + 1 if seen else 1
                    async for stored in self.scan(self.everything, start, announced):
                        seen = stored
                        yield stored
                except NoAnswerError:
                    in_doubt = True
                on_check(not in_doubt)
                try:
                    async with asyncio.timeout(1 if in_doubt else CHECK_SECONDS):
                        await news.wait()
                except TimeoutError:
                    in_doubt = True
        finally:
            self._bus.on_reconnect.remove(on_reconnect)
            with contextlib.suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def _end_after(self, seen: Stored | None) -> int:
        if seen and await self.at(seen.sequence) != seen:
            raise StreamReplacedError(
                "STREAM_REPLACED", f"NATS has lost part of {self._stream}. Read it from the start."
            )
        last = await self.last(self.everything)
        return last.sequence if last else 0

    async def _walk(self, subject: str, start: int, last: int) -> list[Stored]:
        found = []
        while start <= last and (stored := await self.first(subject, start)):
            if stored.sequence <= last:
                found.append(stored)
            start = stored.sequence + 1
        return found

    async def _get(self, **query: int | str) -> Stored | None:
        subject, data = subjects.direct_get(self._stream), json.dumps(query).encode()
        with contextlib.suppress(nats.errors.Error, TimeoutError), cancellable():
            if self._bus.client.is_connected:
                reply = await self._bus.client.request(subject, data, _ANSWER_SECONDS)
                headers = reply.headers or {}
                if headers.get("Status") == "404":
                    return None
                if "Nats-Sequence" in headers:
                    sequence = int(headers["Nats-Sequence"])
                    return Stored(sequence, headers["Nats-Subject"], reply.data)
        raise NoAnswerError(
            "NO_ANSWER", f"NATS does not serve {self._stream}. Start it with `clawline up`."
        )
