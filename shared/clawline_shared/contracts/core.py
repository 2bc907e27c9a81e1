"""The words that every other contract is made of."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

# Ids become folder names, refs and subject tokens, so their alphabet is closed.
Id = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9-]{0,79}$")]
Commit = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class Record(BaseModel):
    # Validators are built on first use, so that a short command pays only for what it sends.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Phase(StrEnum):
    INTAKE = "INTAKE"
    REQUIREMENTS = "REQUIREMENTS"
    REQUIREMENT_GATE = "REQUIREMENT_GATE"
    ARCHITECTURE = "ARCHITECTURE"
    ARCHITECTURE_GATE = "ARCHITECTURE_GATE"
    DEVELOPMENT = "DEVELOPMENT"
    CODE_REVIEW = "CODE_REVIEW"
    DEVELOPER_REWORK = "DEVELOPER_REWORK"
    TESTING = "TESTING"
    TEST_CODE_REVIEW = "TEST_CODE_REVIEW"
    FAILURE_TRIAGE = "FAILURE_TRIAGE"
    RELEASE_VERIFICATION = "RELEASE_VERIFICATION"
    FINAL_REPORT = "FINAL_REPORT"


class Condition(StrEnum):
    ACTIVE = "ACTIVE"
    WAITING_HUMAN = "WAITING_HUMAN"
    HOLD = "HOLD"
    TERMINAL = "TERMINAL"


class Outcome(StrEnum):
    READY_FOR_OPERATIONS_HANDOFF = "READY_FOR_OPERATIONS_HANDOFF"
    RELEASE_NO_GO = "RELEASE_NO_GO"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    QUARANTINED = "QUARANTINED"


class Flow(StrEnum):
    STANDARD = "standard"
    FAST = "fast"


class Checkpoint(StrEnum):
    REQUIREMENTS = "requirements"
    ARCHITECTURE = "architecture"


class Agent(StrEnum):
    MANAGER = "manager-agent"
    REQUIREMENT = "requirement-agent"
    ARCHITECT = "architect-agent"
    DEVELOPER = "developer-agent"
    REVIEW = "review-agent"
    TEST = "test-agent"
    RELEASE = "release-agent"


class Blob(Record):
    """Content that is too large or too precious for a message."""

    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    size: int


class Scope(Record):
    workflow: Id
    task: Id
    run: Id

    @property
    def parts(self) -> tuple[str, str, str]:
        return self.workflow, self.task, self.run


class Failure(Record):
    code: str
    message: str


class Usage(Record):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def spent(self) -> int:
        """What counts against a budget. Cache reads cost a fraction, and are counted apart."""
        return self.input + self.output + self.cache_write

    @property
    def total(self) -> int:
        return self.spent + self.cache_read

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})
