"""From agents' commits to a tested candidate: schedule, merge in order, verify."""

from clawline_orchestrator import gates, tasks
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.records import Concern, Setback, TaskStatus
from clawline_orchestrator.steps import Ask, Finish, Move, NewTask, Step, Work, consult
from clawline_shared.contracts.core import Flow, Outcome, Phase
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import Assignment, Merged
from clawline_shared.text import listed


def carry_out_plan(facts: Facts) -> Work | None:
    """Start what is ready, and merge what is next. None once every task has landed."""
    landed: set[str] = set()
    wanted: list[NewTask] = []
    busy = sum(
        bool(task.agent) and task.status is not TaskStatus.DONE for task in facts.visit.values()
    )
    plan = gates.in_merge_order(facts.plan)
    for position, planned in enumerate(plan):
        key, conflict = _current_try(facts, planned.id)
        if key not in facts.visit:
            if landed.issuperset(planned.depends_on) and busy < facts.state.settings.max_parallel:
                wanted.append(tasks.planned(facts, key, planned, conflict))
                busy += 1
        elif facts.finished(key) and len(landed) == position:
            if merge := _merge_of(facts, key):
                wanted.append(merge)
            else:
                landed.add(planned.id)
    return None if len(landed) == len(plan) else Work(wanted)


def _current_try(facts: Facts, key: str) -> tuple[str, tuple[str, str] | None]:
    """A conflict gives a task one more try, on the merged tree. Merging in order, that lands."""
    merged = facts.result(tasks.merge_key(key), Merged)
    first = facts.visit.get(key)
    if merged and not merged.commit and first and first.commit:
        assert isinstance(first.work, Assignment)
        return f"{key} again", (first.work.commit, first.commit)
    return key, None


def carry_out(facts: Facts, task: NewTask) -> Work | None:
    """Run one task that writes, and merge it. None once it has landed."""
    if not facts.finished(task.key):
        return Work([task])
    merge = _merge_of(facts, task.key)
    return Work([merge]) if merge else None


def _merge_of(facts: Facts, key: str) -> NewTask | None:
    commit = facts.visit[key].commit
    if commit and not facts.finished(tasks.merge_key(key)):
        return tasks.merge(facts, key, commit)
    return None


def verify(facts: Facts) -> Step | None:
    """Gate the candidate. None if it passes."""
    testing = facts.workflow.phase is Phase.TESTING

    def back(setback: Setback) -> Move:
        return Move(Phase.FAILURE_TRIAGE if testing else Phase.DEVELOPER_REWORK, setback)

    def approval(concern: Concern, text: str, items: list[str]) -> Step | None:
        author = Phase.TESTING if testing else Phase.DEVELOPER_REWORK
        refused = Setback(reason="follow the person's answer", owner=author, by_person=True)
        return consult(facts, Ask(concern, text, items), if_answered=back(refused))

    diff = facts.diff
    if not diff.file_count:
        if facts.accepted_unchanged(since=facts.workflow.visit):
            return Finish(Outcome.CANCELLED, "No change was needed, so there is no branch.")
        reason = "The tree equals the base commit, so the request is not met."
        return back(Setback(reason=reason, owner=Phase.DEVELOPER_REWORK))
    if facts.dependency_set and (
        step := approval(
            Concern.DEPENDENCIES,
            f"Dependency files changed: {listed(diff.dependencies)}. "
            "Approve to run set-up on this commit, with network.",
            [facts.dependency_set],
        )
    ):
        return step

    run = facts.result(tasks.TESTS, TestEvidence)
    if run is None:
        last_tests = testing or facts.workflow.flow is Flow.FAST
        return Work([tasks.tests(facts, try_on_base=last_tests)])
    if failure := gates.why_tests_fail(run, facts.baseline):
        # A failing test may be the code's fault or its own. Any other failure is the last hand's.
        plain = not (run.results and run.results.new_failures)
        owner = Phase.TESTING if testing and plain else None
        log = tasks.log_section(run, facts.baseline)
        return back(Setback(reason=failure, sections=[log], owner=owner))

    weakened = [f"changed {name}" for name in diff.test_setup]
    if run.results:
        weakened += [f"removed {name}" for name in run.results.removed]
        weakened += [f"skipped {name}" for name in run.results.newly_skipped]
    weakened += [f"altered {name}" for name in run.altered]
    new = [item for item in weakened if not facts.approved(Concern.WEAKENED_TESTS, [item])]
    text = f"The change may weaken the tests: {listed(new, len(new))}. Approve to accept that."
    return approval(Concern.WEAKENED_TESTS, text, new)
