"""The one view that every viewer sees: kept up to date, and honest about when it is not."""

import asyncio
import contextlib
import gc
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn

from nats.aio.msg import Msg
from pydantic import ValidationError

from clawline_monitor import projection, shapes
from clawline_monitor.changes import ChangeLog
from clawline_monitor.conversations import Conversations, Listed
from clawline_monitor.pings import Pings
from clawline_monitor.projection import Fact
from clawline_monitor.workflows import Workflows
from clawline_shared import VERSION
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus, NoAnswerError
from clawline_shared.bus.replay import CHECK_SECONDS, Replay
from clawline_shared.contracts.conversations import Pulse, session_of_run
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.events import RunFinished, RunStarted
from clawline_shared.errors import ClawlineError
from clawline_shared.logs import log

EVENTS, TALKS = subjects.EVENT_STREAM, subjects.CONVERSATION_STREAM
BOTH = frozenset({EVENTS, TALKS})

# Changes that come closer together than this reach the viewers as one.
_GATHER_SECONDS = 0.02


class View:
    def __init__(self, bus: Bus, stall_seconds: float) -> None:
        self.changes = ChangeLog()
        self.events_seen: Counter[str] = Counter()
        self._bus = bus
        self._stall_seconds = stall_seconds
        self._pings = Pings(bus)
        self._current = dict.fromkeys(BOTH, False)
        self._current_at: datetime | None = None
        self._changed = asyncio.Event()
        self._cards: dict[str, shapes.Card] = {}
        self._sessions: set[str] = set()
        self._start_over()

    async def run(self) -> None:
        await self._bus.client.subscribe(subjects.PULSES, cb=self._on_pulse)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._read())
            group.create_task(self._pings.run(self._changed.set))
            group.create_task(self.changes.beat())
            group.create_task(self._watch_runs())
            group.create_task(self._watch_retention())
            group.create_task(self._announce())

    @property
    def whole(self) -> bool:
        return self.has_read == BOTH

    def health(self) -> shapes.Health:
        services = dict(self._pings.states)
        status: shapes.Status = "ok"
        if not self._bus.client.is_connected or (self.whole and not all(self._current.values())):
            services, status = dict.fromkeys(services, "unknown"), "stale"
        elif not self.whole or "unknown" in services.values():
            status = "catching_up"
        elif "down" in services.values():
            status = "degraded"
        last_event_at = self.workflows.last_event_at
        return shapes.Health(status, services, self._current_at, last_event_at, VERSION)

    def agents(self) -> list[shapes.AgentCard]:
        working: Counter[Agent | None] = Counter()
        stalled = set()
        for story in self.workflows.unfinished.values():
            for task, run in story.going.values():
                working[task.agent] += 1
                if run.stalled:
                    stalled.add(task.agent)
        for name in self.conversations.pulses:
            if (chat := self.conversations.sessions.get(name)) and not chat.workflow:
                working[chat.agent] += 1
        return [
            shapes.AgentCard(
                id=agent,
                state="stalled" if agent in stalled else "working" if working[agent] else "idle",
                working=working[agent],
                sessions=len(sessions),
                last_at=sessions[-1].at if sessions else None,
            )
            for agent, sessions in self.conversations.by_agent.items()
        ]

    def session(self, listed: Listed) -> shapes.Session:
        card = shapes.Session(
            listed.id, listed.agent, listed.title, listed.workflow, listed.phase, listed.at, "idle"
        )
        if not listed.workflow:
            card.state = "working" if listed.id in self.conversations.pulses else "idle"
        elif (story := self.workflows.unfinished.get(listed.workflow)) and listed.id in story.going:
            card.state = "stalled" if story.going[listed.id][1].stalled else "working"
        else:
            card.state = "finished"
        return card

    def reset(self) -> shapes.Change:
        """For a viewer that is new, or too far behind."""
        return shapes.Change(id="", reset=True, health=self.health())

    def _start_over(self) -> None:
        self.has_read: set[str] = set()
        self.workflows = Workflows(Replay(self._bus, EVENTS), self._on_event)
        self.conversations = Conversations(Replay(self._bus, TALKS), self._on_session)

    async def _read(self) -> NoReturn:
        while True:
            try:
                async with asyncio.TaskGroup() as group:
                    # Side by side: NATS looks up one's answers while the other's are parsed.
                    group.create_task(self._follow(EVENTS, self.workflows))
                    group.create_task(self._follow(TALKS, self.conversations))
            except* ClawlineError as errors:
                log().warning("monitor.starting_over", cause=str(errors.exceptions[0]))
            self._start_over()
            self._changed.set()
            await asyncio.sleep(1)

    async def _follow(self, stream: str, part: Workflows | Conversations) -> NoReturn:
        """The board is served once the events are read, long before all the sessions are."""
        last = await part.catch_up()
        gc.freeze()  # Or every full collection walks the history while viewers wait.
        self.has_read.add(stream)
        self._on_check(stream, True)
        self.changes.append(self.reset())
        await part.follow(last, partial(self._on_check, stream))

    async def _watch_runs(self) -> NoReturn:
        while True:
            self._find_stalls()
            self._changed.set()
            await asyncio.sleep(min(CHECK_SECONDS, self._stall_seconds / 2))

    async def _watch_retention(self) -> NoReturn:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            with contextlib.suppress(NoAnswerError):
                if self.whole and (cleared := await self.workflows.forget_cleared()):
                    self.conversations.forget(cleared)
                    self.changes.append(self.reset())

    def _find_stalls(self) -> None:
        now, clock, talks = datetime.now(UTC), time.monotonic(), self.conversations
        going, deaf = set(), self.health().status == "stale"
        for story in self.workflows.unfinished.values():
            for name, (_, run) in story.going.items():
                going.add(name)
                session = talks.sessions.get(name)
                if deaf:
                    talks.heard[name] = clock  # The monitor was deaf, and not the agent silent.
                silence = clock - talks.heard.setdefault(name, clock)
                silent = silence > self._stall_seconds and (not session or session.pulses)
                if (stall := projection.stall_of(run, now, silent)) != run.stalled:
                    run.stalled = stall
                    story.list_work()
                    self._cards[story.card.id] = story.card
                    self._sessions.add(name)
        for name, heard in list(talks.heard.items()):
            if name not in going and clock - heard > self._stall_seconds:
                del talks.heard[name]
                if talks.pulses.pop(name, None):
                    self._sessions.add(name)

    async def _announce(self) -> NoReturn:
        told: tuple[object, ...] = ()
        told_agents: list[shapes.AgentCard] = []
        while True:
            await self._changed.wait()
            self._changed.clear()
            change, known = shapes.Change(id=""), self.conversations.sessions
            if self._cards:
                change.workflows = list(self._cards.values())
                change.counts = self.workflows.board.counts
            change.sessions = [
                self.session(known[name]) for name in self._sessions if name in known
            ]
            self._cards, self._sessions = {}, set()
            if (agents := self.agents()) != told_agents:
                change.agents = told_agents = agents
            health = self.health()
            if (health.status, health.services) != told:
                change.health, told = health, (health.status, health.services)
            if change != shapes.Change(id=""):
                self.changes.append(change)
                await asyncio.sleep(_GATHER_SECONDS)

    def _on_check(self, stream: str, current: bool) -> None:
        if current != self._current[stream]:
            self._current[stream] = current
            self._changed.set()
        if all(self._current.values()):
            self._current_at = datetime.now(UTC)

    def _on_event(self, card: shapes.Card, fact: Fact) -> None:
        self.events_seen[fact.name] += 1
        self._cards[card.id] = card
        if isinstance(fact.data, RunStarted | RunFinished):
            self._sessions.add(session_of_run(card.id, fact.data.run))
        self._changed.set()

    def _on_session(self, session: Listed) -> None:
        self._sessions.add(session.id)
        self._changed.set()

    async def _on_pulse(self, message: Msg) -> None:
        with contextlib.suppress(ValidationError):
            self.conversations.on_pulse(Pulse.model_validate_json(message.data))
