"""Carries committed jobs and events from `control.db` to JetStream."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import NoReturn

import nats.errors

from clawline_orchestrator.store import Store
from clawline_shared.bus import streams, subjects
from clawline_shared.bus.connection import RETRY_SECONDS, Bus, cancellable
from clawline_shared.logs import log


class Relay:
    """After any doubt about NATS it starts over, so that a lost message is always sent again."""

    def __init__(self, bus: Bus, store: Store) -> None:
        self._bus = bus
        self._store = store
        self._jobs_waiting = asyncio.Event()
        self._events_waiting = asyncio.Event()
        self._reconnected = asyncio.Event()
        bus.on_reconnect.append(self._reconnected.set)

    def wake(self) -> None:
        self._jobs_waiting.set()
        self._events_waiting.set()

    async def run(self) -> NoReturn:
        while True:
            self._reconnected.clear()
            self._declared = {self._bus.node, subjects.ANY_NODE}
            try:
                with cancellable():
                    await streams.declare(self._bus)
                    published = await streams.last_event_position(self._bus)
                async with asyncio.TaskGroup() as group:
                    pumps = [
                        group.create_task(_pump(self._jobs_waiting, self._send_jobs, 0)),
                        group.create_task(
                            _pump(self._events_waiting, self._send_events, published)
                        ),
                    ]
                    await self._reconnected.wait()
                    for pump in pumps:
                        pump.cancel()
            except* (nats.errors.Error, TimeoutError) as errors:
                log().warning("relay.interrupted", error=repr(errors.exceptions[0]))
                await asyncio.sleep(RETRY_SECONDS)

    async def _send_jobs(self, position: int) -> int:
        jobs = self._store.queued_after(position)
        for node in {job.subject.rpartition(".")[2] for job in jobs} - self._declared:
            with cancellable():
                await streams.declare_queues(self._bus, node, subjects.NODE_KINDS)
            self._declared.add(node)
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                # A resend under the old id would be dropped. The claim is what stops duplicates.
                unique = f"{job.id}-{secrets.token_hex(4)}"
                body = job.body.encode()
                group.create_task(self._bus.store(job.subject, body, unique=unique, job=job.id))
        return jobs[-1].position if jobs else position

    async def _send_events(self, position: int) -> int:
        # In a cluster each replica checks `after` for itself, and a restarted one may differ.
        at_once, before = 1 if self._bus.settings.nats_routes else 200, None
        async with asyncio.TaskGroup() as group:
            for event in self._store.events_after(position, at_once):
                subject = subjects.event(event.workflow, event.name)
                event_id, position = f"{event.workflow}-{event.sequence}", event.position
                group.create_task(
                    streams.publish_event(
                        self._bus, position, subject, event_id, event.body, after=before
                    )
                )
                before = event_id
        return position


async def _pump(
    waiting: asyncio.Event, send: Callable[[int], Awaitable[int]], position: int
) -> NoReturn:
    while True:
        waiting.clear()
        reached = await send(position)
        if reached == position:
            await waiting.wait()
        position = reached
