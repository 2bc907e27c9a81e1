"""A workflow's report. Every part says whether the host observed it or an agent claimed it."""

from enum import StrEnum
from typing import Literal

from clawline_shared.contracts.commands import Status
from clawline_shared.contracts.core import Agent, Phase, Record, Usage
from clawline_shared.contracts.evidence import CaseStatus, FileChange, Harness, TestEvidence
from clawline_shared.contracts.outputs import Citation, Criterion, Finding, Release


class Observed(Record):
    source: Literal["observed"] = "observed"


class Claimed(Record):
    source: Literal["claimed"] = "claimed"


class Proof(StrEnum):
    PROVEN = "proven"
    EXIT_CODE_ONLY = "exit code only"
    CLAIMED = "claimed"
    UNPROVEN = "unproven"


class CriterionResult(Record):
    """An agent wrote the criterion and named its tests. Their results are the host's."""

    source: Literal["observed", "claimed"]
    criterion: Criterion
    proof: Proof
    tests: dict[str, CaseStatus | None] = {}
    pass_without_change: list[str] = []
    citation: Citation | None = None

    @property
    def test_lines(self) -> list[str]:
        return [
            f"{name} {status or 'named'}"
            + " (also without the change)" * (name in self.pass_without_change)
            for name, status in self.tests.items()
        ]


class Diffstat(Observed):
    file_count: int
    added: int
    removed: int
    files: list[FileChange]


class TestRun(Observed):
    passes: bool
    summary: str
    evidence: TestEvidence


class ReviewClaim(Claimed):
    verdict: str
    summary: str


class ReviewRound(Observed):
    phase: Phase
    since: str
    commit: str
    approved: bool
    claim: ReviewClaim


class FindingFate(Claimed):
    finding: Finding
    commit: str
    fate: str


class ReleaseClaim(Claimed):
    release: Release


class Decision(Observed):
    question: str
    action: str
    actor: str
    note: str


class PhaseCost(Observed):
    phase: Phase
    seconds: float
    runs: int
    repairs: int
    usage: Usage
    cost: float | None


class AgentUsed(Observed):
    agent: Agent
    model: str | None
    harness: Harness | None


class Report(Record):
    status: Status
    request: str
    feedback: list[str] = []
    criteria: list[CriterionResult]
    diffstat: Diffstat | None
    baseline: TestRun | None
    tests: TestRun | None
    reviews: list[ReviewRound]
    findings: list[FindingFate]
    release: ReleaseClaim | None
    decisions: list[Decision]
    phases: list[PhaseCost]
    agents: list[AgentUsed]
