"""Carries the archive's records to the conversation stream, in order."""

import asyncio
import hashlib
from typing import NoReturn

import nats.errors

from clawline_agent_runner.conversations.archive import Archive
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus, NoAnswerError
from clawline_shared.bus.replay import Replay


class Publisher:
    def __init__(self, bus: Bus, archive: Archive) -> None:
        self._bus = bus
        self._archive = archive
        self._replay = Replay(bus, subjects.CONVERSATION_STREAM)
        self._waiting = asyncio.Event()
        self._in_doubt = True
        bus.on_reconnect.append(self._doubt)

    def wake(self) -> None:
        self._waiting.set()

    async def run(self) -> NoReturn:
        while True:
            self._waiting.clear()
            try:
                if self._in_doubt:
                    self._in_doubt = False
                    await self._find_losses()
                while not self._in_doubt and (records := self._archive.unpublished()):
                    for record in records:
                        unique = hashlib.sha256(record.origin.encode()).hexdigest()[:32]
                        data = record.body.encode()
                        sequence = await self._bus.store(record.subject, data, unique=unique)
                        if self._in_doubt:
                            break
                        self._archive.mark_published(record.position, sequence)
            except (NoAnswerError, nats.errors.Error, TimeoutError):
                await asyncio.sleep(1)
                self._doubt()
            await self._waiting.wait()

    def _doubt(self) -> None:
        self._in_doubt = True
        self._waiting.set()

    async def _find_losses(self) -> None:
        """A stream loses its end or everything, so the last record that it has is bisected for."""
        newest = self._archive.published()
        if not newest or await self._is_in_stream(newest.position):
            return
        present, lost = 0, newest.position
        while lost - present > 1:
            middle = (present + lost) // 2
            if await self._is_in_stream(middle):
                present = middle
            else:
                lost = middle
        self._archive.mark_lost_after(present)

    async def _is_in_stream(self, position: int) -> bool:
        record = self._archive.published(position)
        if not record or not record.sequence:
            return True
        stored = await self._replay.at(record.sequence)
        return stored is not None and stored.data == record.body.encode()
