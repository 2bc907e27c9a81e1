"""The workflows, as the event stream tells them.

A start reads only the events that open, stop and end workflows, and all of an unfinished one's.
An ended workflow's other events are read when someone opens it, so that neither the time to
start nor the memory grows with them.
"""

import asyncio
import itertools
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NoReturn

from pydantic import ValidationError

from clawline_monitor import projection
from clawline_monitor.board import Board, Entry
from clawline_monitor.projection import Fact, Story
from clawline_monitor.shapes import Card, Detail
from clawline_shared.bus import subjects
from clawline_shared.bus.replay import Replay, Stored
from clawline_shared.contracts import events
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.logs import log

_ENDED_KEPT = 20
_LOADS_AT_ONCE = 4


class Workflows:
    def __init__(self, replay: Replay, on_change: Callable[[Card, Fact], None]) -> None:
        self.board = Board()
        self.unfinished: dict[str, Story] = {}
        self.last_event_at: datetime | None = None
        self._replay = replay
        self._on_change = on_change
        # By workflow and last event, so that a late event outdates what is kept.
        self._ended: dict[tuple[str, int], Detail] = {}
        self._loading = asyncio.Semaphore(_LOADS_AT_ONCE)

    async def catch_up(self) -> Stored | None:
        """Give the last message that the view now holds."""
        if not (end := await self._replay.last(self._replay.everything)):
            return None
        async for stored in self._replay.scan(subjects.event("*", "workflow.*"), 1, end.sequence):
            for fact in _facts([stored]):
                self._put_on_board(fact)
        for entry in self.board.unfinished():
            entry.last = await self._last_of(entry, end.sequence)
            story = self.unfinished[entry.card.id] = await self._load(entry)
            entry.card = story.card
        self.last_event_at = next((fact.time for fact in _facts([end])), None)
        return end

    async def follow(self, seen: Stored | None, on_check: Callable[[bool], None]) -> NoReturn:
        async for stored in self._replay.follow(seen, on_check):
            for fact in _facts([stored]):
                self._apply(fact)
        raise AssertionError

    async def detail(self, workflow: str) -> Detail:
        if story := self.unfinished.get(workflow):
            return story.detail
        if not (entry := self.board.entries.get(workflow)):
            raise ClawlineError("NO_WORKFLOW", f"There is no workflow {workflow}.")
        key = workflow, entry.last
        detail = self._ended.pop(key, None) or (await self._load(entry)).detail
        self._keep(key, detail)
        return detail

    async def forget_cleared(self) -> set[str]:
        """Drop the ended workflows that retention has cleared from the stream, and name them."""
        oldest = await self._replay.first(self._replay.everything, 1)
        start = oldest.sequence if oldest else 0
        early = itertools.takewhile(lambda entry: entry.first < start, self.board.entries.values())
        cleared = [entry for entry in early if entry.card.group == "ended"]
        for entry in cleared:
            self.board.remove(entry)
        return {entry.card.id for entry in cleared}

    def _apply(self, fact: Fact) -> None:
        self.last_event_at = fact.time
        entry, story = self.board.entries.get(fact.workflow), self.unfinished.get(fact.workflow)
        if entry and story:
            self.board.lift(entry)
            story.apply(fact)
            entry.last = fact.sequence
            self.board.place(entry)
            if story.card.group == "ended":
                self._keep((fact.workflow, entry.last), self.unfinished.pop(fact.workflow).detail)
        elif not entry and isinstance(fact.data, events.Submitted):
            story = self.unfinished[fact.workflow] = Story(fact, fact.data)
            self.board.add(story.card, fact.sequence)
        elif entry:
            self._put_on_board(fact)
        else:
            return
        self._on_change(self.board.entries[fact.workflow].card, fact)

    def _put_on_board(self, fact: Fact) -> None:
        entry = self.board.entries.get(fact.workflow)
        if not entry and isinstance(fact.data, events.Submitted):
            self.board.add(projection.new_card(fact, fact.data), fact.sequence)
        elif entry and isinstance(fact.data, events.Standing):
            self.board.lift(entry)
            projection.stand(entry.card, fact, fact.data)
            self.board.place(entry)
        if entry:
            entry.last = fact.sequence

    async def _last_of(self, entry: Entry, end: int) -> int:
        """Asked type by type: for a wildcard, the server goes through every subject that it has."""
        asked = (
            self._replay.last(subjects.event(entry.card.id, name)) for name in events.EVENT_TYPES
        )
        return min(end, max(stored.sequence for stored in await asyncio.gather(*asked) if stored))

    async def _load(self, entry: Entry) -> Story:
        async with self._loading:
            subject = subjects.event(entry.card.id, ">")
            facts = _facts(await self._replay.between(subject, entry.first, entry.last))
        if not facts or not isinstance(facts[0].data, events.Submitted):
            raise ClawlineError("NO_WORKFLOW", f"The events of {entry.card.id} are no longer kept.")
        return projection.tell(facts)

    def _keep(self, key: tuple[str, int], detail: Detail) -> None:
        self._ended[key] = detail
        if len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]


def _facts(messages: Iterable[Stored]) -> list[Fact]:
    facts = []
    for stored in messages:
        try:
            if fact := projection.read_fact(stored.sequence, stored.data):
                facts.append(fact)
        except ValidationError as error:
            log().warning("event.unreadable", sequence=stored.sequence, cause=explain(error))
    return facts
