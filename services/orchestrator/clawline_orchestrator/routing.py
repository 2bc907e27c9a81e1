"""The five steps of a turn: guard, classify, phase policy, legality, build. All are pure."""

from clawline_orchestrator import gates, judgements, people, runs
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.phases import POLICY
from clawline_orchestrator.records import Approval, Concern, Task, TaskStatus
from clawline_orchestrator.state import State
from clawline_orchestrator.steps import Ask, Finish, Hold, Move, Step, Work, consult
from clawline_shared.contracts.commands import TurnOutcome
from clawline_shared.contracts.core import Condition, Outcome, Phase
from clawline_shared.contracts.events import TaskOpened
from clawline_shared.contracts.outputs import QUESTION, Duty, Question
from clawline_shared.edges import EDGES
from clawline_shared.text import abridge

_REASON_LIMIT = 20_000


def guard(state: State) -> TurnOutcome | None:
    """Only an active workflow moves. For any other, this is how the turn ends."""
    condition = state.workflow.condition
    return None if condition is Condition.ACTIVE else TurnOutcome(condition)


def classify(facts: Facts) -> Step | None:
    """A task that failed or asked stops the phase. None leaves the decision to its policy."""
    for task in facts.visit.values():
        if task.status is TaskStatus.BLOCKED:
            question = task.output(Question, QUESTION).question
            if _declines(facts, task):
                return _unchanged(task, f"has changed nothing, and asks: {question}")
            return Ask(Concern.QUESTION, f"{task.agent} asks: {question}", [task.id], task.id)
        if task.status is TaskStatus.FAILED and task.failure:
            if task.failure.code == gates.NO_CHANGE:
                attempts = f'{task.strikes} attempts at "{task.title}"'
                return _unchanged(task, f"changed nothing in {attempts}.")
            if facts.workflow.only_check:
                return Finish(Outcome.CANCELLED, f"The check failed. {task.failure.message}")
            fixed = task.failure.code in people.MENDED_BY_COMMIT and not facts.workflow.base_branch
            cure = "\nThe base is on no branch, so name a new commit with `resume --base`."
            at_intake = task.phase is Phase.INTAKE
            return Hold(f"{task.title}: {task.failure.message}{cure * (fixed and at_intake)}")
    return None


def _declines(facts: Facts, task: Task) -> bool:
    """Is this question a developer's way to leave the tree alone? Only a first one may not be."""
    if task.duty is not Duty.DEVELOPMENT or task.progress:
        return False
    state = facts.state
    told = any(
        each.repair_of == gates.NO_CHANGE and state.runs[each.run].task == task.id
        for each in state.dispatches.values()
    )
    asked_before = any(each.task == task.id for each in state.approvals.values())
    return told or asked_before or task.phase is Phase.DEVELOPER_REWORK


def _unchanged(task: Task, what: str) -> Ask:
    text = (
        f"{task.agent} {what} Answer with what to do, or approve to go on with the tree as it is."
    )
    return Ask(Concern.UNCHANGED, text, [task.id], task.id)


def policy(facts: Facts) -> Step:
    return POLICY[facts.workflow.phase](facts)


def check(facts: Facts, step: Step) -> Step:
    """Replace a step that the edges, the caps or the evidence do not allow."""
    workflow = facts.workflow
    if isinstance(step, Move) and step.to not in EDGES[workflow.flow][workflow.phase]:
        return Hold(f"{workflow.phase} cannot lead to {step.to}.")
    delivering = step.to if isinstance(step, Move) else workflow.phase
    if delivering is Phase.FINAL_REPORT and (gap := gates.why_not_deliverable(facts)):
        return Hold(f"Delivery is refused: {gap}.")
    if isinstance(step, Move) and step.setback and step.is_return:
        rounds = workflow.returns.get(step.to, 0)
        if rounds and rounds % facts.state.settings.max_rounds == 0:
            text = (
                f"Work has gone back to {step.to} {rounds} times, and would again: "
                f"{step.setback.reason} Approve or answer to allow more rounds."
            )
            return consult(facts, Ask(Concern.CAP, text, [f"{step.to} {rounds}"])) or step
    return step


def build(state: State, step: Step) -> tuple[State, TurnOutcome]:
    """The records, jobs and events that carry the step out, in a draft for the store."""
    draft = state.draft(state.now)
    match step:
        case Work():
            return draft, _work(draft, step)
        case Move():
            _move(draft, step)
            # Opening the new phase's first tasks now saves a turn on every hand-off.
            first = policy(Facts(draft))
            if isinstance(first, Work):
                _work(draft, first)
            return draft, TurnOutcome.PROGRESSED
        case Ask():
            return draft, _ask(draft, step)
        case Hold(reason):
            draft.stand(Condition.HOLD, reason)
            return draft, TurnOutcome.HOLD
        case Finish(outcome, reason):
            draft.stand(Condition.TERMINAL, reason, outcome=outcome)
            return draft, TurnOutcome.TERMINAL


def _move(state: State, move: Move) -> None:
    workflow = state.workflow
    returns = dict(workflow.returns)
    if move.is_return:
        returns[move.to] = returns.get(move.to, 0) + 1
    judgements.tell_criteria(state)
    judgements.tell_gate(state, move)
    state.workflow = state.workflow.but(
        phase=move.to, visit=workflow.visit + 1, setback=move.setback, returns=returns
    )
    reason = abridge(move.setback.reason, _REASON_LIMIT) if move.setback else None
    state.stand(Condition.ACTIVE, reason, event="phase.entered")


def _work(state: State, work: Work) -> TurnOutcome:
    workflow = state.workflow
    opened = {task.key for task in state.tasks.values() if task.visit == workflow.visit}
    for new in work.tasks:
        if new.key not in opened:
            task = Task(
                id=f"t{len(state.tasks) + 1}",
                visit=workflow.visit,
                phase=workflow.phase,
                key=new.key,
                title=new.title,
                work=new.work,
            )
            state.put(task)
            title = state.public(task.title)
            event = TaskOpened(task=task.id, phase=task.phase, title=title, agent=task.agent)
            state.emit("task.opened", event)
    pending = [task for task in state.tasks.values() if task.status is TaskStatus.PENDING]
    if any(task.agent for task in pending) and state.over_budget:
        text = f"{state.usage().spent:,} tokens are spent, and the budget is {workflow.budget:,}."
        return _ask(state, Ask(Concern.BUDGET, text, []))
    for task in pending:
        runs.start(state, task)
    return TurnOutcome.RUNNING


def _ask(state: State, ask: Ask) -> TurnOutcome:
    approval = Approval(
        id=f"a{len(state.approvals) + 1}",
        concern=ask.concern,
        visit=state.workflow.visit,
        text=abridge(ask.text, _REASON_LIMIT),
        items=ask.items,
        commit=state.candidate,
        task=ask.task,
        opened_at=state.now,
    )
    state.put(approval)
    judgements.tell_criteria(state)
    state.stand(Condition.WAITING_HUMAN, approval.text)
    return TurnOutcome.NEEDS_TASK if ask.concern is Concern.NO_TASK else TurnOutcome.WAITING_HUMAN
