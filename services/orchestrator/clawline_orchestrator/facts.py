"""What follows from a workflow's records. It is derived on each read, and never stored."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from clawline_orchestrator.records import Concern, Task, TaskStatus
from clawline_orchestrator.state import State
from clawline_shared.contracts.core import Phase, Record
from clawline_shared.contracts.evidence import DiffFacts, TestEvidence
from clawline_shared.contracts.jobs import (
    Assignment,
    Delivered,
    Environment,
    Merged,
    Pinned,
    TurnEnded,
)
from clawline_shared.contracts.outputs import (
    PLAN,
    Criterion,
    Duty,
    Finding,
    PlannedTask,
    Requirements,
    Review,
    Testing,
)

AResult = TypeVar("AResult", bound=Record)


@dataclass(frozen=True)
class Reviewed:
    """A review of everything between two commits."""

    task: Task
    since: str
    commit: str
    review: Review

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.review.findings if finding.severity != "minor"]

    @property
    def approved(self) -> bool:
        """Follows from the findings. The reviewer's own verdict is only a claim."""
        return not self.blocking


class Facts:
    def __init__(self, state: State) -> None:
        self.state = state
        self.workflow = state.workflow
        self.done = [task for task in state.tasks.values() if task.status is TaskStatus.DONE]
        self.visit = {
            task.key: task for task in state.tasks.values() if task.visit == self.workflow.visit
        }

    def finished(self, key: str) -> Task | None:
        """The task of this visit to the phase that has this key, once it is done."""
        task = self.visit.get(key)
        return task if task and task.status is TaskStatus.DONE else None

    def result(self, key: str, kind: type[AResult]) -> AResult | None:
        task = self.finished(key)
        return task.result if task and isinstance(task.result, kind) else None

    def results(self, kind: type[AResult]) -> Iterator[AResult]:
        """Every result of a kind, the latest first."""
        return (task.result for task in reversed(self.done) if isinstance(task.result, kind))

    def latest(self, duty: Duty) -> Task | None:
        return next((task for task in reversed(self.done) if task.duty is duty), None)

    @property
    def pinned(self) -> Pinned:
        return next(self.results(Pinned))

    @property
    def base(self) -> str:
        return self.pinned.commit

    @property
    def start(self) -> str:
        """The commits after this one are this workflow's own."""
        return self.pinned.start or self.base

    def kept(self, duty: Duty) -> bool:
        """Does a revision still go by what the workflow before it wrote?"""
        task = self.latest(duty)
        return bool(task and task.visit < 0)

    @property
    def delivered_as(self) -> str | None:
        for task in self.done:
            if task.work.kind == "deliver":
                result = task.result
                return result.branch if isinstance(result, Delivered) else self.workflow.branch
        return None

    @property
    def candidate(self) -> str:
        return self.state.candidate or self.base

    @property
    def diff(self) -> DiffFacts:
        """From the base to the candidate."""
        return next((each.facts for each in self.results(Merged) if each.commit), DiffFacts())

    @property
    def baseline(self) -> TestEvidence | None:
        """The latest, since intake may have started again."""
        return self.last_run_in(Phase.INTAKE)

    def last_run_in(self, phase: Phase) -> TestEvidence | None:
        runs = (task.result for task in reversed(self.done) if task.phase is phase)
        return next((run for run in runs if isinstance(run, TestEvidence)), None)

    @property
    def evidence(self) -> TestEvidence | None:
        """The latest test run of the candidate. A new commit voids the runs before it."""
        candidate = self.state.candidate
        return next((each for each in self.results(TestEvidence) if each.commit == candidate), None)

    @property
    def dependency_set(self) -> str | None:
        """Names the candidate's dependency files, if they would change what set-up installs."""
        if not (self.diff.dependencies and self._environment(self.candidate).project.setup):
            return None
        return hashlib.sha256("\0".join(self.diff.dependencies).encode()).hexdigest()

    @property
    def test_environment(self) -> Environment:
        """Set-up has network, so it runs only on the base or on a commit that was approved."""
        approved = (
            approval.commit or self.start
            for approval in self.state.approvals.values()
            if approval.concern is Concern.DEPENDENCIES
            and approval.action == "approve"
            and self.dependency_set in approval.items
        )
        return self._environment(next(approved, None) or self.base)

    @property
    def agent_environment(self) -> Environment:
        """The latest one whose set-up worked."""
        if self.workflow.revises and next(self.results(TestEvidence), None) is self.baseline:
            return self.test_environment  # Its branch may have added dependencies already.
        working = (run.setup_commit for run in self.results(TestEvidence) if not run.setup_failed)
        return self._environment(next(working, self.base))

    def _environment(self, commit: str) -> Environment:
        inferred = (each.project for each in self.results(Merged) if each.commit == commit)
        return Environment(project=next(inferred, None) or self.pinned.project, setup_commit=commit)

    @property
    def criteria(self) -> list[Criterion]:
        task = self.latest(Duty.REQUIREMENTS)
        return task.output(Requirements).criteria if task else []

    @property
    def agreed_criteria(self) -> list[Criterion]:
        """The last that passed their gate, and so went on to the architect."""
        passed = max((t.visit for t in self.done if t.duty is Duty.DESIGN), default=0)
        written = [t for t in self.done if t.duty is Duty.REQUIREMENTS and t.visit < passed]
        return written[-1].output(Requirements).criteria if written else []

    @property
    def plan(self) -> list[PlannedTask]:
        task = self.latest(Duty.DESIGN)
        return [PlannedTask.model_validate(line) for line in task.outputs[PLAN]] if task else []

    @property
    def coverage(self) -> dict[str, list[str]]:
        """The tests that the test-agent named for each criterion."""
        named: dict[str, list[str]] = {}
        if task := self.latest(Duty.TESTING):
            for entry in task.output(Testing).coverage:
                named.setdefault(entry.criterion, []).extend(entry.tests)
        return named

    @property
    def reviews(self) -> list[Reviewed]:
        return [
            Reviewed(task, task.work.since, task.work.commit, task.output(Review))
            for task in self.done
            if isinstance(task.work, Assignment) and task.work.since
        ]

    @property
    def subject(self) -> str:
        """Names what a review would judge now: the tree, and the tests named for each criterion."""
        tree = next((each.tree for each in self.results(Merged) if each.commit), None)
        named = sorted({(key, name) for key, names in self.coverage.items() for name in names})
        return hashlib.sha256(repr((tree or self.candidate, named)).encode()).hexdigest()

    @property
    def standing_refusal(self) -> Reviewed | None:
        """A review that refused this very subject, unless a person has let it go on since."""
        subject = self.subject
        for each in reversed(self.reviews):
            assert isinstance(each.task.work, Assignment)
            if each.task.work.subject == subject:
                overruled = self.accepted_unchanged(since=each.task.visit)
                return None if each.approved or overruled else each
        return None

    def accepted_unchanged(self, *, since: int) -> bool:
        return any(
            (each.concern, each.action) == (Concern.UNCHANGED, "approve") and each.visit >= since
            for each in self.state.approvals.values()
        )

    @property
    def reviewed_up_to(self) -> str:
        """The end of the unbroken chain of approved reviews that starts at the base."""
        end = self.base
        for reviewed in self.reviews:
            if reviewed.approved and reviewed.since == end:
                end = reviewed.commit
        return end

    @property
    def unreviewed_code(self) -> bool:
        """Has more than tests changed since the last approved review?"""
        approved = [each.task.visit for each in self.reviews if each.approved]
        return any(
            not task.result.facts.only_tests
            for task in self.done
            if isinstance(task.result, TurnEnded) and task.visit > max(approved, default=0)
        )

    def approved(self, concern: Concern, items: list[str]) -> bool:
        covered = {
            item
            for approval in self.state.approvals.values()
            if approval.concern is concern and approval.action == "approve"
            for item in approval.items
        }
        return covered.issuperset(items)

    def answered(self, concern: Concern) -> bool:
        return any(
            (each.concern, each.action, each.visit) == (concern, "answer", self.workflow.visit)
            for each in self.state.approvals.values()
        )
