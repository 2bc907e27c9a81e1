"""Doing jobs: pull, claim, acknowledge, keep the lease, report. Written once for all workers.

JetStream only carries a job to a worker. From the claim on, the orchestrator's lease answers
for it: a duplicate is refused there, and the job of a vanished worker is retried from there.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, NoReturn

import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.errors import FetchTimeoutError
from pydantic import ValidationError
from structlog.contextvars import bind_contextvars

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import RETRY_SECONDS, Bus, cancellable, connect
from clawline_shared.bus.held import Held, HeldJobs
from clawline_shared.bus.streams import ACK_WAIT_SECONDS
from clawline_shared.contracts.core import Failure, Usage
from clawline_shared.contracts.jobs import Claim, Done, Grant, Job, Renewal, Result, Settlement
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.exclusive import only_one
from clawline_shared.logs import log
from clawline_shared.settings import Settings
from clawline_shared.text import abridge

_FIRST_PULL_SECONDS = 1
_PULL_SECONDS = 30
_MAX_DELIVERIES = 5
# Docker kills a container ten seconds after it asks it to stop.
_DRAIN_SECONDS = 4
_REVOKED = Failure(code="REVOKED", message="The lease was withdrawn.")


@dataclass
class Lease:
    """A handler's view of its job while it holds it."""

    job: Job
    deadline: float
    usage: Usage = field(default_factory=Usage)
    wrap_up: asyncio.Event = field(default_factory=asyncio.Event)
    spent_more: asyncio.Event = field(default_factory=asyncio.Event)
    # An earlier process began the job, and may have got anywhere with it.
    adopted: bool = False
    # The service is stopping, and will adopt the job if it is back before the lease runs out.
    leaving: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def spend(self, usage: Usage) -> None:
        """Report the tokens so far, at once, so that they count even if this process dies."""
        self.usage = usage
        self.spent_more.set()


# The second argument is the job's `work`, which has the type that goes with the kind.
Handler = Callable[[Lease, Any], Coroutine[Any, Any, Result]]


class Worker:
    def __init__(self, bus: Bus, kind: str, handler: Handler, *, slots: int) -> None:
        self._bus = bus
        self._kind = kind
        self._handler = handler
        self._slots = asyncio.Semaphore(slots)
        self._held = HeldJobs(bus.settings.layout.held_jobs(kind))
        self._going: set[asyncio.Task[None]] = set()
        self._leaving = asyncio.Event()
        if bus.settings.is_worker_node:
            from clawline_shared.transfer import far_from_home

            self._handler = far_from_home(bus, handler)

    async def run(self) -> None:
        """Cancelled, it takes no more jobs, and gives those that it has a moment to end."""
        await self._bus.announce()
        try:
            async with asyncio.TaskGroup() as group:
                for held in self._held.left_over():
                    group.create_task(self._start_in_slot(self._do, held))
                for node in (self._bus.node, subjects.ANY_NODE):
                    group.create_task(self._pull(subjects.work_consumer(self._kind, node)))
        finally:
            try:
                if self._going:
                    await asyncio.wait(self._going, timeout=_DRAIN_SECONDS)
            finally:
                self._leaving.set()
                for task in self._going:
                    task.cancel()
                await asyncio.gather(*self._going, return_exceptions=True)

    async def _pull(self, consumer: str) -> NoReturn:
        feed = await self._bus.streams.pull_subscribe_bind(consumer, subjects.WORK_STREAM)
        # A pull on a consumer that is not there yet gets no answer, so pulls start short.
        seconds = _FIRST_PULL_SECONDS
        while True:
            async with self._slots:
                pass  # While every slot is busy, leave the queue to other workers.
            try:
                message = await self._fetch(feed, seconds)
            except FetchTimeoutError:
                seconds = _PULL_SECONDS
                continue
            except (nats.errors.Error, TimeoutError):
                seconds = _FIRST_PULL_SECONDS
                await asyncio.sleep(RETRY_SECONDS)
                continue
            async with _in_progress(message):
                await self._start_in_slot(self._take, message)

    async def _fetch(self, feed: JetStreamContext.PullSubscription, seconds: float) -> Msg:
        """A server that has restarted has forgotten the pull, so a reconnection ends it."""
        async with asyncio.timeout(None) as limit:

            def give_up() -> None:
                if not limit.expired():
                    limit.reschedule(0)

            self._bus.on_reconnect.append(give_up)
            try:
                with cancellable():
                    (message,) = await feed.fetch(timeout=seconds, heartbeat=seconds / 3)
            finally:
                self._bus.on_reconnect.remove(give_up)
        return message

    async def _start_in_slot(self, do: Callable[[Any], Awaitable[None]], what: Msg | Held) -> None:
        async def guarded() -> None:
            try:
                await do(what)
            except Exception:
                log().exception("job.abandoned", kind=self._kind)

        await self._slots.acquire()
        task = asyncio.create_task(guarded())
        self._going.add(task)
        task.add_done_callback(self._going.discard)
        task.add_done_callback(lambda _: self._slots.release())

    async def _take(self, message: Msg) -> None:
        try:
            held = Held(job=Job.model_validate_json(message.data), holder=secrets.token_hex(8))
        except ValidationError as error:
            return await self._bury(message, explain(error))
        try:
            async with _in_progress(message):
                grant = await self._claim(held)
        except ClawlineError as error:
            self._held.drop(held)
            if message.metadata.num_delivered < _MAX_DELIVERIES:
                return await message.nak(delay=ACK_WAIT_SECONDS)
            return await self._bury(message, error.message)
        await message.ack()
        return await self._do(held, grant)

    async def _claim(self, held: Held) -> Grant:
        bind_contextvars(job=held.job.id, **held.job.scope.model_dump())
        self._held.note(held)
        claim = Claim(job=held.job.id, holder=held.holder, node=self._bus.node)
        return await self._bus.insist(self._subject("claim"), claim, Grant)

    async def _do(self, held: Held, grant: Grant | None = None) -> None:
        """With no grant, the job is adopted: it is claimed again, as the same holder."""
        grant = grant or await self._claim(held)
        settlement = held.settlement
        if not settlement and grant.verdict != "revoked":
            settlement = await self._hold(held, grant)
            self._held.note(held.but(settlement=settlement))
        elif not settlement and held.adoptions:
            settlement = Settlement(job=held.job.id, holder=held.holder, failure=_REVOKED)
        if settlement:
            await self._settle(settlement)
        self._held.drop(held)

    async def _hold(self, held: Held, grant: Grant) -> Settlement:
        deadline = time.monotonic() + grant.seconds_left
        lease = Lease(held.job, deadline, adopted=bool(held.adoptions), leaving=self._leaving)
        if grant.verdict == "wrap_up":
            lease.wrap_up.set()
        log().info("job.adopted" if lease.adopted else "job.started", kind=self._kind)
        working = asyncio.create_task(self._work(lease))
        renewing = asyncio.create_task(self._renew(lease, held.holder, grant.renew_seconds))
        either: list[asyncio.Task[object]] = [working, renewing]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            renewing.cancel()
            await asyncio.wait(either)
        outcome = _REVOKED if working.cancelled() else working.result()
        settlement = Settlement(job=held.job.id, holder=held.holder, usage=lease.usage)
        if isinstance(outcome, Failure):
            log().warning("job.failed", kind=self._kind, code=outcome.code)
            return settlement.but(failure=outcome)
        log().info("job.finished", kind=self._kind)
        return settlement.but(result=outcome)

    async def _work(self, lease: Lease) -> Result | Failure:
        if self._kind != "close" and (full := self._disk_full()):
            return full
        try:
            result = await self._handler(lease, lease.job.work)
        except ClawlineError as error:
            return self._disk_full() or Failure(
                code=error.code, message=abridge(error.message, 4000)
            )
        except Exception as error:
            log().exception("job.crashed", kind=self._kind)
            return self._disk_full() or Failure(code="INTERNAL", message=abridge(repr(error), 4000))
        # Tests that ran on a full disk say nothing about the code.
        return (self._kind == "test" and self._disk_full()) or result

    def _disk_full(self) -> Failure | None:
        settings = self._bus.settings
        free = settings.layout.free_mb()
        if free >= settings.least_free_mb:
            return None
        return Failure(
            code="DISK_FULL",
            message=f"The disk of node {settings.node} has {free:,} MB free, under "
            "CLAWLINE_LEAST_FREE_MB. Make room, as with `clawline gc`, and resume.",
        )

    async def _settle(self, settlement: Settlement) -> None:
        """Keep the result until the orchestrator confirms it."""
        try:
            await self._bus.insist(self._subject("settle"), settlement, Done)
        except (ClawlineError, nats.errors.MaxPayloadError) as error:
            log().error("job.unsettled", error=str(error))
            if settlement.result:
                refusal = Failure(code="RESULT_REFUSED", message=str(error))
                await self._settle(settlement.but(result=None, failure=refusal))

    async def _renew(self, lease: Lease, holder: str, period: float) -> None:
        """Return when the lease is withdrawn. An orchestrator that is away withdraws nothing."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(period):
                    await lease.spent_more.wait()
            lease.spent_more.clear()
            renewal = Renewal(job=lease.job.id, holder=holder, usage=lease.usage)
            with contextlib.suppress(ClawlineError):
                grant = await self._bus.ask(self._subject("renew"), renewal, Grant, timeout=2)
                if grant.verdict == "revoked":
                    return
                if grant.verdict == "wrap_up":
                    lease.wrap_up.set()

    async def _bury(self, message: Msg, cause: str) -> None:
        log().error("job.dead_letter", subject=message.subject, cause=cause)
        with contextlib.suppress(nats.errors.Error, TimeoutError):  # Unburied, it comes again.
            await self._bus.store(
                subjects.dead_letter(self._bus.user),
                message.data,
                unique=f"{message.metadata.timestamp}-{message.metadata.sequence.stream}",
                origin=message.subject,
                job=(message.headers or {}).get("job", ""),
            )
            await message.term()

    def _subject(self, verb: str) -> str:
        return subjects.lease(self._bus.user, verb)


@contextlib.asynccontextmanager
async def worker_service(settings: Settings, user: subjects.User) -> AsyncIterator[Bus]:
    """The bus, for the one process of this service on this node: a second would adopt its jobs."""

    async def alive(asked: Done) -> Done:
        return asked

    with only_one(settings.layout.held_jobs(f"{user}.lock"), user):
        async with connect(settings, user) as bus:
            await bus.answer(subjects.alive(user, bus.node), Done, alive)
            yield bus


@contextlib.asynccontextmanager
async def _in_progress(message: Msg) -> AsyncIterator[None]:
    """Stop JetStream from giving the message to someone else in the meantime."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(ACK_WAIT_SECONDS / 3)
            await message.in_progress()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
