"""Binds the orchestrator's subjects to the engine, and keeps the clocks of leases."""

import asyncio
import contextlib
import functools
import hmac
from collections.abc import Callable, Mapping
from typing import NoReturn

from clawline_orchestrator import audit, views
from clawline_orchestrator.database import open_database
from clawline_orchestrator.engine import Engine
from clawline_orchestrator.relay import Relay
from clawline_orchestrator.store import Store
from clawline_shared.bus import streams, subjects
from clawline_shared.bus.connection import Bus, connect
from clawline_shared.contracts.commands import (
    About,
    Audited,
    Decide,
    Page,
    Snapshot,
    Status,
    Statuses,
    Submit,
    Turned,
)
from clawline_shared.contracts.jobs import (
    Claim,
    CommitCheck,
    CommitFaults,
    Done,
    Grant,
    Renewal,
    Settlement,
)
from clawline_shared.contracts.report import Report
from clawline_shared.credentials import read_credential
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    with (
        open_database(settings.layout.database) as connection,
        contextlib.closing(Engine(Store(connection, settings), settings)) as engine,
    ):
        async with connect(settings, subjects.User.ORCHESTRATOR) as bus:
            await streams.declare(bus)
            relay, turn_due = Relay(bus, engine.store), asyncio.Event()

            def on_commit() -> None:
                relay.wake()
                turn_due.set()

            engine.on_commit = on_commit
            with contextlib.closing(Leases(bus, engine, settings.lease_seconds)) as leases:
                await leases.bind()
                await Commands(bus, engine, read_credential(settings.layout.capability)).bind()
                ready()
                async with asyncio.TaskGroup() as group:
                    group.create_task(relay.run())
                    group.create_task(_take_turns(engine, turn_due))


async def _take_turns(engine: Engine, due: asyncio.Event) -> NoReturn:
    while True:
        due.clear()
        if engine.due:
            engine.turn(next(iter(engine.due)))
            await asyncio.sleep(0)
        else:
            await due.wait()


class Leases:
    """Clocks are not stored: after an outage of its own, every lease starts afresh."""

    def __init__(self, bus: Bus, engine: Engine, seconds: float) -> None:
        self._bus = bus
        self._engine = engine
        self._seconds = seconds
        self._clocks: dict[str, asyncio.TimerHandle] = {}

    async def bind(self) -> None:
        self._restart_all()
        self._bus.on_reconnect.append(self._restart_all)
        for worker in set(subjects.WORKER_OF.values()):
            claim = functools.partial(self._claim, worker)
            await self._bus.answer(subjects.lease(worker, "claim"), Claim, claim)
            await self._bus.answer(subjects.lease(worker, "renew"), Renewal, self._renew)
            await self._bus.answer(subjects.lease(worker, "settle"), Settlement, self._settle)

    def close(self) -> None:
        for job in list(self._clocks):
            self._stop(job)

    async def _claim(self, worker: str, claim: Claim) -> Grant:
        return self._keep(claim.job, self._engine.claim(worker, claim))

    async def _renew(self, renewal: Renewal) -> Grant:
        return self._keep(renewal.job, self._engine.renew(renewal))

    async def _settle(self, settlement: Settlement) -> Done:
        if self._engine.settle(settlement):
            self._stop(settlement.job)
        return Done()

    def _keep(self, job: str, grant: Grant) -> Grant:
        if grant.verdict != "revoked":
            self._restart(job)
        return grant

    def _restart_all(self) -> None:
        for job in self._engine.store.claimed():
            self._restart(job)

    def _restart(self, job: str) -> None:
        self._stop(job)
        self._clocks[job] = asyncio.get_running_loop().call_later(self._seconds, self._expire, job)

    def _stop(self, job: str) -> None:
        if clock := self._clocks.pop(job, None):
            clock.cancel()

    def _expire(self, job: str) -> None:
        self._stop(job)
        if self._bus.client.is_connected:
            self._engine.expire(job)


class Commands:
    def __init__(self, bus: Bus, engine: Engine, capability: str) -> None:
        self._bus = bus
        self._engine = engine
        self._store = engine.store
        self._capability = capability

    async def bind(self) -> None:
        answer, name = functools.partial(self._bus.answer, admit=self._admit), subjects.command
        await answer(name("submit"), Submit, self._submit)
        await answer(name("decide"), Decide, self._decide)
        await answer(name("turn"), About, self._turn)
        await answer(name("audit"), About, self._audit)
        await answer(name("status"), About, self._status)
        await answer(name("list"), Page, self._list)
        await answer(name("snapshot"), About, self._snapshot)
        await answer(name("report"), About, self._report)

    def _admit(self, headers: Mapping[str, str]) -> None:
        given = headers.get(subjects.CAPABILITY_HEADER, "")
        if not hmac.compare_digest(given.encode(), self._capability.encode()):
            raise ClawlineError(
                "BAD_CAPABILITY", "The capability is not this orchestrator's. Check CLAWLINE_HOME."
            )

    async def _submit(self, command: Submit) -> Status:
        return views.status(self._store.load(self._engine.submit(command)))

    async def _decide(self, command: Decide) -> Status:
        return views.status(self._store.load(self._engine.decide(command)))

    async def _turn(self, about: About) -> Turned:
        outcome = self._engine.turn(self._store.find(about.workflow))
        return Turned(turn=outcome, status=await self._status(about))

    async def _status(self, about: About) -> Status:
        return views.status(self._store.load(self._store.find(about.workflow)))

    async def _list(self, page: Page) -> Statuses:
        ids = self._store.newest(page.before, page.limit)
        return Statuses(workflows=[views.status(self._store.load(each)) for each in ids])

    async def _snapshot(self, about: About) -> Snapshot:
        return views.snapshot(self._store.load(self._store.find(about.workflow)))

    async def _report(self, about: About) -> Report:
        return views.report(self._store.load(self._store.find(about.workflow)))

    async def _audit(self, about: About) -> Audited:
        state = self._store.load(self._store.find(about.workflow))
        workflow = state.workflow
        faults = list(audit.record_faults(state, self._store.events_of(workflow.id)))
        faults += await asyncio.to_thread(list, audit.file_faults(state, self._engine.blobs))
        if commits := audit.history(state):
            check = CommitCheck(repository=workflow.repository, commits=commits)
            subject = subjects.commit_check(workflow.home_node)
            faults += (await self._bus.ask(subject, check, CommitFaults, timeout=60)).faults
        if faults:
            self._engine.quarantine(workflow.id, faults)
        return Audited(workflow_id=workflow.id, faults=faults)
