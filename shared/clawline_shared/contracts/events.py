"""Public events, as structured CloudEvents. Their text is masked before it is stored."""

from datetime import datetime
from typing import Any, Literal

from clawline_shared.contracts.core import Agent, Condition, Flow, Outcome, Phase, Record, Usage
from clawline_shared.contracts.evidence import CaseStatus, Harness
from clawline_shared.contracts.report import Proof

TYPE_PREFIX = "clawline."


class Submitted(Record):
    request: str
    repository: str
    flow: Flow
    budget: int


class Standing(Record):
    phase: Phase
    condition: Condition
    outcome: Outcome | None
    reason: str | None
    commit: str | None
    # For the audit: digests of the request, question or decision that led here.
    seals: dict[str, str] = {}


class TaskOpened(Record):
    task: str
    phase: Phase
    title: str
    agent: Agent | None


class TaskFinished(Record):
    task: str
    status: str
    summary: str
    evidence_sha256: str


class RunStarted(Record):
    task: str
    run: str
    agent: Agent
    deadline: datetime


class RunFinished(Record):
    task: str
    run: str
    code: str
    usage: Usage
    model: str | None


class RunNote(Record):
    task: str
    run: str
    code: str


class HarnessMeasured(Harness):
    task: str
    run: str
    agent: Agent


class GateJudged(Record):
    """A phase that judges the work has let it through, or sent it back."""

    phase: Phase
    passed: bool
    reason: str | None
    commit: str | None


class JudgedCriterion(Record):
    id: str
    text: str
    required: bool
    verify: Literal["test", "review"]
    proof: Proof
    tests: dict[str, CaseStatus | None]


class CriteriaJudged(Record):
    """Every criterion as it stands now. It replaces the list before it."""

    criteria: list[JudgedCriterion]


class Decided(Record):
    action: str
    actor: str
    note: str


class Consulted(Record):
    """The Manager was asked about a stop. It may come after the workflow's end."""

    usage: Usage


EVENT_TYPES: dict[str, type[Record]] = {
    "workflow.submitted": Submitted,
    "phase.entered": Standing,
    "workflow.waiting": Standing,
    "workflow.held": Standing,
    "workflow.resumed": Standing,
    "workflow.ended": Standing,
    "workflow.consulted": Consulted,
    "task.opened": TaskOpened,
    "task.finished": TaskFinished,
    "run.started": RunStarted,
    "run.finished": RunFinished,
    "repair.requested": RunNote,
    "result.ignored": RunNote,
    "harness.measured": HarnessMeasured,
    "gate.judged": GateJudged,
    "criteria.judged": CriteriaJudged,
    "person.decided": Decided,
}


class Event(Record):
    """`subject` is the workflow, and `workflowseq` counts its events from 1 with no gap."""

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str = "/clawline/orchestrator"
    type: str
    subject: str
    time: datetime
    datacontenttype: Literal["application/json"] = "application/json"
    workflowseq: int
    data: dict[str, Any]

    @property
    def name(self) -> str:
        return self.type.removeprefix(TYPE_PREFIX)
