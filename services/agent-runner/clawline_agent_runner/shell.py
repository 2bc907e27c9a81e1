"""Opening and closing a run's shell, which this node's test-runner serves."""

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.jobs import Done, ShellClose, ShellGrant
from clawline_shared.credentials import ticket_for


class Shell:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def ticket(self, scope: Scope) -> str:
        return ticket_for(self._bus.settings.layout, "/".join(scope.parts))

    async def open(self, grant: ShellGrant) -> None:
        await self._bus.insist(subjects.shell(self._bus.node, "open"), grant, Done)

    async def close(self, scope: Scope, **until: int) -> None:
        closing = ShellClose(ticket=self.ticket(scope), **until)
        await self._bus.insist(subjects.shell(self._bus.node, "close"), closing, Done)
