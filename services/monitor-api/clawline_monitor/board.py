"""Every workflow's card, in the board's order."""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from clawline_monitor.shapes import Card, Cards, Group
from clawline_shared.contracts.core import Condition, Outcome

GROUPS: tuple[Group, ...] = get_args(Group)


@dataclass(slots=True)
class Entry:
    """`first` and `last` bound the workflow's events in the stream."""

    card: Card
    first: int
    last: int
    words: str


@dataclass(frozen=True)
class Filter:
    group: Group | None = None
    condition: Condition | None = None
    outcome: Outcome | None = None
    repository: str | None = None
    q: str = ""


class Board:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        # From last to first, so that the newest is appended.
        self._groups: dict[Group, list[Entry]] = {group: [] for group in GROUPS}

    @property
    def counts(self) -> dict[Group, int]:
        return {group: len(entries) for group, entries in self._groups.items()}

    def unfinished(self) -> list[Entry]:
        return [*self._groups["waiting"], *self._groups["active"]]

    def add(self, card: Card, sequence: int) -> None:
        words = f"{card.id} {card.title} {card.repository}".casefold()
        self.entries[card.id] = entry = Entry(card, sequence, sequence, words)
        self.place(entry)

    def remove(self, entry: Entry) -> None:
        self.lift(entry)
        del self.entries[entry.card.id]

    def lift(self, entry: Entry) -> None:
        """Take it out before its card changes, and `place` it afterwards."""
        entries = self._groups[entry.card.group]
        del entries[bisect.bisect_left(entries, _rank(entry), key=_rank)]

    def place(self, entry: Entry) -> None:
        bisect.insort(self._groups[entry.card.group], entry, key=_rank)

    def page(self, wanted: Filter, after: tuple[Group, int] | None, limit: int) -> Cards:
        found = self._after(wanted.group, after)
        for word in set(wanted.q.casefold().split()):
            found = _containing(word, found)
        matching = (
            entry.card
            for entry in found
            if wanted.condition in (None, entry.card.condition)
            and wanted.outcome in (None, entry.card.outcome)
            and wanted.repository in (None, entry.card.repository)
        )
        cards = list(itertools.islice(matching, limit + 1))
        last = cards[limit - 1] if len(cards) > limit else None
        return Cards(cards[:limit], self.counts, f"{last.group}.{last.order}" if last else None)

    def _after(self, only: Group | None, after: tuple[Group, int] | None) -> Iterator[Entry]:
        for group in GROUPS[GROUPS.index(after[0]) if after else 0 :]:
            if only in (None, group):
                entries = self._groups[group]
                if after and group == after[0]:
                    entries = entries[: bisect.bisect_left(entries, -after[1], key=_rank)]
                yield from reversed(entries)


def _containing(word: str, entries: Iterator[Entry]) -> Iterator[Entry]:
    return (entry for entry in entries if word in entry.words)


def _rank(entry: Entry) -> int:
    return -entry.card.order
