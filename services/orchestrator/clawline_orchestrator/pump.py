"""Runs the changes that wait, and the turns that they make due, with few fsyncs for many."""

import asyncio
import itertools
import sqlite3
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from clawline_orchestrator.engine import Engine
from clawline_orchestrator.store import CannotStoreError
from clawline_shared.logs import log

Value = TypeVar("Value")

# Turns hold up the event loop, a few milliseconds each.
_MOST_TURNS = 16


class Pump:
    """No transaction spans an `await`, so nothing else ever sees what is not yet on disk."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: list[tuple[Callable[[], Any], asyncio.Future[Any]]] = []
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def change(self, make: Callable[[], Value]) -> Value:
        """What `make` gives or raises, once all that it wrote is on disk."""
        done: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._waiting.append((make, done))
        self.wake()
        return await done

    async def run(self) -> NoReturn:
        while True:
            self._woken.clear()
            if not (self._waiting or self._engine.due):
                await self._woken.wait()
                continue
            self._commit_waiting()
            await self._take_turns()
            await asyncio.sleep(0)

    def _commit_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            with self._engine.store.writing():
                outcomes = [_attempt(make) for make, _ in waiting]
        except CannotStoreError as error:
            outcomes = [error] * len(waiting)
        for (_, done), outcome in zip(waiting, outcomes, strict=True):
            if not done.cancelled():
                (done.set_exception if isinstance(outcome, Exception) else done.set_result)(outcome)

    async def _take_turns(self) -> None:
        try:
            self._engine.take_turns(list(itertools.islice(self._engine.due, _MOST_TURNS)))
        except CannotStoreError as error:
            log().error("turn.not_stored", cause=error.message)
            await asyncio.sleep(1)


def _attempt(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except (CannotStoreError, sqlite3.OperationalError):
        raise  # SQLite may have rolled back the other changes too.
    except StopIteration as error:
        return RuntimeError(error)  # No future takes this one.
    except Exception as error:
        return error
