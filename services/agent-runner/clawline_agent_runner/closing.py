"""Closing a run: its turn, its shell, its session and its folder."""

import asyncio
import contextlib
from weakref import WeakValueDictionary

from clawline_agent_runner.folder import RunFolder
from clawline_agent_runner.journal import FILE, Journal
from clawline_agent_runner.repositories import ref_of
from clawline_agent_runner.runtime import Runtime
from clawline_agent_runner.shell import Shell
from clawline_agent_runner.turns import Turns
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.jobs import Close, Done
from clawline_shared.contracts.upkeep import Scopes
from clawline_shared.errors import ClawlineError
from clawline_shared.removal import removing


class Closer:
    def __init__(self, bus: Bus, shell: Shell, runtime: Runtime, turns: Turns) -> None:
        self._bus = bus
        self._layout = bus.settings.layout
        self._shell = shell
        self._runtime = runtime
        self._turns = turns
        self._closing = WeakValueDictionary[Scope, asyncio.Lock]()

    async def close(self, lease: Lease, work: Close) -> Done:
        await self._clear_away(lease.job.scope)
        return Done()

    async def clear_ended_runs(self) -> int:
        """Clear away each run whose own closing never came, or came while its Gateway was away."""
        folders = (self._layout.root / "worktrees").glob("*/*/*")
        runs = [Scope(**dict(zip(Scope.model_fields, p.parts[-3:], strict=True))) for p in folders]
        subject = subjects.lease(self._bus.user, "ended")
        ended = (await self._bus.insist(subject, Scopes(runs=runs), Scopes)).runs if runs else []
        for scope in ended:
            await self._clear_away(scope)
        return len(ended)

    async def _clear_away(self, scope: Scope) -> None:
        """`gc` may come to a run that is still being closed."""
        async with self._closing.setdefault(scope, asyncio.Lock()):
            await self._close(scope)

    async def _close(self, scope: Scope) -> None:
        """Work that no turn has committed gets a ref in the mirror first."""
        await self._turns.stop(scope)
        await self._shell.close(scope)
        artifacts = self._layout.artifacts(*scope.parts)
        if not (journal := Journal.read(artifacts)):
            return await removing(self._layout.worktree(*scope.parts))
        folder = RunFolder.of(self._layout, journal.job)
        if journal.needs_folder:
            await self._runtime.retire(journal.turn.session)
        if journal.has_loose_work:
            folder.unlock()
            with contextlib.suppress(ClawlineError):  # What git cannot take, no ref can keep.
                await folder.commit(journal.turn, f"{ref_of(journal.job)}-unfinished", salvage=True)
            journal.but(stage="committed").write(artifacts)
        await folder.remove()
        return (artifacts / FILE).unlink(missing_ok=True)
