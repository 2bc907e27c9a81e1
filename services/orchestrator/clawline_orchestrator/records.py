"""The business records, as `control.db` stores them."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, TypeVar

from pydantic import Field

from clawline_shared.contracts.core import (
    Agent,
    Blob,
    Checkpoint,
    Condition,
    Failure,
    Flow,
    Outcome,
    Phase,
    Record,
    Usage,
)
from clawline_shared.contracts.evidence import Harness
from clawline_shared.contracts.jobs import (
    Assignment,
    Continuing,
    HostWork,
    Result,
    Section,
    TurnEnded,
)
from clawline_shared.contracts.outputs import CONTRACTS, RESULT, Duty, Output

AnOutput = TypeVar("AnOutput", bound=Output)


class Setback(Record):
    """Why work came back, with what the next agent needs in order to mend it."""

    reason: str
    sections: list[Section] = []
    # The phase that must mend it, where the cause is plain.
    owner: Phase | None = None
    by_person: bool = False


class Revises(Record):
    """The delivered workflow that this one goes on from."""

    workflow: str
    # Of every round so far, the latest last.
    feedback: list[str]
    continuing: Continuing


class Workflow(Record):
    id: str
    repository: str
    path: str
    home_node: str
    request: str
    flow: Flow
    base_ref: str
    base_branch: str | None = None
    branch: str
    test_command: str | None
    checkpoints: list[Checkpoint]
    budget: int
    submitted_by: str
    folder: str = ""
    only_check: bool = False
    revises: Revises | None = None
    # Seals are public, and without this one could test guesses at masked text against them.
    salt: str = ""
    created_at: datetime
    updated_at: datetime

    revision: int = 0
    events: int = 0
    phase: Phase = Phase.INTAKE
    # Counts phases entered. A task belongs to one visit, so an old result cannot decide a new one.
    visit: int = 1
    condition: Condition = Condition.ACTIVE
    outcome: Outcome | None = None
    reason: str | None = None
    setback: Setback | None = None
    returns: dict[Phase, int] = {}
    # Names the criteria as the last event gave them, so that only a change is told.
    criteria_told: str | None = None
    # The job that asks the Manager about the present stop, and what it said.
    wake: str | None = None
    explanation: str | None = None
    manager_usage: Usage = Usage()


class TaskStatus(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    DONE = "DONE"
    BLOCKED = "BLOCKED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class Task(Record):
    id: str
    visit: int
    phase: Phase
    key: str
    title: str
    work: Annotated[HostWork | Assignment, Field(discriminator="kind")]
    status: TaskStatus = TaskStatus.PENDING
    result: Result | None = None
    artifacts: dict[str, Blob] = {}
    outputs: dict[str, Any] = {}
    failure: Failure | None = None

    # Runs that the agent failed, that lost their worker, and that were handed over unfinished.
    strikes: int = 0
    losses: int = 0
    handovers: int = 0
    # What the next run starts from, and what it is told of the last one.
    progress: str | None = None
    note: str | None = None

    @property
    def duty(self) -> Duty | None:
        return self.work.duty if isinstance(self.work, Assignment) else None

    @property
    def agent(self) -> Agent | None:
        return CONTRACTS[self.duty].agent if self.duty else None

    @property
    def commit(self) -> str | None:
        """The commit that the host made of the agent's work."""
        return self.result.commit if isinstance(self.result, TurnEnded) else None

    def output(self, model: type[AnOutput], name: str = RESULT) -> AnOutput:
        return model.model_validate(self.outputs[name])

    def reopened(self) -> "Task":
        """Ready to run again, with its whole allowance, because a person said so."""
        return self.but(
            status=TaskStatus.PENDING, failure=None, strikes=0, losses=0, handovers=0, outputs={}
        )


def evidence_digest(task: Task) -> str:
    """Sealed in the event log, for the audit. Defaults are left out, so a field can be added."""
    judged = task.model_dump_json(
        include={"work", "result", "artifacts", "outputs"}, exclude_defaults=True
    )
    return hashlib.sha256(judged.encode()).hexdigest()


class Run(Record):
    id: str
    task: str
    session: str | None
    # The job that the run waits for. None once it has ended.
    job: str | None = None
    node: str | None = None
    started_at: datetime | None = None
    deadline: datetime | None = None
    ended_at: datetime | None = None
    code: str | None = None
    artifacts: dict[str, Blob] = {}


class Dispatch(Record):
    """The receipt of one turn. Its id is the Gateway's idempotency key."""

    id: str
    run: str
    number: int
    agent: Agent
    session: str
    created_at: datetime
    repair_of: str | None = None
    usage: Usage = Usage()
    ended: TurnEnded | None = None
    harness: Harness | None = None


class Concern(StrEnum):
    """What a person is asked about."""

    BASELINE = "BASELINE"
    QUESTION = "QUESTION"
    CHECKPOINT = "CHECKPOINT"
    CHANGED_CRITERIA = "CHANGED_CRITERIA"
    DEPENDENCIES = "DEPENDENCIES"
    WEAKENED_TESTS = "WEAKENED_TESTS"
    UNCHANGED = "UNCHANGED"
    CAP = "CAP"
    BUDGET = "BUDGET"
    NO_TASK = "NO_TASK"
    UNPROVEN = "UNPROVEN"
    NO_GO = "NO_GO"
    # No question was open: a person resumed a HOLD, or stopped the workflow.
    UNASKED = "UNASKED"


class Approval(Record):
    id: str
    concern: Concern
    visit: int
    text: str
    # Exactly what an `approve` covers. Anything else is asked about again.
    items: list[str]
    commit: str | None
    task: str | None
    opened_at: datetime
    action: str | None = None
    actor: str | None = None
    note: str = ""
    decided_at: datetime | None = None
    # Where the Manager proposed to go.
    target: Phase | None = None


REQUEST_SEAL = "the request"
_SUBMITTED = {"request", "path", "flow", "branch", "checkpoints", "submitted_by"}
_ASKED = {"concern", "visit", "text", "items", "commit", "task"}


def seals(workflow: Workflow, approvals: Iterable[Approval]) -> dict[str, str]:
    """Digests of what people were asked and have said, by name. None of it may ever change."""
    texts = {REQUEST_SEAL: workflow.model_dump_json(include=_SUBMITTED)}
    if workflow.revises:
        texts[REQUEST_SEAL] += workflow.revises.model_dump_json(exclude_defaults=True)
    for approval in approvals:
        texts[f"question {approval.id}"] = approval.model_dump_json(include=_ASKED)
        if approval.action:
            texts[f"decision {approval.id}"] = approval.model_dump_json(exclude_defaults=True)
    return {
        name: hashlib.sha256((workflow.salt + text).encode()).hexdigest()
        for name, text in texts.items()
    }
