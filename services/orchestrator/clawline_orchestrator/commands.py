"""Binds the commands that people give to the engine and the views."""

import asyncio
import functools
import hmac
from collections.abc import Mapping

from clawline_orchestrator import audit, unfinished, views
from clawline_orchestrator.engine import Engine
from clawline_orchestrator.upkeep import Upkeep
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts.commands import (
    About,
    Audited,
    Decide,
    ExportAs,
    Page,
    Propose,
    Revise,
    Snapshot,
    Status,
    Statuses,
    Submit,
    Turned,
)
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.jobs import (
    Changes,
    CommitCheck,
    CommitFaults,
    Done,
    Exported,
)
from clawline_shared.contracts.report import Report
from clawline_shared.errors import ClawlineError


class Commands:
    def __init__(self, bus: Bus, engine: Engine, upkeep: Upkeep, capability: str) -> None:
        self._bus = bus
        self._engine = engine
        self._store = engine.store
        self._upkeep = upkeep
        self._capability = capability

    async def bind(self) -> None:
        answer, name = functools.partial(self._bus.answer, admit=self._admit), subjects.command
        await answer(name("submit"), Submit, self._submit)
        await answer(name("revise"), Revise, self._submit)
        await answer(name("changes"), About, self._changes)
        await answer(name("export"), ExportAs, self._export)
        await answer(name("decide"), Decide, self._decide)
        await answer(name("turn"), About, self._turn)
        await answer(name("audit"), About, self._audit)
        await answer(name("status"), About, self._status)
        await answer(name("list"), Page, self._list)
        await answer(name("snapshot"), About, self._snapshot)
        await answer(name("report"), About, self._report)
        await answer(name("gc"), Done, self._upkeep.tidy_everywhere)
        await answer(name("copy"), Done, self._upkeep.copy)
        # These need no capability: only the service that holds the Manager's tools may send them.
        await self._bus.answer(subjects.manager("submit"), Submit, self._submit_for_manager)
        await self._bus.answer(subjects.manager("status"), About, self._status)
        await self._bus.answer(subjects.manager("list"), Page, self._list)
        await self._bus.answer(subjects.manager("propose"), Propose, self._propose)

    def _admit(self, headers: Mapping[str, str]) -> None:
        given = headers.get(subjects.CAPABILITY_HEADER, "")
        if not hmac.compare_digest(given.encode(), self._capability.encode()):
            raise ClawlineError(
                "BAD_CAPABILITY", "The capability is not this orchestrator's. Check CLAWLINE_HOME."
            )

    async def _submit(self, command: Submit | Revise) -> Status:
        return views.status(self._store.load(self._engine.submit(command)))

    async def _submit_for_manager(self, command: Submit) -> Status:
        chosen = command.model_dump(
            include={"command_id", "request", "repo", "folder", "base", "base_branch"}
        )
        return await self._submit(Submit(**chosen, actor=Agent.MANAGER))

    async def _propose(self, proposal: Propose) -> Status:
        return views.status(self._store.load(self._engine.propose(proposal)))

    async def _decide(self, command: Decide) -> Status:
        return views.status(self._store.load(self._engine.decide(command)))

    async def _turn(self, about: About) -> Turned:
        (outcome,) = self._engine.take_turns([self._store.find(about.workflow)])
        return Turned(turn=outcome, status=await self._status(about))

    async def _status(self, about: About) -> Status:
        return views.status(self._store.load(self._store.find(about.workflow)))

    async def _list(self, page: Page) -> Statuses:
        ids = self._store.newest(page.before, page.limit)
        return Statuses(workflows=[views.status(self._store.load(each)) for each in ids])

    async def _snapshot(self, about: About) -> Snapshot:
        return views.snapshot(self._store.load(self._store.find(about.workflow)))

    async def _report(self, about: About) -> Report:
        return views.report(self._store.load(self._store.find(about.workflow)))

    async def _changes(self, about: About) -> Changes:
        state = self._store.load(self._store.find(about.workflow))
        subject = subjects.work_so_far(state.workflow.home_node, "changes")
        return await self._bus.ask(subject, unfinished.work_so_far(state), Changes, timeout=80)

    async def _export(self, asked: ExportAs) -> Exported:
        state = self._store.load(self._store.find(asked.workflow))
        subject = subjects.work_so_far(state.workflow.home_node, "export")
        work = unfinished.export(state, asked.branch)
        return await self._bus.ask(subject, work, Exported, timeout=80)

    async def _audit(self, about: About) -> Audited:
        state = self._store.read(self._store.find(about.workflow))
        workflow = state.workflow
        faults = list(audit.record_faults(state, self._store.events_of(workflow.id)))
        if not self._upkeep.is_pruned(workflow.id):
            faults += await asyncio.to_thread(list, audit.file_faults(state, self._engine.blobs))
        if commits := audit.history(state):
            check = CommitCheck(repository=workflow.repository, commits=commits)
            subject = subjects.commit_check(workflow.home_node)
            faults += (await self._bus.ask(subject, check, CommitFaults, timeout=60)).faults
        if faults:
            self._engine.quarantine(workflow.id, faults)
        return Audited(workflow_id=workflow.id, faults=faults)
