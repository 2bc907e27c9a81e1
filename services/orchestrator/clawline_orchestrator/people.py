"""What a person's commands do to a workflow. Pure, on a draft state."""

from datetime import datetime
from pathlib import PurePath

from clawline_orchestrator import runs
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.records import Approval, Concern, Revises, TaskStatus, Workflow
from clawline_orchestrator.state import State
from clawline_shared.contracts.commands import Action, Decide, Submit
from clawline_shared.contracts.core import Condition, Outcome, Phase
from clawline_shared.contracts.events import Decided, Submitted
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import repository_id
from clawline_shared.settings import Settings

MENDED_BY_COMMIT = {"BAD_PROJECT_FILE", "NO_TEST_COMMAND", "SETUP_FAILED", "BASELINE_CANNOT_RUN"}
# After these too, intake starts again, and so reads the repository's settings again.
_MENDED = {
    *MENDED_BY_COMMIT,
    "IMAGE_MISSING",
    "SERVICE_FAILED",
    "BASELINE_TIMED_OUT",
    "BAD_SETTING",
}


def submit(command: Submit, workflow_id: str, settings: Settings, now: datetime) -> State:
    state = new_workflow(command, workflow_id, settings, now)
    state.stand(Condition.ACTIVE, event="phase.entered")
    return state


def new_workflow(
    command: Submit,
    workflow_id: str,
    settings: Settings,
    now: datetime,
    revises: Revises | None = None,
) -> State:
    workflow = Workflow(
        id=workflow_id,
        repository=repository_id(command.repo),
        path=command.repo,
        home_node=settings.node,
        request=command.request.strip(),
        flow=command.flow,
        base_ref=command.base,
        base_branch=command.base_branch,
        branch=command.branch or f"clawline/{workflow_id}",
        test_command=command.test_command,
        checkpoints=command.checkpoints,
        budget=command.budget or settings.budget,
        submitted_by=command.actor,
        folder=command.folder,
        only_check=command.only_check,
        revises=revises,
        salt=command.command_id,
        created_at=now,
        updated_at=now,
    )
    state = State(workflow, settings, now)
    submitted = Submitted(
        request=state.public(workflow.request),
        repository=state.public(PurePath(workflow.path).name),
        flow=workflow.flow,
        budget=workflow.budget,
    )
    state.emit("workflow.submitted", submitted)
    return state


def choices(state: State) -> list[Action]:
    """What a person can do to the workflow now."""
    approval = state.open_approval
    match state.workflow.condition:
        case Condition.WAITING_HUMAN if approval and approval.concern is Concern.BUDGET:
            return ["resume", "reject", "cancel"]
        case Condition.WAITING_HUMAN if approval and approval.concern is Concern.BASELINE:
            return ["approve", "answer", "resume", "reject", "cancel"]
        case Condition.WAITING_HUMAN:
            return ["approve", "answer", "reject", "cancel"]
        case Condition.HOLD:
            return ["resume", "reject", "cancel"]
        case Condition.ACTIVE:
            # The branch may exist by now, and a cancelled workflow must have left none.
            return [] if state.workflow.phase is Phase.FINAL_REPORT else ["cancel"]
    return []


def decide(state: State, command: Decide) -> None:
    workflow, action, approval = state.workflow, command.action, state.open_approval
    if action == "cancel" and workflow.outcome is Outcome.CANCELLED:
        return
    _check(state, command)
    decided = Decided(
        action=action, actor=state.public(command.actor), note=state.public(command.note)
    )
    state.emit("person.decided", decided)
    asked = approval or Approval(
        id=f"a{len(state.approvals) + 1}",
        concern=Concern.UNASKED,
        visit=workflow.visit,
        text=workflow.reason or "",
        items=[],
        commit=state.candidate,
        task=None,
        opened_at=state.now,
    )
    state.put(
        asked.but(action=action, actor=command.actor, note=command.note, decided_at=state.now)
    )

    if action == "cancel":
        reason = f"Cancelled by {command.actor}. {command.note}"
        runs.end_workflow(state, Outcome.CANCELLED, reason.strip())
    elif action == "reject":
        no_go = asked.concern in (Concern.NO_GO, Concern.UNPROVEN)
        reason = f"Rejected by {command.actor}. {command.note}"
        runs.end_workflow(state, Outcome.RELEASE_NO_GO if no_go else Outcome.FAILED, reason.strip())
    else:
        state.workflow = workflow.but(budget=command.budget or workflow.budget)
        if action == "resume" and _restarts_intake(state, command, asked):
            state.workflow = state.workflow.but(
                base_ref=command.base or workflow.base_ref,
                base_branch=None if command.base else workflow.base_branch,
                test_command=command.test_command or workflow.test_command,
                visit=workflow.visit + 1,
            )
        else:
            _unblock_tasks(state, asked, action)
        state.stand(Condition.ACTIVE)


def _check(state: State, command: Decide) -> None:
    workflow, allowed = state.workflow, choices(state)
    if command.action not in allowed:
        standing = workflow.outcome or f"{workflow.condition} in {workflow.phase}"
        cure = f" You can {', '.join(allowed)}." if allowed else ""
        raise ClawlineError(
            "NOT_NOW", f"{workflow.id} is {standing}, so it takes no `{command.action}`.{cure}"
        )
    if command.action == "answer" and not command.note.strip():
        raise ClawlineError("EMPTY_ANSWER", "The answer is empty. Say what the agent should do.")
    at_intake = command.action == "resume" and workflow.phase is Phase.INTAKE
    if (command.base or command.test_command) and not at_intake:
        raise ClawlineError(
            "NOT_NOW",
            "The base and the test command are fixed after intake. Start a new workflow.",
        )
    spent = state.usage().spent
    raising = command.action == "resume" and (state.open_approval or command.budget)
    if raising and (command.budget or workflow.budget) <= spent:
        raise ClawlineError(
            "BUDGET_SPENT", f"{spent:,} tokens are spent. Resume with a --budget above that."
        )


def _restarts_intake(state: State, command: Decide, asked: Approval) -> bool:
    """Intake stopped on the repository's own set-up, so it starts over from the branch's tip."""
    failures = [task.failure.code for task in Facts(state).visit.values() if task.failure]
    mended = asked.concern is Concern.BASELINE or not _MENDED.isdisjoint(failures)
    changed = bool(command.base or command.test_command)
    return state.workflow.phase is Phase.INTAKE and (mended or changed)


def _unblock_tasks(state: State, asked: Approval, action: Action) -> None:
    for task in Facts(state).visit.values():
        held = asked.concern is Concern.UNASKED and task.status is TaskStatus.FAILED
        if task.id == asked.task and asked.concern is Concern.UNCHANGED and action == "approve":
            runs.finish_task(state, task.but(status=TaskStatus.DONE, failure=None))
        elif held or task.id == asked.task:
            state.put(task.reopened())
