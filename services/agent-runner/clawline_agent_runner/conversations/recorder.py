"""Follows the Gateway on a connection of its own, so that no turn waits for it or fails by it."""

import asyncio
import contextlib
import hashlib
import sqlite3
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NoReturn

import nats.errors

from clawline_agent_runner.conversations import allow_list, history
from clawline_agent_runner.conversations.archive import Archive
from clawline_agent_runner.conversations.publisher import Publisher
from clawline_agent_runner.openclaw.config import dedicated_gateway_problem, gateway_address
from clawline_agent_runner.openclaw.gateway import Frame, Gateway, GatewayDownError
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts.conversations import Pulse, SessionOpened, session_of_run
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.jobs import Job, Turn
from clawline_shared.errors import ClawlineError
from clawline_shared.logs import log
from clawline_shared.public_text import Masker
from clawline_shared.settings import Settings
from clawline_shared.text import one_line

_MANAGER_SESSION = f"agent:{Agent.MANAGER}:"
# The Gateway's events of this long are taken together, to ask it for less.
_GATHER_SECONDS = 0.2
_CHECK_SECONDS = 3
_CLOCK_MARGIN_SECONDS = 60


class Recorder:
    def __init__(self, settings: Settings, bus: Bus) -> None:
        self._settings = settings
        self._bus = bus
        self._mask = Masker(settings)
        self._archive = Archive(settings.layout.conversations)
        self._publisher = Publisher(bus, self._archive)
        self._by_gateway = settings.agent_runtime == "openclaw"
        self._news = asyncio.Event()
        # By the Gateway's session keys.
        self._grown: set[str] = set()
        self._alive: dict[str, bool] = {}
        self._writing: dict[str, str] = {}

    def close(self) -> None:
        self._archive.close()

    def forget_old_runs(self) -> int:
        kept = timedelta(days=self._settings.keep_days)
        return self._archive.forget_runs_before(datetime.now(UTC) - kept)

    def note_turn(self, job: Job, turn: Turn, agent: Agent) -> None:
        """Open the run's session with a summary of its task."""
        if turn.repair and self._by_gateway:
            return  # The Gateway's history has its place among the replies.
        now, sections = datetime.now(UTC), turn.assignment.sections
        request = next((each.text for each in sections if each.filename == "request.md"), None)
        opened = SessionOpened(
            id=session_of_run(job.scope.workflow, job.scope.run),
            agent=agent,
            title=one_line(self._mask(turn.title)),
            time=now,
            workflow=job.scope.workflow,
            phase=turn.phase,
            pulses=self._by_gateway,
        )
        said = allow_list.REPAIR
        if not turn.repair:
            said = allow_list.task_summary(turn.phase, turn.title, request or "", self._mask)
        try:
            self._archive.open(turn.session, opened)
            self._archive.add(turn.session, job.id, said, now)
        except sqlite3.Error:
            log().exception("conversation.not_kept")
        self._publisher.wake()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._publish())
            settings = self._settings
            if self._by_gateway and (
                settings.gateway_url or not dedicated_gateway_problem(settings)
            ):
                group.create_task(self._watch(Gateway(*gateway_address(settings))))

    async def _publish(self) -> NoReturn:
        while True:
            try:
                await self._publisher.run()
            except sqlite3.Error:
                log().exception("conversation.not_published")
            await asyncio.sleep(_CHECK_SECONDS)

    async def _watch(self, gateway: Gateway) -> NoReturn:
        try:
            with gateway.listening(self._on_event):
                while True:
                    try:
                        await self._follow(gateway)
                    except GatewayDownError:
                        await asyncio.sleep(1)
                    except Exception:
                        log().exception("conversation.not_followed")
                        await asyncio.sleep(10 * _CHECK_SECONDS)
        finally:
            await gateway.close()

    async def _follow(self, gateway: Gateway) -> NoReturn:
        """Catch up, then keep up for as long as the connection lasts."""
        await gateway.connect()
        await gateway.call("sessions.subscribe")
        # A session's time of update is not moved by each message of a long run.
        since = self._archive.complete_until - self._settings.run_seconds - _CLOCK_MARGIN_SECONDS
        for agent in Agent:
            # A Gateway of the user's own may lack an agent, and then refuses to list it.
            with _refusal_logged():
                async for key in history.sessions_since(gateway, agent, since):
                    self._grown.add(key)
        while True:
            self._news.clear()
            if self._grown:
                began = time.time()
                for key in list(self._grown):
                    self._grown.discard(key)
                    with _refusal_logged():
                        await self._record(gateway, key)
                self._archive.complete_until = began
            await self._send_pulses()
            try:
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._news.wait()
                await asyncio.sleep(_GATHER_SECONDS)
            except TimeoutError:
                # Subscribing again changes nothing, and fails if the connection has ended.
                await gateway.call("sessions.subscribe")

    def _on_event(self, frame: Frame) -> None:
        """Only a reply's text so far is taken from an event. The rest say where to look."""
        payload, event = frame.get("payload"), frame.get("event")
        if not isinstance(payload, dict) or not isinstance(key := payload.get("sessionKey"), str):
            return
        if event == "session.message":
            self._grown.add(key)
            self._writing.pop(key, None)
        elif event == "chat" and payload.get("state") in ("final", "aborted", "error"):
            self._grown.add(key)
            self._writing.pop(key, None)
            self._alive[key] = False
        elif event == "chat" and payload.get("state") == "delta":
            self._writing[key] = allow_list.text_of(payload.get("message") or {})
            self._alive[key] = True
        elif event == "agent":
            ended = (payload.get("data") or {}).get("phase") in ("end", "error")
            self._alive[key] = not (ended and payload.get("stream") == "lifecycle")
        else:
            return
        self._news.set()

    async def _record(self, gateway: Gateway, key: str) -> None:
        session, with_person = self._archive.session(key), key.startswith(_MANAGER_SESSION)
        if not session and not with_person:
            return  # Another program's session, on a shared Gateway.
        rows = await history.rows_after(gateway, key, session.last_row if session else None)
        for row in rows:
            if said := allow_list.allowed(row, self._mask, with_person=with_person):
                moment = datetime.fromtimestamp(
                    row.get("timestamp", time.time() * 1000) / 1000, UTC
                )
                if not self._archive.session(key):
                    self._archive.open(key, self._chat(key, said, moment))
                self._archive.add(key, history.origin_of(row), said, moment)
                self._publisher.wake()
                await asyncio.sleep(0)
        if rows:
            self._archive.read_up_to(key, history.row_id(rows[-1]))

    def _chat(self, key: str, first: allow_list.Said, moment: datetime) -> SessionOpened:
        digest = hashlib.sha256(f"{self._settings.layout.root}/{self._bus.node}/{key}".encode())
        return SessionOpened(
            id=f"chat-{digest.hexdigest()[:12]}",
            agent=Agent.MANAGER,
            title=one_line(first.text[:1000], 120) if first.kind == "words" else "",
            time=moment,
        )

    async def _send_pulses(self) -> None:
        alive, self._alive = self._alive, {}
        for key, working in alive.items():
            if (session := self._archive.session(key)) and self._bus.client.is_connected:
                draft = allow_list.draft_of(self._writing.get(key, ""), self._mask)
                pulse = Pulse(session=session.id, working=working, draft=draft)
                with contextlib.suppress(nats.errors.Error):
                    await self._bus.client.publish(
                        subjects.PULSES, pulse.model_dump_json().encode()
                    )


@contextlib.contextmanager
def _refusal_logged() -> Iterator[None]:
    try:
        yield
    except GatewayDownError:
        raise
    except ClawlineError as error:
        log().warning("conversation.refused", cause=error.message)
