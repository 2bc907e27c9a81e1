"""One workflow's records, and the changes to them that one transaction will commit.

Nothing here does I/O: jobs and events are recorded, and the store's outbox sends them.
"""

from dataclasses import dataclass, field
from datetime import datetime

from clawline_orchestrator.records import (
    REQUEST_SEAL,
    Approval,
    Dispatch,
    Run,
    Task,
    Workflow,
    seals,
)
from clawline_shared.contracts.core import Condition, Outcome, Record, Usage
from clawline_shared.contracts.events import Standing
from clawline_shared.contracts.jobs import Job
from clawline_shared.public_text import public_text
from clawline_shared.settings import Settings

Child = Task | Run | Dispatch | Approval

_EVENT_OF = {
    Condition.ACTIVE: "workflow.resumed",
    Condition.WAITING_HUMAN: "workflow.waiting",
    Condition.HOLD: "workflow.held",
    Condition.TERMINAL: "workflow.ended",
}


@dataclass
class State:
    workflow: Workflow
    settings: Settings
    now: datetime
    tasks: dict[str, Task] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    dispatches: dict[str, Dispatch] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)

    changed: dict[tuple[type[Child], str], Child] = field(default_factory=dict)
    jobs: list[Job] = field(default_factory=list)
    revoked: list[str] = field(default_factory=list)
    events: list[tuple[str, Record]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.loaded = self.workflow

    @property
    def has_changes(self) -> bool:
        return bool(self.changed or self.events) or self.workflow is not self.loaded

    def draft(self, now: datetime) -> "State":
        """The same records, to make new changes to. They are frozen, so they are not copied."""
        return State(
            self.workflow,
            self.settings,
            now,
            self.tasks.copy(),
            self.runs.copy(),
            self.dispatches.copy(),
            self.approvals.copy(),
        )

    def add(self, record: Child) -> None:
        match record:
            case Task():
                self.tasks[record.id] = record
            case Run():
                self.runs[record.id] = record
            case Dispatch():
                self.dispatches[record.id] = record
            case Approval():
                self.approvals[record.id] = record

    def put(self, record: Child) -> None:
        self.add(record)
        self.changed[type(record), record.id] = record

    def emit(self, name: str, data: Record) -> None:
        self.events.append((name, data))

    def public(self, text: str) -> str:
        """Text as an event may carry it."""
        return public_text(text, self.settings, self.workflow.path)

    def stand(
        self,
        condition: Condition,
        reason: str | None = None,
        *,
        outcome: Outcome | None = None,
        event: str | None = None,
    ) -> None:
        """Set the workflow's condition, and say so."""
        self.workflow = self.workflow.but(
            condition=condition, reason=reason, outcome=outcome, wake=None, explanation=None
        )
        standing = Standing(
            phase=self.workflow.phase,
            condition=condition,
            outcome=outcome,
            reason=reason and self.public(reason),
            commit=self.candidate,
            seals=self._new_seals(),
        )
        self.emit(event or _EVENT_OF[condition], standing)

    def _new_seals(self) -> dict[str, str]:
        approvals = [each for each in self.changed.values() if isinstance(each, Approval)]
        sealed = seals(self.workflow, approvals)
        if self.workflow.events:
            del sealed[REQUEST_SEAL]
        return sealed

    @property
    def candidate(self) -> str | None:
        """The commit that would be delivered: the last merge, or else the base."""
        for task in reversed(self.tasks.values()):
            result = task.result
            if result and (result.kind == "merge" or result.kind == "pin") and result.commit:
                return result.commit
        return None

    @property
    def open_approval(self) -> Approval | None:
        return next((each for each in self.approvals.values() if each.action is None), None)

    def dispatches_of(self, run: str) -> list[Dispatch]:
        return [dispatch for dispatch in self.dispatches.values() if dispatch.run == run]

    def usage(self, run: str | None = None) -> Usage:
        dispatches = self.dispatches_of(run) if run else self.dispatches.values()
        usages = (dispatch.usage for dispatch in dispatches if dispatch.usage != _NONE)
        return sum(usages, _NONE if run else self.workflow.manager_usage)

    @property
    def over_budget(self) -> bool:
        return self.usage().spent >= self.workflow.budget


_NONE = Usage()
