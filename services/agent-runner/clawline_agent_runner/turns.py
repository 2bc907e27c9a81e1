"""One turn, from the folder's set-up to the host's commit; and closing a run."""

import asyncio
import contextlib
import json
import time

from clawline_agent_runner.brief import repair_brief, write_brief
from clawline_agent_runner.conversations.recorder import Recorder
from clawline_agent_runner.diffs import diff_facts
from clawline_agent_runner.folder import RunFolder
from clawline_agent_runner.repositories import ref_of
from clawline_agent_runner.runtime import Prompt, Reply, Runtime
from clawline_shared.blobs import Blobs
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.evidence import bounded
from clawline_shared.contracts.jobs import (
    Close,
    Done,
    Ending,
    Job,
    ShellClose,
    ShellGrant,
    Turn,
    TurnEnded,
)
from clawline_shared.contracts.outputs import CONTRACTS
from clawline_shared.credentials import ticket_for
from clawline_shared.errors import ClawlineError
from clawline_shared.git import Mirror
from clawline_shared.redaction import mask_secrets
from clawline_shared.settings import Settings
from clawline_shared.text import abridge

_STOPPED_EARLY = (Ending.BUDGET, Ending.DEADLINE, Ending.CONTEXT_FULL, Ending.INTERRUPTED)


class Turns:
    def __init__(self, settings: Settings, bus: Bus, runtime: Runtime, recorder: Recorder) -> None:
        self._settings = settings
        self._bus = bus
        self._runtime = runtime
        self._recorder = recorder
        self._blobs = Blobs(settings.layout.blobs)
        self._going: dict[Scope, asyncio.Task[TurnEnded]] = {}

    async def take(self, lease: Lease, turn: Turn) -> TurnEnded:
        self._going[lease.job.scope] = going = asyncio.create_task(self._take(lease, turn))
        try:
            return await going
        finally:
            del self._going[lease.job.scope]

    async def close(self, lease: Lease, work: Close) -> Done:
        """Its commits have refs in the mirror, and its output is ingested, so nothing is lost."""
        if going := self._going.get(lease.job.scope):
            going.cancel()
            await asyncio.wait([going])
        await self._close_shell(lease.job)
        try:
            await self._runtime.retire(work.session)
        finally:
            await self._folder(lease.job).remove()
        return Done()

    async def _take(self, lease: Lease, turn: Turn) -> TurnEnded:
        job, contract = lease.job, CONTRACTS[turn.assignment.duty]
        folder, project = self._folder(job), turn.environment.project
        if turn.repair:
            folder.withdraw_question()
            text = repair_brief(turn)
        else:
            await folder.create(turn.progress or turn.assignment.commit, project)
            text = await write_brief(folder, self._blobs, turn)
        (folder.artifacts / f"brief-{turn.number}.md").write_text(text, "utf-8")
        self._recorder.note_turn(job, turn, contract.agent)

        grant = ShellGrant(
            ticket=self._ticket(job),
            scope=job.scope,
            repository=job.repository,
            environment=turn.environment,
            writes=contract.writes,
            fresh=not turn.repair,
            expires_at=time.time() + lease.seconds_left,
        )
        await self._bus.insist(subjects.shell(self._bus.node, "open"), grant, Done)
        if grant.fresh and grant.writes and project.setup:
            await folder.note_lent_files()
        reply = await self._drive(Prompt(lease, turn, contract.agent, folder, grant.ticket, text))
        await self._close_shell(job)

        report = reply.prompt_report
        detail = "" if reply.ending is Ending.FINISHED else reply.detail
        ended = TurnEnded(
            ending=reply.ending,
            detail=abridge(mask_secrets(detail.replace(grant.ticket, "")), 2000),
            model=reply.model,
            asked=folder.has_question,
            prompt_report=self._blobs.put(json.dumps(report).encode()) if report else None,
        )
        if not contract.writes:
            return ended
        try:
            commit = await folder.commit(turn, ref_of(job))
            ended = ended.but(ignored=bounded(await folder.ignored_files()))
            if commit:
                facts = await diff_facts(folder.mirror, turn.assignment.commit, commit, project)
                return ended.but(commit=commit, facts=facts)
        except ClawlineError as error:
            detail = f"The change could not be committed. {error.message}"
            return ended.but(ending=Ending.CRASHED, detail=detail)
        return ended

    async def _drive(self, prompt: Prompt) -> Reply:
        """The deadline and the budget are enforced here, whatever the runtime does about them."""
        lease = prompt.lease
        if lease.wrap_up.is_set():
            return Reply(Ending.BUDGET)
        driving = asyncio.create_task(self._runtime.drive(prompt))
        spent = asyncio.create_task(lease.wrap_up.wait())
        either: list[asyncio.Task[object]] = [driving, spent]
        try:
            await asyncio.wait(
                either, timeout=lease.seconds_left, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            spent.cancel()
            driving.cancel()
            await asyncio.wait(either)
        if not driving.cancelled():
            try:
                reply = driving.result()
            except ClawlineError as error:
                return Reply(Ending.UNAVAILABLE, error.message)
        else:
            reply = Reply(Ending.BUDGET if lease.wrap_up.is_set() else Ending.DEADLINE)
        if reply.ending in _STOPPED_EARLY:
            with contextlib.suppress(ClawlineError):
                return await self._runtime.explain_stop(prompt, reply)
        return reply

    async def _close_shell(self, job: Job) -> None:
        closing = ShellClose(ticket=self._ticket(job))
        await self._bus.insist(subjects.shell(self._bus.node, "close"), closing, Done)

    def _ticket(self, job: Job) -> str:
        return ticket_for(self._settings.layout, "/".join(job.scope.parts))

    def _folder(self, job: Job) -> RunFolder:
        layout, parts = self._settings.layout, job.scope.parts
        mirror = Mirror(layout.mirror(job.repository))
        return RunFolder(layout.worktree(*parts), layout.artifacts(*parts), mirror)
