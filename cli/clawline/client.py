"""Commands to the orchestrator, as the CLI's user and with the capability."""

import contextlib
from collections.abc import AsyncIterator

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus, Reply, connect
from clawline_shared.contracts.commands import About, Page, Status, Statuses
from clawline_shared.contracts.core import Record
from clawline_shared.credentials import read_credential
from clawline_shared.settings import Settings


class Client:
    def __init__(self, bus: Bus, capability: str) -> None:
        self.bus = bus
        self.headers = {subjects.CAPABILITY_HEADER: capability}

    async def ask(self, name: str, question: Record, reply: type[Reply]) -> Reply:
        subject = subjects.command(name)
        return await self.bus.ask(subject, question, reply, timeout=90, headers=self.headers)

    async def status(self, workflow: str) -> Status:
        return await self.ask("status", About(workflow=workflow), Status)

    async def ask_each(
        self, name: str, workflow: str | None, reply: type[Reply]
    ) -> AsyncIterator[Reply]:
        """Ask about the workflow that was named, or else about every one, the newest first."""
        if workflow is not None:
            yield await self.ask(name, About(workflow=workflow), reply)
            return
        page = Page()
        while found := (await self.ask("list", page, Statuses)).workflows:
            for status in found:
                yield await self.ask(name, About(workflow=status.workflow_id), reply)
            page = Page(before=found[-1].workflow_id)


@contextlib.asynccontextmanager
async def open_client(settings: Settings) -> AsyncIterator[Client]:
    capability = read_credential(settings.layout.capability)
    async with connect(settings, subjects.User.CLI) as bus:
        yield Client(bus, capability)
