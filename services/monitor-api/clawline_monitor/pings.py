"""Which services answer."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

import nats.errors

from clawline_monitor.shapes import ServiceState
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus, cancellable
from clawline_shared.bus.replay import CHECK_SECONDS

_ANSWER_SECONDS = 3


class Pings:
    def __init__(self, bus: Bus) -> None:
        self.states: dict[str, ServiceState] = dict.fromkeys(subjects.WATCHED, "unknown")
        self._bus = bus

    async def run(self, on_round: Callable[[], None]) -> NoReturn:
        while True:
            await asyncio.gather(*map(self._ping, self.states))
            on_round()
            well = all(state == "up" for state in self.states.values())
            await asyncio.sleep(CHECK_SECONDS if well else 0.5)

    async def _ping(self, service: str) -> None:
        if not self._bus.client.is_connected:
            self.states[service] = "unknown"
            return
        try:
            with cancellable():
                await self._bus.client.request(subjects.ping(service), b"", _ANSWER_SECONDS)
            self.states[service] = "up"
        except (nats.errors.Error, TimeoutError):
            self.states[service] = "down"
