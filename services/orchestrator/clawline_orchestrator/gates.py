"""Verdicts, computed from what the host observed."""

import graphlib
from collections import Counter

from clawline_orchestrator.facts import Facts
from clawline_orchestrator.records import Concern
from clawline_shared.contracts.core import Failure, Flow
from clawline_shared.contracts.evidence import Check, TestEvidence
from clawline_shared.contracts.jobs import Assignment, Cited, TurnEnded
from clawline_shared.contracts.outputs import Criterion, Duty, PlannedTask, Release
from clawline_shared.contracts.report import CriterionResult, Proof
from clawline_shared.text import listed, one_line

NO_CHANGE = "NO_CHANGE"
IGNORED_FILES = "IGNORED_FILES"
MAX_PLANNED_TASKS = 30


def requirement_faults(criteria: list[Criterion]) -> list[str]:
    faults = [f"{name} is used twice." for name in _repeated([each.id for each in criteria])]
    if not any(criterion.required for criterion in criteria):
        faults.append("No criterion is required, so nothing would have to be proven.")
    return faults


def softened(before: list[Criterion], after: list[Criterion]) -> list[str]:
    """Required criteria that no longer stand. Code cannot tell what new wording gives up."""
    kept = {(*each.text.split(),): each for each in after}
    by_id = {each.id: each for each in after}
    lines = []
    for old in (each for each in before if each.required):
        same = kept.get((*old.text.split(),))
        if same and same.required and same.verify in ("test", old.verify):
            continue
        fate = "is dropped"
        if new := same or by_id.get(old.id):
            need = "required" if new.required else "optional"
            fate = f"is now {need}, by {new.verify}: {one_line(new.text, 1000)}"
        lines.append(f'{old.id} "{one_line(old.text, 1000)}" {fate}')
    return lines


def plan_faults(plan: list[PlannedTask], criteria: list[Criterion]) -> list[str]:
    ids = [task.id for task in plan]
    known = {criterion.id for criterion in criteria}
    covered = {name for task in plan for name in task.criteria}
    needed = {name for task in plan for name in task.depends_on}
    faults = [
        *(f"{name} is used twice." for name in _repeated(ids)),
        *(f"No task covers {name}." for name in sorted(known - covered)),
        *(f"{name} is not a criterion." for name in sorted(covered - known)),
        *(f"A task depends on {name}, which is no task." for name in sorted(needed - set(ids))),
    ]
    if len(plan) > MAX_PLANNED_TASKS:
        faults.append(f"There are {len(plan)} tasks, and the limit is {MAX_PLANNED_TASKS}.")
    try:
        _graph(plan).prepare()
    except graphlib.CycleError as cycle:
        faults.append(f"The tasks form a cycle: {' -> '.join(cycle.args[1])}.")
    return faults


def in_merge_order(plan: list[PlannedTask]) -> list[PlannedTask]:
    """The architect's order, except that a task follows those that it depends on."""
    graph = _graph(plan)
    graph.prepare()
    ordered = []
    while ready := set(graph.get_ready()):
        ordered += [task for task in plan if task.id in ready]
        graph.done(*ready)
    return ordered


def change_objection(assignment: Assignment, ended: TurnEnded) -> Failure | None:
    """Judged before a commit is merged, so that a refused one never enters the history."""
    if ended.facts.secrets:
        return Failure(
            code="SECRET_ADDED",
            message=f"The change adds a credential: {listed(ended.facts.secrets)}. "
            "Remove it. Read real ones from the environment, and build fake ones at run time.",
        )
    if ended.facts.protected:
        return Failure(
            code="PROTECTED_PATH",
            message=f"The change touches protected paths: {listed(ended.facts.protected)}. "
            "Put them back as they were.",
        )
    if ended.facts.lfs:
        return Failure(
            code="LFS_CONTENT",
            message=f"Git LFS keeps these paths: {listed(ended.facts.lfs)}. A commit can hold only "
            "their pointers. Put them back as they were, and delete new ones.",
        )
    if assignment.duty is Duty.DEVELOPMENT and not ended.commit:
        return Failure(
            code=NO_CHANGE,
            message="No file under repo/ changed, so the task is not complete. Make the change, "
            "or say in .agent-raw/question.json why none is needed.",
        )
    return None


def ignored_notice(ended: TurnEnded) -> Failure:
    return Failure(
        code=IGNORED_FILES,
        message="Git ignores these new files, so the change lacks them: "
        f"{listed(ended.ignored, 30)}. Move or unignore any that it needs, and delete the rest.",
    )


def baseline_doubt(run: TestEvidence) -> str | None:
    """Old failures are excused. So a person must see a baseline that would excuse too much."""
    doubts = [
        f"The {check.name} command already exits with {check.exit_code} on the base commit, so it "
        f"would not guard the change. It says: {check.last_words or 'nothing'}"
        for check in run.checks
        if check.exit_code
    ]
    return " ".join(filter(None, [_doubt_of_tests(run), *doubts])) or None


def _doubt_of_tests(run: TestEvidence) -> str | None:
    results = run.results
    if results is None:
        if run.ran_nothing or not run.exit_code:
            return None
        return (
            f"The test command already exits with {run.exit_code} on the base commit, and gives no "
            "per-test results, so the change would have to make it exit with 0."
        )
    if results.unloaded:
        return (
            "These test modules cannot be loaded on the base commit: "
            f"{listed(results.unloaded, 30)}. Their tests would not guard the change."
        )
    if not results.passed and (results.failed or results.skipped):
        return (
            f"No test passes on the base commit ({results.failed} failed, {results.skipped} "
            "skipped), so none would guard the change."
        )
    return None


def why_tests_fail(run: TestEvidence, baseline: TestEvidence | None) -> str | None:
    """None if the run passes."""
    if check := failed_check(run, baseline):
        return f"The {check.name} check, `{check.command}`, exited with {check.exit_code}."
    if run.setup_failed:
        return "The set-up of dependencies failed."
    if run.timed_out:
        return "The tests ran past their deadline."
    results = run.results
    if results is None:
        if run.exit_code:
            return f"The test command exited with {run.exit_code}, with no per-test results."
        if baseline and baseline.results:
            return "The test command wrote no per-test results, though it does on the base commit."
        return "The test command ran no test, or skipped them all." if run.ran_nothing else None
    if results.new_failures:
        return f"These tests fail: {listed(results.new_failures)}."
    if not results.passed:
        return "No test passed."
    if run.exit_code and not results.failed:
        return f"The test command exited with {run.exit_code}, though no test failed."
    return None


def failed_check(run: TestEvidence, baseline: TestEvidence | None) -> Check | None:
    """One that fails on the base too is excused, as a person agreed at intake."""
    excused = {check.name for check in baseline.checks if check.exit_code} if baseline else set()
    return next((c for c in run.checks if c.exit_code and c.name not in excused), None)


def describe_tests(run: TestEvidence) -> str:
    checks = (f"{each.name} {'fails' if each.exit_code else 'passes'}" for each in run.checks)
    return "; ".join([_describe_results(run), *checks])


def _describe_results(run: TestEvidence) -> str:
    if run.setup_failed:
        return "set-up failed"
    if run.results is None:
        return f"exit code {run.exit_code}; no per-test results, so this evidence is weaker"
    results = run.results
    text = f"{results.passed} passed, {results.failed} failed, {results.skipped} skipped"
    if results.failed and not results.new_failures:
        text += "; these failures are already on the base commit"
        if run.exit_code:
            text += f", and are taken to explain exit code {run.exit_code}"
            text += ", so anything else that the command checks is unproven"
    return text + (f"; flaky: {listed(run.flaky)}" if run.flaky else "")


def criterion_results(facts: Facts) -> list[CriterionResult]:
    """How well each criterion is shown to hold at the candidate."""
    run, coverage = facts.evidence, facts.coverage
    cited = (each for each in facts.results(Cited) if each.commit == facts.candidate)
    citations = {citation.criterion: citation for each in cited for citation in each.found}

    def judge(criterion: Criterion) -> CriterionResult:
        result = CriterionResult(source="observed", criterion=criterion, proof=Proof.UNPROVEN)
        if criterion.verify == "review":
            citation = citations.get(criterion.id)
            claimed = result.but(source="claimed", proof=Proof.CLAIMED, citation=citation)
            return claimed if citation else result
        names = coverage.get(criterion.id, [])
        if not (run and names):
            return result
        if run.results is None:
            proof = Proof.UNPROVEN if why_tests_fail(run, facts.baseline) else Proof.EXIT_CODE_ONLY
            return result.but(source="claimed", proof=proof, tests=dict.fromkeys(names))
        tests = {name: run.results.named.get(name, "missing") for name in names}
        proven = set(tests.values()) == {"passed"}
        return result.but(
            proof=Proof.PROVEN if proven else Proof.UNPROVEN,
            tests=tests,
            pass_without_change=[
                name
                for name in tests
                if tests[name] == "passed" and name in run.named_pass_without_change
            ],
        )

    return [judge(criterion) for criterion in facts.criteria]


def unproven(facts: Facts) -> list[CriterionResult]:
    results = criterion_results(facts)
    return [each for each in results if each.proof is Proof.UNPROVEN and each.criterion.required]


def at_candidate(facts: Facts, results: list[CriterionResult]) -> list[str]:
    """A waiver of these criteria holds for this commit only."""
    return [f"{result.criterion.id}@{facts.candidate}" for result in results]


def why_not_deliverable(facts: Facts) -> str | None:
    """The last check before a branch is made. It trusts nothing that the phases concluded."""
    if not facts.diff.file_count:
        return "nothing has changed"
    if not facts.evidence or why_tests_fail(facts.evidence, facts.baseline):
        return "the candidate has no passing test run"
    if facts.reviewed_up_to != facts.candidate:
        return "the approved reviews do not reach the candidate"
    if facts.workflow.flow is Flow.FAST:
        return None
    if not facts.approved(Concern.UNPROVEN, at_candidate(facts, unproven(facts))):
        return "required criteria are unproven"
    release = facts.latest(Duty.RELEASE)
    if not (release and isinstance(release.work, Assignment)):
        return "there is no release decision"
    go = release.output(Release).decision == "GO" or facts.approved(Concern.NO_GO, [release.id])
    return None if go and release.work.commit == facts.candidate else "the candidate has no GO"


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _graph(plan: list[PlannedTask]) -> "graphlib.TopologicalSorter[str]":
    return graphlib.TopologicalSorter({task.id: task.depends_on for task in plan})
