"""Starts the orchestrator's parts, and takes the turns that are due."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NoReturn

from clawline_orchestrator.commands import Commands
from clawline_orchestrator.database import open_database
from clawline_orchestrator.engine import Engine
from clawline_orchestrator.leases import Leases
from clawline_orchestrator.relay import Relay
from clawline_orchestrator.store import Store
from clawline_shared.bus import streams, subjects
from clawline_shared.bus.connection import connect
from clawline_shared.credentials import read_credential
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
