"""Joins the pure rules to the store. Each change is all or nothing, and none touches the bus."""

import json
import secrets
import sqlite3
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from clawline_orchestrator import manager, people, revisions, runs
from clawline_orchestrator.graph import TurnGraph
from clawline_orchestrator.records import Task, TaskStatus
from clawline_orchestrator.state import State
from clawline_orchestrator.store import CannotStoreError, OutboxRow, Store
from clawline_shared.blobs import Blobs
from clawline_shared.bus.subjects import WORKER_OF
from clawline_shared.contracts.commands import Decide, Propose, Revise, Submit, TurnOutcome
from clawline_shared.contracts.core import Condition, Failure, Outcome, Scope
from clawline_shared.contracts.evidence import Harness
from clawline_shared.contracts.jobs import (
    Claim,
    Close,
    Grant,
    Ingested,
    Job,
    Renewal,
    Settlement,
    Wake,
)
from clawline_shared.logs import log
from clawline_shared.settings import Settings

# A worker enforces its deadline itself. It has this long after it to stop, commit and report.
GRACE_SECONDS = 60
_MAX_CLOSE_SENDS = 5
_REVOKED = Grant(verdict="revoked")


class Engine:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.blobs = Blobs(settings.layout.blobs)
        # Workflows that need a turn, the longest waiting first.
        self.due = dict.fromkeys(store.active())
        self.on_commit: Callable[[], None] = lambda: None
        self._settings = settings
        self._graph = TurnGraph(settings.layout.database, store.load)

    def close(self) -> None:
        self._graph.close()

    def commit(self, state: State, *also: Callable[[], None]) -> None:
        manager.wake_if_needed(state)
        with self.store.writing():
            self.store.save(state)
            for write in also:
                write()
        if _needs_turn(state):
            self.due[state.workflow.id] = None
        self.on_commit()

    def take_turns(self, workflows: list[str]) -> list[TurnOutcome]:
        """One turn of each, committed together."""
        try:
            turns = [self._decide(workflow) for workflow in workflows]
            for workflow in workflows:
                self.due.pop(workflow, None)
            with self.store.writing():
                return [self._carry_out(*turn) for turn in turns]
        except (sqlite3.OperationalError, CannotStoreError) as error:
            self.due |= dict.fromkeys(workflows)
            raise CannotStoreError(error) from None

    def _decide(self, workflow: str) -> tuple[TurnOutcome, State | None]:
        try:
            return self._graph.turn(workflow)
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            return self._failed(workflow, error)

    def _carry_out(self, outcome: TurnOutcome, draft: State | None) -> TurnOutcome:
        if draft:
            try:
                self.commit(draft)
            except CannotStoreError:
                raise
            except Exception as error:
                outcome, draft = self._failed(draft.workflow.id, error)
                self.commit(draft)
        return outcome

    def _failed(self, workflow: str, error: Exception) -> tuple[TurnOutcome, State]:
        """One workflow's fault must neither stop the others nor leave this one waiting unseen."""
        log().exception("turn.failed", workflow=workflow)
        state = self.store.load(workflow)
        if state.workflow.condition is Condition.ACTIVE:
            state.stand(Condition.HOLD, f"The orchestrator failed on this workflow: {error!r}")
        return TurnOutcome(state.workflow.condition), state

    def submit(self, command: Submit | Revise) -> str:
        if known := self.store.workflow_of_command(command.command_id):
            return known
        workflow = f"wf-{secrets.token_hex(6)}"
        if isinstance(command, Revise):
            earlier = self.store.load(self.store.find(command.workflow))
            state = revisions.revise(earlier, command, workflow, datetime.now(UTC))
        else:
            state = people.submit(command, workflow, self._settings, datetime.now(UTC))
        self.commit(state, lambda: self.store.remember_command(command.command_id, workflow))
        return workflow

    def decide(self, command: Decide) -> str:
        if known := self.store.workflow_of_command(command.command_id):
            return known
        workflow = self.store.find(command.workflow)
        state = self.store.load(workflow)
        people.decide(state, command)
        self.commit(state, lambda: self.store.remember_command(command.command_id, workflow))
        return workflow

    def propose(self, proposal: Propose) -> str:
        state = self.store.load(self.store.find(proposal.workflow))
        manager.propose(state, proposal)
        self.commit(state)
        return state.workflow.id

    def quarantine(self, workflow: str, faults: list[str]) -> None:
        state = self.store.load(workflow)
        if state.workflow.outcome is not Outcome.QUARANTINED:
            runs.end_workflow(state, Outcome.QUARANTINED, f"The audit failed: {faults[0]}")
            self.commit(state)

    def claim(self, worker: str, claim: Claim) -> Grant:
        """Grant a job to its first claimant, who may ask again if the reply was lost."""
        row = self.store.outbox_row(claim.job)
        if not row or WORKER_OF[row.job.work.kind] != worker:
            return _REVOKED
        state = self.store.load(row.job.scope.workflow)
        if row.status != "QUEUED":
            return self._grant(state, row, row.deadline) if _holds(row, claim.holder) else _REVOKED
        if not isinstance(row.job.work, Wake):
            deadline = time.time() + runs.claim(state, row.job, claim.node)
        elif state.workflow.wake == claim.job:
            deadline = time.time() + manager.WAKE_SECONDS
        else:
            self._closed(row, worked=True)  # The stop is over, so there is nothing to explain.
            return _REVOKED
        self.commit(state, lambda: self.store.mark_claimed(claim.job, claim.holder, deadline))
        return self._grant(state, row, deadline)

    def renew(self, renewal: Renewal) -> Grant:
        row = self.store.outbox_row(renewal.job)
        if not row or not _holds(row, renewal.holder):
            return _REVOKED
        if time.time() > row.deadline + GRACE_SECONDS:
            self.expire(renewal.job, overdue=True)
            return _REVOKED
        state = self.store.load(row.job.scope.workflow)
        runs.spend(state, row.job, renewal.usage)
        self.commit(state)
        return self._grant(state, row, row.deadline)

    def settle(self, settlement: Settlement) -> Job | None:
        """Record a result once. None for a repeat, or for someone who never held the job."""
        row = self.store.outbox_row(settlement.job)
        if not row or row.holder != settlement.holder:
            return None
        if isinstance(row.job.work, Close):
            self._closed(row, worked=settlement.failure is None)
            return row.job
        state = self.store.load(row.job.scope.workflow)
        runs.spend(state, row.job, settlement.usage)
        if isinstance(row.job.work, Wake):
            manager.settle(state, row.job, settlement)
        elif row.status == "REVOKED":
            runs.ignore(state, row.job, settlement)
        else:
            runs.settle(state, row.job, settlement, self._outputs(settlement))
        self.commit(state, lambda: self.store.mark_settled(settlement.job))
        return row.job

    def note_harness(self, workflow: str, dispatch: str, harness: Harness) -> None:
        state = self.store.load(workflow)
        runs.note_harness(state, dispatch, harness)
        self.commit(state)

    def expire(self, job: str, *, overdue: bool = False) -> None:
        row = self.store.outbox_row(job)
        if not row or row.status != "CLAIMED":
            return None
        log().warning("lease.expired", job=job, **row.job.scope.model_dump())
        if isinstance(row.job.work, Close | Wake):
            # A wake is not sent again, since the Manager may have had it.
            return self._closed(row, worked=isinstance(row.job.work, Wake))
        state = self.store.load(row.job.scope.workflow)
        runs.lose(state, row.job, overdue=overdue)
        return self.commit(state)

    def strand(self, job: str, failure: Failure | None = None) -> None:
        """Nobody will claim this job: its node is gone or, given the failure, none can take it."""
        row = self.store.outbox_row(job)
        if not row or row.status != "QUEUED":
            return None
        if isinstance(row.job.work, Close | Wake):
            return self._closed(row, worked=True)
        state = self.store.load(row.job.scope.workflow)
        if failure:
            state.revoked.append(job)
            runs.settle(state, row.job, Settlement(job=job, holder="none", failure=failure), {})
        else:
            runs.lose(state, row.job, overdue=False)
        return self.commit(state)

    def ended(self, scopes: list[Scope]) -> list[Scope]:
        """Those of these runs that no job will come for."""
        return [scope for scope in scopes if not self.store.has_job(scope)]

    def _closed(self, row: OutboxRow, *, worked: bool) -> None:
        with self.store.writing():
            self.store.mark_settled(row.job.id)
            if not worked and row.sends < _MAX_CLOSE_SENDS:
                self.store.enqueue(row.job, row.sends + 1)
        self.on_commit()

    def _grant(self, state: State, row: OutboxRow, deadline: float) -> Grant:
        return Grant(
            verdict="wrap_up" if runs.must_wrap_up(state, row.job) else "go",
            seconds_left=deadline - time.time(),
            renew_seconds=min(2, self._settings.lease_seconds / 4),
        )

    def _outputs(self, settlement: Settlement) -> dict[str, Any]:
        result = settlement.result
        outputs = {}
        for name, blob in result.artifacts.items() if isinstance(result, Ingested) else ():
            data = self.blobs.read(blob)
            lines = name.endswith(".jsonl")
            outputs[name] = list(map(json.loads, data.splitlines())) if lines else json.loads(data)
        return outputs


def _holds(row: OutboxRow, holder: str) -> bool:
    return row.status == "CLAIMED" and row.holder == holder


def _needs_turn(state: State) -> bool:
    """Is there something new to decide? Starting a job, or a run's inner steps, give nothing."""
    if state.workflow.condition is not Condition.ACTIVE:
        return False
    events = {name for name, _ in state.events}
    statuses = {each.status for each in state.changed.values() if isinstance(each, Task)}
    entered_idle = "phase.entered" in events and not statuses
    return entered_idle or "workflow.resumed" in events or bool(statuses - {TaskStatus.RUNNING})
