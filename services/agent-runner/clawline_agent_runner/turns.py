"""One turn, from the folder's set-up to the host's commit."""

import asyncio
import contextlib
import json
import time

from clawline_agent_runner.brief import repair_brief, write_brief
from clawline_agent_runner.conversations.recorder import Recorder
from clawline_agent_runner.diffs import diff_facts
from clawline_agent_runner.folder import RunFolder
from clawline_agent_runner.journal import Journal
from clawline_agent_runner.repositories import ref_of
from clawline_agent_runner.runtime import Prompt, Reply, Runtime
from clawline_agent_runner.shell import Shell
from clawline_shared.blobs import Blobs
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.evidence import bounded
from clawline_shared.contracts.jobs import (
    Ending,
    ShellGrant,
    Turn,
    TurnEnded,
)
from clawline_shared.contracts.outputs import CONTRACTS
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import Layout
from clawline_shared.redaction import mask_secrets
from clawline_shared.text import abridge

_STOPPED_EARLY = (Ending.BUDGET, Ending.DEADLINE, Ending.CONTEXT_FULL, Ending.INTERRUPTED)


class Turns:
    def __init__(self, layout: Layout, shell: Shell, runtime: Runtime, recorder: Recorder) -> None:
        self._layout = layout
        self._shell = shell
        self._runtime = runtime
        self._recorder = recorder
        self._blobs = Blobs(layout.blobs)
        self._going: dict[Scope, asyncio.Task[TurnEnded]] = {}

    async def take(self, lease: Lease, turn: Turn) -> TurnEnded:
        self._going[lease.job.scope] = going = asyncio.create_task(self._take(lease, turn))
        try:
            return await going
        finally:
            del self._going[lease.job.scope]

    async def stop(self, scope: Scope) -> None:
        if going := self._going.get(scope):
            going.cancel()
            await asyncio.wait([going])

    async def _take(self, lease: Lease, turn: Turn) -> TurnEnded:
        job, contract = lease.job, CONTRACTS[turn.assignment.duty]
        folder, project = RunFolder.of(self._layout, job), turn.environment.project
        journal = Journal.read(folder.artifacts)
        if not journal or journal.job.id != job.id:
            journal = Journal(job=job)
        if journal.needs_folder and not folder.path.exists():
            return TurnEnded(ending=Ending.INTERRUPTED)  # As after a restore from a backup.
        if lease.adopted:
            folder.unlock()
            lease.spend(journal.usage)
        if not (reply := journal.reply):
            reply = await self._converse(lease, folder, journal)
            journal = journal.but(stage="replied", reply=reply, usage=lease.usage)
            journal.write(folder.artifacts)
        await self._shell.close(job.scope, turn=turn.number)

        report = reply.prompt_report
        detail = "" if reply.ending is Ending.FINISHED else reply.detail
        ended = TurnEnded(
            ending=reply.ending,
            detail=abridge(mask_secrets(detail.replace(self._shell.ticket(job.scope), "")), 2000),
            model=reply.model,
            asked=folder.has_question,
            prompt_report=self._blobs.put(json.dumps(report).encode()) if report else None,
        )
        if not contract.writes:
            return ended
        try:
            commit = await folder.commit(turn, ref_of(job))
            journal.but(stage="committed").write(folder.artifacts)
            ended = ended.but(ignored=bounded(await folder.ignored_files()))
            if commit:
                facts = await diff_facts(folder.mirror, turn.assignment.commit, commit, project)
                return ended.but(commit=commit, facts=facts)
        except ClawlineError as error:
            detail = f"The change could not be committed. {error.message}"
            return ended.but(ending=Ending.CRASHED, detail=detail)
        return ended

    async def _converse(self, lease: Lease, folder: RunFolder, journal: Journal) -> Reply:
        """Prepare the folder and drive the agent, or go on with one that is already at work."""
        job, turn = lease.job, journal.turn
        contract = CONTRACTS[turn.assignment.duty]
        brief = folder.artifacts / f"brief-{turn.number}.md"
        if not journal.has_begun:
            if lease.adopted and not turn.repair:
                await folder.remove()
            journal.write(folder.artifacts)
            brief.write_bytes((await self._prepare(folder, turn)).encode())
            self._recorder.note_turn(job, turn, contract.agent)
        grant = ShellGrant(
            ticket=self._shell.ticket(job.scope),
            turn=turn.number,
            scope=job.scope,
            repository=job.repository,
            environment=turn.environment,
            writes=contract.writes,
            fresh=not journal.needs_folder,
            expires_at=time.time() + lease.seconds_left,
        )
        await self._shell.open(grant)
        if grant.fresh and grant.writes and turn.environment.project.setup:
            await folder.note_lent_files()

        def on_start(boot: str) -> None:
            journal.but(stage="driving", boot=boot).write(folder.artifacts)

        text, boot = brief.read_bytes().decode(), journal.boot if journal.has_begun else None
        prompt = Prompt(lease, turn, contract.agent, folder, grant.ticket, text, boot, on_start)
        return await self._drive(prompt)

    async def _prepare(self, folder: RunFolder, turn: Turn) -> str:
        if turn.repair:
            folder.withdraw_question()
            return repair_brief(turn)
        await folder.create(turn.progress or turn.assignment.commit, turn.environment.project)
        return await write_brief(folder, self._blobs, turn)

    async def _drive(self, prompt: Prompt) -> Reply:
        """The deadline and the budget are enforced here, whatever the runtime does about them."""
        lease = prompt.lease
        if lease.wrap_up.is_set() and prompt.begun_in is None:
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
