"""The recent changes to the view. Each viewer reads them at its own pace, and holds up nobody."""

import asyncio
import itertools
import secrets
from collections import deque
from typing import NoReturn

from pydantic_core import to_json

from clawline_monitor.shapes import Change

_KEPT_BYTES = 1_000_000
# The page takes a stream that is silent for much longer for a dead one.
_BEAT_SECONDS = 10

Cursor = tuple[str, int]


class ChangeLog:
    def __init__(self) -> None:
        # A cursor from before a restart must not be taken for one of this process's.
        self._epoch = secrets.token_hex(4)
        self._number = 0
        self._bodies: deque[bytes] = deque()
        self._size = 0
        self._grown = asyncio.Event()

    @property
    def cursor(self) -> Cursor:
        return self._epoch, self._number

    def append(self, change: Change) -> None:
        self._number += 1
        change.id = name_of(self.cursor)
        self._bodies.append(body := to_json(change))
        self._size += len(body)
        while self._size > _KEPT_BYTES:
            self._size -= len(self._bodies.popleft())
        self._wake()

    def after(self, cursor: Cursor | None) -> list[bytes] | None:
        """None if what came after it is not known, or not any more."""
        if not cursor or cursor[0] != self._epoch:
            return None
        missed = self._number - cursor[1]
        if not 0 <= missed <= len(self._bodies):
            return None
        return list(itertools.islice(reversed(self._bodies), missed))[::-1]

    async def wait_past(self, cursor: Cursor) -> None:
        """Until there is a change after it, or until the next beat."""
        if cursor == self.cursor:
            await self._grown.wait()

    async def beat(self) -> NoReturn:
        """One timer for all viewers, where each would set and cancel its own at every change."""
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            self._wake()

    def _wake(self) -> None:
        self._grown.set()
        self._grown.clear()


def name_of(cursor: Cursor) -> str:
    return f"{cursor[0]}-{cursor[1]}"
