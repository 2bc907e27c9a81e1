"""What a person can ask of the orchestrator, and its replies."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field, PositiveInt

from clawline_shared.contracts.core import (
    Checkpoint,
    Condition,
    Flow,
    Id,
    Outcome,
    Phase,
    Record,
    Usage,
)

REQUEST_LIMIT = 100_000
NOTE_LIMIT = 10_000


class Command(Record):
    """A repeat with the same id has no second effect, and gets the workflow's present status."""

    command_id: Id
    actor: str = Field(max_length=200)


class Submit(Command):
    request: str = Field(pattern=r"\S", max_length=REQUEST_LIMIT)
    repo: str
    flow: Flow = Flow.STANDARD
    base: str = "HEAD"
    # The branch, or the detached HEAD, that `base` was the tip of. A correction is committed there.
    base_branch: str | None = None
    branch: str | None = None
    test_command: str | None = Field(None, pattern=r"\S", max_length=NOTE_LIMIT)
    budget: PositiveInt | None = None
    checkpoints: list[Checkpoint] = []
    # The folder of the repository that was named, which picks a monorepo's project.
    folder: str = ""
    # For `repo check`: it ends after intake, so no agent runs.
    only_check: bool = False


class Revise(Command):
    """Starts a workflow that goes on from a delivered one's branch."""

    workflow: str
    feedback: str = Field(pattern=r"\S", max_length=REQUEST_LIMIT)
    onto: str | None = None
    onto_branch: str | None = None
    budget: PositiveInt | None = None


Action = Literal["approve", "reject", "answer", "resume", "cancel"]


class Decide(Command):
    workflow: str
    action: Action
    note: str = Field("", max_length=NOTE_LIMIT)
    budget: PositiveInt | None = None
    # For a `resume` that starts intake again.
    base: str | None = Field(None, pattern=r"\S", max_length=NOTE_LIMIT)
    test_command: str | None = Field(None, pattern=r"\S", max_length=NOTE_LIMIT)


class Propose(Record):
    """The Manager's next step for a workflow that code has no task for."""

    workflow: str
    phase: Phase
    reason: str = Field(pattern=r"\S", max_length=NOTE_LIMIT)


class About(Record):
    """A workflow's id, or enough of its start to tell it from the others."""

    workflow: str


class ExportAs(About):
    branch: str | None = None


class Page(Record):
    before: str | None = None
    limit: int = Field(50, ge=1, le=500)


Topic = Literal["diff", "requirements", "design", "findings", "log", "transcript"]


class Round(Record):
    """What a revision goes on from."""

    workflow_id: str
    branch: str
    rebased: bool


class Status(Record):
    workflow_id: str
    phase: Phase
    condition: Condition
    outcome: Outcome | None
    reason: str | None
    explanation: str | None = Field(None, description="The Manager's own words on the reason")
    repo: str
    branch: str | None = Field(description="Set once the branch exists")
    commit: str | None = Field(description="The candidate, which is the branch's tip at the end")
    base: str | None
    base_branch: str | None = Field(None, description="The full name of the base's branch")
    revises: Round | None = None
    title: str
    flow: Flow
    next: list[str] = Field(description="Commands that a person can give now")
    evidence: list[Topic] = Field([], description="What to `show` before deciding")
    working_on: list[str]
    diffstat: dict[str, int] | None
    tests: dict[str, int] | None
    sandbox: str | None
    usage: Usage
    tokens_counted: bool = Field(True, description="False if the agents' runtime reports none")
    budget: int
    cost: float | None
    events: int = Field(description="The sequence number of its latest event")
    created_at: datetime
    updated_at: datetime

    @property
    def standing(self) -> str:
        return self.outcome or f"{self.condition} in {self.phase}"


class Statuses(Record):
    workflows: list[Status]


class TurnOutcome(StrEnum):
    PROGRESSED = "PROGRESSED"
    NEEDS_TASK = "NEEDS_TASK"
    RUNNING = "RUNNING"
    WAITING_HUMAN = "WAITING_HUMAN"
    HOLD = "HOLD"
    TERMINAL = "TERMINAL"


class Turned(Record):
    turn: TurnOutcome
    status: Status


class Snapshot(Record):
    """Every business record of one workflow."""

    workflow: dict[str, Any]
    tasks: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    dispatches: list[dict[str, Any]]
    approvals: list[dict[str, Any]]


class Audited(Record):
    workflow_id: str
    faults: list[str]
