"""The agents' sessions, as the conversation stream tells them. Messages stay in the stream."""

import bisect
import contextlib
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NoReturn

from pydantic import ValidationError

from clawline_shared.bus import subjects
from clawline_shared.bus.replay import Replay, Stored
from clawline_shared.contracts.conversations import Message, Pulse, SessionOpened
from clawline_shared.contracts.core import Agent, Phase
from clawline_shared.errors import ClawlineError


@dataclass(slots=True)
class Listed:
    """`first` is where it opened in the stream. A higher `rank` is listed earlier."""

    id: str
    agent: Agent
    title: str
    workflow: str | None
    phase: Phase | None
    at: datetime
    pulses: bool
    first: int
    rank: int


class Conversations:
    def __init__(self, replay: Replay, on_change: Callable[[Listed], None]) -> None:
        self.sessions: dict[str, Listed] = {}
        self.by_agent: dict[Agent, list[Listed]] = {agent: [] for agent in Agent}
        # For sessions at work: the last pulse, and the monotonic time of the last sign of life.
        self.pulses: dict[str, Pulse] = {}
        self.heard: dict[str, float] = {}
        self._replay = replay
        self._on_change = on_change

    async def catch_up(self) -> Stored | None:
        if not (end := await self._replay.last(self._replay.everything)):
            return None
        opened = subjects.conversation("*", "*", "opened")
        async for stored in self._replay.scan(opened, 1, end.sequence):
            self._apply(stored)
        for chat in list(self.by_agent[Agent.MANAGER]):
            if latest := await self._replay.last(_messages_of(chat)):
                self._apply(latest)
        return end

    async def follow(self, seen: Stored | None, on_check: Callable[[bool], None]) -> NoReturn:
        async for stored in self._replay.follow(seen, on_check):
            if session := self._apply(stored):
                self._on_change(session)
        raise AssertionError

    def on_pulse(self, pulse: Pulse) -> None:
        before = self.pulses.pop(pulse.session, None)
        self.heard[pulse.session] = time.monotonic()
        if pulse.working:
            self.pulses[pulse.session] = pulse
        if pulse != before and (session := self.sessions.get(pulse.session)):
            self._on_change(session)

    def forget(self, workflows: set[str]) -> None:
        self.sessions = {k: v for k, v in self.sessions.items() if v.workflow not in workflows}
        for sessions in self.by_agent.values():
            sessions[:] = (session for session in sessions if session.workflow not in workflows)

    def find(self, agent: Agent, session: str) -> Listed:
        if (found := self.sessions.get(session)) and found.agent is agent:
            return found
        raise ClawlineError("NO_SESSION", f"{agent} has no session {session}.")

    def page(self, agent: Agent, before: int | None, limit: int) -> tuple[list[Listed], int | None]:
        sessions = self.by_agent[agent]
        end = len(sessions) if before is None else bisect.bisect_left(sessions, before, key=_rank)
        found = sessions[max(0, end - limit) : end][::-1]
        return found, found[-1].rank if end > limit else None

    async def messages(
        self, session: Listed, *, before: int | None, after: int | None, limit: int
    ) -> tuple[int, list[Message]]:
        """The session's count, and a page: the one after a number, else the last before one."""
        subject = _messages_of(session)
        if not (end := await self._replay.last(subject)):
            return 0, []
        total = _number(end)
        high = total if before is None else min(total, before - 1)
        low = max(1, high - limit + 1) if after is None else after + 1
        high = min(high, low + limit - 1)
        if low > high:
            return total, []
        start = await self._locate(subject, low, session.first, end)
        stop = await self._locate(subject, high, start, end)
        found = map(
            Message.model_validate_json,
            (stored.data for stored in await self._replay.between(subject, start, stop)),
        )
        # By number, because a record that is published again after a crash is there twice.
        return total, list({message.number: message for message in found}.values())

    async def _locate(self, subject: str, number: int, start: int, end: Stored) -> int:
        """Where message `number` is in the stream, by bisection from `start` to `end`."""
        low, high, found = start, end.sequence, end
        while _number(found) != number and low < high:
            middle = low if number == 1 else (low + high) // 2
            stored = await self._replay.first(subject, middle) or end
            if _number(stored) >= number:
                high, found = middle, stored
            else:
                low = stored.sequence + 1
        return found.sequence

    def _apply(self, stored: Stored) -> Listed | None:
        # A record of a later release is passed over, whether its subject or its shape is new.
        with contextlib.suppress(ValidationError):
            if stored.subject.endswith(".opened"):
                return self._open(SessionOpened.model_validate_json(stored.data), stored.sequence)
            if stored.subject.endswith(".message"):
                return self._note(Message.model_validate_json(stored.data), stored.sequence)
        return None

    def _open(self, opened: SessionOpened, sequence: int) -> Listed:
        if opened.id not in self.sessions:
            session = self.sessions[opened.id] = Listed(
                id=opened.id,
                agent=opened.agent,
                title=sys.intern(opened.title),
                workflow=opened.workflow and sys.intern(opened.workflow),
                phase=opened.phase,
                at=opened.time,
                pulses=opened.pulses,
                first=sequence,
                rank=sequence,
            )
            bisect.insort(self.by_agent[opened.agent], session, key=_rank)
        return self.sessions[opened.id]

    def _note(self, message: Message, sequence: int) -> Listed | None:
        """A run's session is listed by its start, and a chat by its latest message."""
        session = self.sessions.get(message.session)
        if session and not session.workflow and sequence > session.rank:
            sessions = self.by_agent[session.agent]
            del sessions[bisect.bisect_left(sessions, session.rank, key=_rank)]
            session.rank, session.at = sequence, message.time
            bisect.insort(sessions, session, key=_rank)
        return session


def _messages_of(session: Listed) -> str:
    return subjects.conversation(session.agent, session.id, "message")


def _number(stored: Stored) -> int:
    return Message.model_validate_json(stored.data).number


def _rank(session: Listed) -> int:
    return session.rank
