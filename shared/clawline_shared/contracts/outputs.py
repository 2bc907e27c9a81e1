"""What each role must stage. An agent is asked only for what the host cannot observe."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints, ValidationInfo, field_validator
from pydantic.json_schema import GenerateJsonSchema

from clawline_shared.contracts.core import Agent, Record

Text = Annotated[str, StringConstraints(pattern=r"\S", max_length=20_000)]
Line = Annotated[str, StringConstraints(pattern=r"\S", max_length=500)]
CriterionId = Annotated[str, StringConstraints(pattern=r"^AC-[0-9]{1,3}$")]
PlanId = Annotated[str, StringConstraints(pattern=r"^T[0-9]{1,2}$")]


class Output(Record):
    model_config = ConfigDict(extra="forbid")


class Question(Output):
    question: Text


class Criterion(Output):
    id: CriterionId
    text: Text = Field(description="One observable behaviour")
    required: bool = True
    verify: Literal["test", "review"] = Field(
        "test", description="review: only where no test can show it"
    )


class Requirements(Output):
    summary: Text
    criteria: list[Criterion] = Field(min_length=1, max_length=50)
    out_of_scope: list[Text] = []
    assumptions: list[Text] = []
    open_questions: list[Text] = Field([], description="These stop the work until a person replies")


class Design(Output):
    approach: Text
    interfaces: list[Text] = Field([], description="Exact new or changed signatures")
    risks: list[Text] = []
    test_strategy: Text
    requirement_problems: list[Text] = Field(
        [], description="Criteria that cannot be met; these send the requirements back"
    )


class PlannedTask(Output):
    id: PlanId
    title: Line = Field(description="Imperative; it becomes the commit subject")
    instructions: Text
    criteria: list[CriterionId]
    depends_on: list[PlanId] = []


class Change(Output):
    summary: Text
    subject: Line | None = Field(None, description="An imperative commit subject for your change")


class Development(Change):
    pass


class Finding(Output):
    severity: Literal["blocker", "major", "minor"]
    file: Line = Field(description="Path from the repository's root")
    line: int | None = None
    problem: Text = Field(description="What goes wrong, and what would fix it")

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Citation(Output):
    criterion: CriterionId
    file: Line
    line: int = Field(ge=1)


class Review(Output):
    verdict: Literal["APPROVE", "REQUEST_CHANGES"]
    summary: Text
    findings: list[Finding] = Field(max_length=100)
    citations: list[Citation] = Field(
        [], max_length=100, description="Where each criterion marked verify=review is met"
    )

    @field_validator("findings")
    @classmethod
    def _say_what_to_change(cls, findings: list[Finding], info: ValidationInfo) -> list[Finding]:
        if not findings and info.data.get("verdict") == "REQUEST_CHANGES":
            raise ValueError("REQUEST_CHANGES needs a finding for each thing that must change")
        return findings


class Coverage(Output):
    criterion: CriterionId
    tests: list[Line] = Field(max_length=20, description="As in tests/test_a.py::TestB::test_c")


class Testing(Change):
    coverage: list[Coverage] = Field(max_length=50)


class Triage(Output):
    target: Literal["DEVELOPER_REWORK", "TESTING", "ARCHITECTURE", "REQUIREMENTS", "UNKNOWN"]
    reason: Text


class Release(Output):
    decision: Literal["GO", "NO_GO"]
    reason: Text
    notes: Text = Field(description="Release notes for the project's users")
    rollback: Text


class Duty(StrEnum):
    """The kinds of work that agents do."""

    REQUIREMENTS = "requirements"
    DESIGN = "design"
    DEVELOPMENT = "development"
    REVIEW = "review"
    TESTING = "testing"
    TRIAGE = "triage"
    RELEASE = "release"


@dataclass(frozen=True)
class Contract:
    agent: Agent
    files: dict[str, type[Output]]
    writes: bool = False


RESULT = "result.json"
PLAN = "tasks.jsonl"
# Any agent may stage this alone, in place of its contract's files.
QUESTION = "question.json"

CONTRACTS = {
    Duty.REQUIREMENTS: Contract(Agent.REQUIREMENT, {RESULT: Requirements}),
    Duty.DESIGN: Contract(Agent.ARCHITECT, {RESULT: Design, PLAN: PlannedTask}),
    Duty.DEVELOPMENT: Contract(Agent.DEVELOPER, {RESULT: Development}, writes=True),
    Duty.REVIEW: Contract(Agent.REVIEW, {RESULT: Review}),
    Duty.TESTING: Contract(Agent.TEST, {RESULT: Testing}, writes=True),
    Duty.TRIAGE: Contract(Agent.DEVELOPER, {RESULT: Triage}),
    Duty.RELEASE: Contract(Agent.RELEASE, {RESULT: Release}),
}


class _WithoutTitles(GenerateJsonSchema):
    """A title repeats the field's name, and an agent pays for it in every model call."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def schema_of(model: type[Record]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=_WithoutTitles)
