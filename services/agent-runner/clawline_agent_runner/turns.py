"""One turn, from the folder's set-up to the host's commit; and closing a run."""

import asyncio
import contextlib
import json
import time

from clawline_agent_runner.brief import repair_brief, write_brief
from clawline_agent_runner.conversations.recorder import Recorder
from clawline_agent_runner.diffs import diff_facts
from clawline_agent_runner.folder import RunFolder
from clawline_agent_runner.journal import FILE, Journal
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
from clawline_shared.contracts.upkeep import Scopes
from clawline_shared.credentials import ticket_for
from clawline_shared.errors import ClawlineError
from clawline_shared.files import remove_tree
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
        await self._clear_away(lease.job.scope)
        return Done()

    async def clear_ended_runs(self) -> int:
        """Clear away each run whose own closing never came, or came while its Gateway was away."""
        folders = (self._settings.layout.root / "worktrees").glob("*/*/*")
        runs = [Scope(**dict(zip(Scope.model_fields, p.parts[-3:], strict=True))) for p in folders]
        subject = subjects.lease(self._bus.user, "ended")
        ended = (await self._bus.insist(subject, Scopes(runs=runs), Scopes)).runs if runs else []
        for scope in ended:
            await self._clear_away(scope)
        return len(ended)

    async def _clear_away(self, scope: Scope) -> None:
        """Work that no turn has committed gets a ref in the mirror first."""
        if going := self._going.get(scope):
            going.cancel()
            await asyncio.wait([going])
        await self._close_shell(scope)
        artifacts = self._settings.layout.artifacts(*scope.parts)
        if not (journal := Journal.read(artifacts)):
            return await asyncio.to_thread(
                remove_tree, self._settings.layout.worktree(*scope.parts)
            )
        folder, turn = self._folder(journal.job), journal.job.work
        assert isinstance(turn, Turn)
        if journal.stage != "preparing" or turn.repair:
            await self._runtime.retire(turn.session)
        if journal.stage in ("driving", "replied") and CONTRACTS[turn.assignment.duty].writes:
            _unlock(folder)
            with contextlib.suppress(ClawlineError):  # What git cannot take, no ref can keep.
                await folder.commit(turn, f"{ref_of(journal.job)}-unfinished")
            journal.but(stage="committed").write(artifacts)
        await folder.remove()
        return (artifacts / FILE).unlink(missing_ok=True)

    async def _take(self, lease: Lease, turn: Turn) -> TurnEnded:
        job, contract = lease.job, CONTRACTS[turn.assignment.duty]
        folder, project = self._folder(job), turn.environment.project
        journal = Journal.read(folder.artifacts)
        if not journal or journal.job.id != job.id:
            journal = Journal(job=job)
        if (turn.repair or journal.stage != "preparing") and not folder.path.exists():
            return TurnEnded(ending=Ending.INTERRUPTED)  # As after a restore from a backup.
        if lease.adopted:
            _unlock(folder)
            lease.spend(journal.usage)
        if not (reply := journal.reply):
            reply = await self._converse(lease, turn, journal)
            journal = journal.but(stage="replied", reply=reply, usage=lease.usage)
            journal.write(folder.artifacts)
        await self._close_shell(job.scope, turn=turn.number)

        report = reply.prompt_report
        detail = "" if reply.ending is Ending.FINISHED else reply.detail
        ended = TurnEnded(
            ending=reply.ending,
            detail=abridge(mask_secrets(detail.replace(self._ticket(job.scope), "")), 2000),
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

    async def _converse(self, lease: Lease, turn: Turn, journal: Journal) -> Reply:
        """Prepare the folder and drive the agent, or go on with one that is already at work."""
        job, contract = lease.job, CONTRACTS[turn.assignment.duty]
        folder, begun = self._folder(job), journal.stage != "preparing"
        brief = folder.artifacts / f"brief-{turn.number}.md"
        if not begun:
            if lease.adopted and not turn.repair:
                await folder.remove()
            journal.write(folder.artifacts)
            brief.write_bytes((await self._prepare(folder, turn)).encode())
            self._recorder.note_turn(job, turn, contract.agent)
        grant = ShellGrant(
            ticket=self._ticket(job.scope),
            turn=turn.number,
            scope=job.scope,
            repository=job.repository,
            environment=turn.environment,
            writes=contract.writes,
            fresh=not (turn.repair or begun),
            expires_at=time.time() + lease.seconds_left,
        )
        await self._bus.insist(subjects.shell(self._bus.node, "open"), grant, Done)
        if grant.fresh and grant.writes and turn.environment.project.setup:
            await folder.note_lent_files()

        def on_start(boot: str) -> None:
            journal.but(stage="driving", boot=boot).write(folder.artifacts)

        text, boot = brief.read_bytes().decode(), journal.boot if begun else None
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

    async def _close_shell(self, scope: Scope, **until: int) -> None:
        closing = ShellClose(ticket=self._ticket(scope), **until)
        await self._bus.insist(subjects.shell(self._bus.node, "close"), closing, Done)

    def _ticket(self, scope: Scope) -> str:
        return ticket_for(self._settings.layout, "/".join(scope.parts))

    def _folder(self, job: Job) -> RunFolder:
        layout, parts = self._settings.layout, job.scope.parts
        mirror = Mirror(layout.mirror(job.repository))
        return RunFolder(layout.worktree(*parts), layout.artifacts(*parts), mirror)


def _unlock(folder: RunFolder) -> None:
    """Git leaves its lock behind when it is killed."""
    (folder.artifacts / "index.lock").unlink(missing_ok=True)
