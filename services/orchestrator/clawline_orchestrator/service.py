"""Starts the orchestrator's parts."""

import asyncio
import contextlib
from collections.abc import Callable

import nats.errors

from clawline_orchestrator.commands import Commands
from clawline_orchestrator.database import open_database
from clawline_orchestrator.engine import Engine
from clawline_orchestrator.leases import Leases
from clawline_orchestrator.pump import Pump
from clawline_orchestrator.relay import Relay
from clawline_orchestrator.store import Store
from clawline_orchestrator.upkeep import Upkeep
from clawline_shared.bus import streams, subjects
from clawline_shared.bus.connection import Bus, cancellable, connect
from clawline_shared.credentials import read_credential
from clawline_shared.logs import log
from clawline_shared.settings import Settings
from clawline_shared.upkeep import hourly


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    with (
        open_database(settings.layout.database) as connection,
        contextlib.closing(Engine(Store(connection, settings), settings)) as engine,
    ):
        async with connect(settings, subjects.User.ORCHESTRATOR) as bus:
            await _declare(bus)
            relay, pump = Relay(bus, engine.store), Pump(engine)

            def on_commit() -> None:
                relay.wake()
                pump.wake()

            engine.on_commit = on_commit
            with contextlib.closing(Leases(bus, engine, pump)) as leases:
                await leases.bind()
                upkeep = Upkeep(bus, connection, engine)
                capability = read_credential(settings.layout.capability)
                await Commands(bus, engine, upkeep, capability).bind()
                ready()
                async with asyncio.TaskGroup() as group:
                    group.create_task(relay.run())
                    group.create_task(leases.watch_nodes())
                    group.create_task(hourly(upkeep.tidy))
                    group.create_task(pump.run())


async def _declare(bus: Bus) -> None:
    """A cluster has no JetStream until it has chosen a leader."""
    while True:
        try:
            with cancellable():
                return await streams.declare(bus)
        except (nats.errors.Error, TimeoutError) as error:
            log().warning("bus.not_ready", cause=repr(error))
            await asyncio.sleep(1)
