"""The one view that every viewer sees: kept up to date, and honest about when it is not."""

import asyncio
import contextlib
import gc
import time
from collections import Counter
from datetime import UTC, datetime
from typing import Literal, NoReturn

import nats.errors
from nats.aio.msg import Msg
from pydantic import ValidationError

from clawline_monitor import projection, shapes
from clawline_monitor.changes import ChangeLog
from clawline_monitor.conversations import Conversations, Listed
from clawline_monitor.projection import Fact
from clawline_monitor.workflows import Workflows
from clawline_shared import VERSION
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus, cancellable
from clawline_shared.bus.replay import CHECK_SECONDS, Replay
from clawline_shared.contracts.conversations import Pulse, session_of_run
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.events import RunFinished, RunStarted
from clawline_shared.errors import ClawlineError
from clawline_shared.logs import log

# Changes that come closer together than this reach the viewers as one.
_GATHER_SECONDS = 0.04
_PING_SECONDS = 3


class View:
    def __init__(self, bus: Bus, stall_seconds: float) -> None:
        self.changes = ChangeLog()
        self.whole = False
        self.events_seen: Counter[str] = Counter()
        self._bus = bus
        self._stall_seconds = stall_seconds
        self._services: dict[str, Literal["up", "down", "unknown"]] = dict.fromkeys(
            subjects.WATCHED, "unknown"
        )
        self._current = {subjects.EVENT_STREAM: False, subjects.CONVERSATION_STREAM: False}
        self._current_at: datetime | None = None
        self._changed = asyncio.Event()
        self._cards: dict[str, shapes.Card] = {}
        self._sessions: set[str] = set()
        self._start_over()

    async def run(self) -> None:
        await self._bus.client.subscribe(subjects.PULSES, cb=self._on_pulse)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._read())
            group.create_task(self._watch_services())
            group.create_task(self._watch_runs())
            group.create_task(self._announce())

    def health(self) -> shapes.Health:
        services, status = self._services, "ok"
        if not self._bus.client.is_connected or (self.whole and not all(self._current.values())):
            services, status = dict.fromkeys(services, "unknown"), "stale"
        elif not self.whole or "unknown" in services.values():
            status = "catching_up"
        elif "down" in services.values():
            status = "degraded"
        last_event_at = self.workflows.last_event_at
        return shapes.Health(status, dict(services), self._current_at, last_event_at, VERSION)  # type: ignore[arg-type]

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
        self.whole = False
        self.workflows = Workflows(Replay(self._bus, subjects.EVENT_STREAM), self._on_event)
        stream = Replay(self._bus, subjects.CONVERSATION_STREAM)
        self.conversations = Conversations(stream, self._on_session)

    async def _read(self) -> NoReturn:
        while True:
            try:
                # Side by side, so that NATS looks up one's answers while the other's are parsed.
                async with asyncio.TaskGroup() as group:
                    events = group.create_task(self.workflows.catch_up())
                    records = group.create_task(self.conversations.catch_up())
                last_event, last_record = events.result(), records.result()
                gc.freeze()  # Or every full collection walks the history while viewers wait.
                self.whole = True
                for stream in self._current:
                    self._on_check(stream, True)
                self.changes.append(self.reset())
                async with asyncio.TaskGroup() as group:
                    group.create_task(
                        self.workflows.follow(
                            last_event, lambda ok: self._on_check(subjects.EVENT_STREAM, ok)
                        )
                    )
                    group.create_task(
                        self.conversations.follow(
                            last_record, lambda ok: self._on_check(subjects.CONVERSATION_STREAM, ok)
                        )
                    )
            except* ClawlineError as errors:
                log().warning("monitor.starting_over", cause=str(errors.exceptions[0]))
            self._start_over()
            self._changed.set()
            await asyncio.sleep(1)

    async def _watch_services(self) -> NoReturn:
        while True:
            await asyncio.gather(*map(self._ping, self._services))
            self._changed.set()
            well = all(state == "up" for state in self._services.values())
            await asyncio.sleep(CHECK_SECONDS if well else 0.5)

    async def _watch_runs(self) -> NoReturn:
        while True:
            self._find_stalls()
            self._changed.set()
            await asyncio.sleep(min(CHECK_SECONDS, self._stall_seconds / 2))

    async def _ping(self, service: str) -> None:
        if not self._bus.client.is_connected:
            self._services[service] = "unknown"
            return
        try:
            with cancellable():
                await self._bus.client.request(subjects.ping(service), b"", _PING_SECONDS)
            self._services[service] = "up"
        except (nats.errors.Error, TimeoutError):
            self._services[service] = "down"

    def _find_stalls(self) -> None:
        now, clock, talks = datetime.now(UTC), time.monotonic(), self.conversations
        going = set()
        for story in self.workflows.unfinished.values():
            for name, (_, run) in story.going.items():
                going.add(name)
                session = talks.sessions.get(name)
                if self.health().status == "stale":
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
