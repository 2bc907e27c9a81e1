"""Binds what workers ask to the engine, and keeps the clocks of their leases."""

import asyncio
import contextlib
import functools
from typing import NoReturn

from nats.aio.msg import Msg

from clawline_orchestrator.engine import Engine
from clawline_orchestrator.pump import Pump
from clawline_orchestrator.store import CannotStoreError
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts.core import Blob, Failure
from clawline_shared.contracts.evidence import Harness
from clawline_shared.contracts.jobs import (
    Claim,
    Done,
    Grant,
    Job,
    Renewal,
    Settlement,
    Turn,
    TurnEnded,
)
from clawline_shared.contracts.upkeep import Scopes
from clawline_shared.errors import ClawlineError


class Leases:
    """Clocks are not stored: after an outage of its own, every lease starts afresh."""

    def __init__(self, bus: Bus, engine: Engine, pump: Pump) -> None:
        self._bus = bus
        self._engine = engine
        self._change = pump.change
        self._seconds = bus.settings.lease_seconds
        self._clocks: dict[str, asyncio.TimerHandle] = {}

    async def bind(self) -> None:
        self._restart_all()
        self._bus.on_reconnect.append(self._restart_all)
        for worker in set(subjects.WORKER_OF.values()):
            claim = functools.partial(self._claim, worker)
            await self._bus.answer(subjects.lease(worker, "claim"), Claim, claim)
            await self._bus.answer(subjects.lease(worker, "renew"), Renewal, self._renew)
            await self._bus.answer(subjects.lease(worker, "settle"), Settlement, self._settle)
            await self._bus.answer(subjects.lease(worker, "ended"), Scopes, self._ended)
        await self._bus.client.subscribe(subjects.dead_letter("*"), cb=self._on_dead_letter)

    async def watch_nodes(self) -> NoReturn:
        """A job that waits for one worker node has no lease yet, and the node may be gone."""
        silent: set[str] = set()
        while True:
            await asyncio.sleep(self._seconds / 2)
            waiting = self._engine.store.queued_subjects()
            answers = await asyncio.gather(*map(self._can_be_taken, waiting))
            before, silent = silent, {s for s, yes in zip(waiting, answers, strict=True) if not yes}
            for subject in silent & before:
                with contextlib.suppress(CannotStoreError):
                    for job in self._engine.store.queued_for(subject):
                        self._engine.strand(job)

    async def _can_be_taken(self, subject: str) -> bool:
        *_, kind, node = subject.split(".")
        # A run's folder and session are cleared away whenever its node comes back.
        if node in (self._bus.node, subjects.ANY_NODE) or kind == "close":
            return True
        asked = subjects.alive(subjects.WORKER_OF[kind], node)
        try:
            await self._bus.ask(asked, Done(), Done, timeout=self._seconds / 2)
        except ClawlineError:
            return not self._bus.client.is_connected
        return True

    async def _on_dead_letter(self, message: Msg) -> None:
        told = "No worker could take its job. Run one release on every node, and resume."
        job = (message.headers or {}).get("job", "")
        self._engine.strand(job, Failure(code="DEAD_LETTER", message=told))

    async def _ended(self, asked: Scopes) -> Scopes:
        return Scopes(runs=self._engine.ended(asked.runs))

    def close(self) -> None:
        for job in list(self._clocks):
            self._stop(job)

    async def _claim(self, worker: str, claim: Claim) -> Grant:
        return self._keep(claim.job, await self._change(lambda: self._engine.claim(worker, claim)))

    async def _renew(self, renewal: Renewal) -> Grant:
        return self._keep(renewal.job, await self._change(lambda: self._engine.renew(renewal)))

    async def _settle(self, settlement: Settlement) -> Done:
        if job := await self._change(lambda: self._engine.settle(settlement)):
            self._stop(job.id)
            ended = settlement.result
            # Every turn of a run has the same harness, so the first one stands for it.
            first = isinstance(job.work, Turn) and job.work.number == 1
            if first and isinstance(ended, TurnEnded) and ended.prompt_report:
                self._bus.in_background(self._ask_probe(job, ended.prompt_report))
        return Done()

    async def _ask_probe(self, job: Job, report: Blob) -> None:
        """A probe that is stopped, or cannot read the report, blocks nothing."""
        with contextlib.suppress(ClawlineError):
            harness = await self._bus.ask(subjects.HARNESS, report, Harness)
            self._engine.note_harness(job.scope.workflow, job.id, harness)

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
            try:
                self._engine.expire(job)
            except CannotStoreError:
                self._restart(job)
