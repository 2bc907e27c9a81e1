"""A second round: a new workflow that keeps a delivered one's requirements, design and branch."""

from datetime import datetime

from clawline_orchestrator import people, runs
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.records import Concern, Revises
from clawline_orchestrator.state import State
from clawline_shared.contracts.commands import Revise, Submit
from clawline_shared.contracts.core import Condition, Outcome
from clawline_shared.contracts.events import TaskOpened
from clawline_shared.contracts.jobs import Continuing
from clawline_shared.contracts.outputs import Duty
from clawline_shared.errors import ClawlineError

_KEPT = (Duty.REQUIREMENTS, Duty.DESIGN, Duty.TESTING)
# These name the content that they cover, so they still hold where that is unchanged.
_LASTING = (Concern.DEPENDENCIES, Concern.WEAKENED_TESTS, Concern.BASELINE)


def revise(earlier: State, command: Revise, workflow_id: str, now: datetime) -> State:
    old, facts = earlier.workflow, Facts(earlier)
    if old.outcome is not Outcome.READY_FOR_OPERATIONS_HANDOFF or not facts.delivered_as:
        cure = "`clawline export` gives its work." if old.outcome else "See `clawline status`."
        raise ClawlineError("NOT_NOW", f"{old.id} has delivered no branch to revise. {cure}")
    submit = Submit(
        **command.model_dump(include={"command_id", "actor"}),
        **old.model_dump(include={"request", "flow", "branch", "test_command", "folder"}),
        repo=old.path,
        base=command.onto or facts.base,
        base_branch=command.onto_branch if command.onto else old.base_branch,
        budget=command.budget,
    )
    revises = Revises(
        workflow=old.id,
        feedback=[*(old.revises.feedback if old.revises else []), command.feedback.strip()],
        continuing=Continuing(since=facts.base, delivered_as=facts.delivered_as),
    )
    state = people.new_workflow(submit, workflow_id, earlier.settings, now, revises)
    for approval in earlier.approvals.values():
        lasting = approval.concern in _LASTING and approval.action == "approve"
        if lasting or (approval.action == "answer" and approval.concern is Concern.QUESTION):
            number = len(state.approvals) + 1
            state.put(approval.but(id=f"a{number}", visit=0, commit=None, task=None))
    state.stand(Condition.ACTIVE, event="phase.entered")
    # Their visits come before any of this workflow's own, in the same order.
    for visit, duty in enumerate(_KEPT, -len(_KEPT)):
        if task := facts.latest(duty):
            task = task.but(
                id=f"t{len(state.tasks) + 1}",
                visit=visit,
                title=f"Keep the {duty} of {old.id}",
                work=task.work.but(sections=[]),
                result=None,
                progress=None,
            )
            state.emit(
                "task.opened",
                TaskOpened(task=task.id, phase=task.phase, title=task.title, agent=None),
            )
            runs.finish_task(state, task)
    return state
