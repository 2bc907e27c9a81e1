"""A workflow's work as it stands, merged or not: for `show diff` and `export`."""

from clawline_orchestrator import tasks
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.state import State
from clawline_shared.contracts.core import Outcome
from clawline_shared.contracts.jobs import Export, Pinned, WorkSoFar
from clawline_shared.errors import ClawlineError


def unmerged(facts: Facts) -> list[str]:
    """Each open task's last commit. One that a gate refuses stays out of every history."""
    state = facts.state
    latest: dict[str, str] = {}
    for dispatch in state.dispatches.values():
        task, ended = state.tasks[state.runs[dispatch.run].task], dispatch.ended
        if task.visit != facts.workflow.visit or facts.finished(tasks.merge_key(task.key)):
            continue
        if ended and ended.commit and not (ended.facts.secrets or ended.facts.protected):
            latest[task.id] = ended.commit
    return list(latest.values())


def work_so_far(state: State) -> WorkSoFar:
    facts = Facts(state)
    if not (next(facts.results(Pinned), None) and (facts.diff.file_count or unmerged(facts))):
        raise ClawlineError("NO_WORK", f"{state.workflow.id} has changed nothing so far.")
    return WorkSoFar(
        repository=state.workflow.repository,
        base=facts.base,
        start=facts.start,
        commit=facts.candidate,
        unmerged=unmerged(facts),
    )


def export(state: State, branch: str | None) -> Export:
    workflow = state.workflow
    if workflow.outcome is Outcome.READY_FOR_OPERATIONS_HANDOFF:
        delivered = Facts(state).delivered_as
        raise ClawlineError("NOT_NOW", f"{workflow.id} is delivered, as the branch {delivered}.")
    work = work_so_far(state)
    if work.commit == work.start and not work.unmerged:
        raise ClawlineError("NO_WORK", f"{workflow.id} has added nothing to its branch so far.")
    name = branch or f"clawline/unverified/{workflow.id}"
    return Export(**work.model_dump(), path=workflow.path, branch=name)
