"""Binds ingest's subject to its handler."""

import asyncio
from collections.abc import Callable

from clawline_ingest.publishing import ingest
from clawline_shared.bus.subjects import User
from clawline_shared.bus.worker import Lease, Worker, worker_service
from clawline_shared.contracts.jobs import Ingest, Ingested
from clawline_shared.settings import Settings


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    async def handle(lease: Lease, work: Ingest) -> Ingested:
        return await asyncio.to_thread(ingest, settings.layout, lease.job.scope, work)

    async with worker_service(settings, User.INGEST) as bus:
        ready()
        await Worker(bus, "ingest", handle, slots=4).run()
