"""Doing jobs: pull, claim, acknowledge, keep the lease, report. Written once for all workers.

JetStream only carries a job to a worker. From the claim on, the orchestrator's lease answers
for it: a duplicate is refused there, and the job of a vanished worker is retried from there.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, NoReturn

import nats.errors
from nats.aio.msg import Msg
from nats.js.errors import FetchTimeoutError
from pydantic import ValidationError
from structlog.contextvars import bind_contextvars

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import RETRY_SECONDS, Bus, cancellable
from clawline_shared.bus.streams import ACK_WAIT_SECONDS
from clawline_shared.contracts.core import Failure, Usage
from clawline_shared.contracts.jobs import Claim, Done, Grant, Job, Renewal, Result, Settlement
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.logs import log
from clawline_shared.text import abridge

_FIRST_PULL_SECONDS = 1
_PULL_SECONDS = 30
_MAX_DELIVERIES = 5


@dataclass
class Lease:
    """A handler's view of its job while it holds it."""

    job: Job
    deadline: float
    usage: Usage = field(default_factory=Usage)
    wrap_up: asyncio.Event = field(default_factory=asyncio.Event)
    spent_more: asyncio.Event = field(default_factory=asyncio.Event)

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

    async def run(self) -> None:
        await self._bus.announce()
        async with asyncio.TaskGroup() as group:
            for node in (self._bus.node, subjects.ANY_NODE):
                group.create_task(self._pull(subjects.work_consumer(self._kind, node), group))

    async def _pull(self, consumer: str, group: asyncio.TaskGroup) -> NoReturn:
        feed = await self._bus.streams.pull_subscribe_bind(consumer, subjects.WORK_STREAM)
        # A pull on a consumer that is not there yet gets no answer, so pulls start short.
        seconds = _FIRST_PULL_SECONDS
        while True:
            async with self._slots:
                pass  # While every slot is busy, leave the queue to other workers.
            try:
                with cancellable():
                    (message,) = await feed.fetch(timeout=seconds, heartbeat=seconds / 3)
            except FetchTimeoutError:
                seconds = _PULL_SECONDS
                continue
            except (nats.errors.Error, TimeoutError):
                seconds = _FIRST_PULL_SECONDS
                await asyncio.sleep(RETRY_SECONDS)
                continue
            async with _in_progress(message):
                await self._slots.acquire()
            task = group.create_task(self._take(message))
            task.add_done_callback(lambda _: self._slots.release())

    async def _take(self, message: Msg) -> None:
        try:
            job = Job.model_validate_json(message.data)
            bind_contextvars(job=job.id, **job.scope.model_dump())
            claim = Claim(job=job.id, holder=secrets.token_hex(8), node=self._bus.node)
            async with _in_progress(message):
                grant = await self._bus.insist(self._subject("claim"), claim, Grant)
        except ValidationError as error:
            return await self._bury(message, explain(error))
        except ClawlineError as error:
            if message.metadata.num_delivered < _MAX_DELIVERIES:
                return await message.nak(delay=ACK_WAIT_SECONDS)
            return await self._bury(message, error.message)
        await message.ack()
        if grant.verdict != "revoked":
            await self._hold(job, claim.holder, grant)
        return None

    async def _hold(self, job: Job, holder: str, grant: Grant) -> None:
        lease = Lease(job, time.monotonic() + grant.seconds_left)
        if grant.verdict == "wrap_up":
            lease.wrap_up.set()
        log().info("job.started", kind=self._kind)
        working = asyncio.create_task(self._work(lease, holder))
        renewing = asyncio.create_task(self._renew(lease, holder, grant.renew_seconds))
        try:
            await asyncio.wait([working, renewing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            renewing.cancel()
            await asyncio.wait([working, renewing])
        if working.cancelled():
            log().info("job.revoked", kind=self._kind)
            revoked = Failure(code="REVOKED", message="The lease was withdrawn.")
            await self._settle(lease, holder, failure=revoked)

    async def _work(self, lease: Lease, holder: str) -> None:
        try:
            result = await self._handler(lease, lease.job.work)
        except ClawlineError as error:
            failure = Failure(code=error.code, message=abridge(error.message, 4000))
        except Exception as error:
            log().exception("job.crashed", kind=self._kind)
            failure = Failure(code="INTERNAL", message=abridge(repr(error), 4000))
        else:
            log().info("job.finished", kind=self._kind)
            return await self._settle(lease, holder, result=result)
        log().warning("job.failed", kind=self._kind, code=failure.code)
        return await self._settle(lease, holder, failure=failure)

    async def _settle(
        self,
        lease: Lease,
        holder: str,
        *,
        result: Result | None = None,
        failure: Failure | None = None,
    ) -> None:
        """Keep the result until the orchestrator confirms it."""
        settlement = Settlement(
            job=lease.job.id, holder=holder, usage=lease.usage, result=result, failure=failure
        )
        try:
            await self._bus.insist(self._subject("settle"), settlement, Done)
        except (ClawlineError, nats.errors.MaxPayloadError) as error:
            log().error("job.unsettled", error=str(error))
            if result:
                refusal = Failure(code="RESULT_REFUSED", message=str(error))
                await self._settle(lease, holder, failure=refusal)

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
            )
            await message.term()

    def _subject(self, verb: str) -> str:
        return subjects.lease(self._bus.user, verb)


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
