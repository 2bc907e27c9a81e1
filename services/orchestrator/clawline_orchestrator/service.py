"""Starts the orchestrator's parts, and takes the turns that are due."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NoReturn

import nats.errors

from clawline_orchestrator.commands import Commands
from clawline_orchestrator.database import open_database
from clawline_orchestrator.engine import Engine
from clawline_orchestrator.leases import Leases
from clawline_orchestrator.relay import Relay
from clawline_orchestrator.store import CannotStoreError, Store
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
            relay, turn_due = Relay(bus, engine.store), asyncio.Event()

            def on_commit() -> None:
                relay.wake()
                turn_due.set()

            engine.on_commit = on_commit
            with contextlib.closing(Leases(bus, engine, settings.lease_seconds)) as leases:
                await leases.bind()
                upkeep = Upkeep(bus, connection, engine)
                capability = read_credential(settings.layout.capability)
                await Commands(bus, engine, upkeep, capability).bind()
                ready()
                async with asyncio.TaskGroup() as group:
                    group.create_task(relay.run())
                    group.create_task(leases.watch_nodes())
                    group.create_task(hourly(upkeep.tidy))
                    group.create_task(_take_turns(engine, turn_due))


async def _declare(bus: Bus) -> None:
    """A cluster has no JetStream until it has chosen a leader."""
    while True:
        try:
            with cancellable():
                return await streams.declare(bus)
        except (nats.errors.Error, TimeoutError) as error:
            log().warning("bus.not_ready", cause=repr(error))
            await asyncio.sleep(1)


async def _take_turns(engine: Engine, due: asyncio.Event) -> NoReturn:
    while True:
        due.clear()
        if engine.due:
            try:
                engine.turn(next(iter(engine.due)))
                await asyncio.sleep(0)
            except CannotStoreError as error:
                log().error("turn.not_stored", cause=error.message)
                await asyncio.sleep(2)
        else:
            await due.wait()
