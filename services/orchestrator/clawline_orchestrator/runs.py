"""A run's life: dispatch, claim, repair, retry, hand over, close. Pure, on a draft state."""

from datetime import timedelta
from typing import Any

from clawline_orchestrator import gates, tasks
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.records import Dispatch, Run, Task, TaskStatus, evidence_digest
from clawline_orchestrator.state import State
from clawline_shared.bus.subjects import ANY_NODE
from clawline_shared.contracts.core import Condition, Failure, Outcome, Scope, Usage
from clawline_shared.contracts.events import (
    HarnessMeasured,
    RunFinished,
    RunNote,
    RunStarted,
    TaskFinished,
)
from clawline_shared.contracts.evidence import Harness, TestEvidence
from clawline_shared.contracts.jobs import (
    Assignment,
    Close,
    Ending,
    Ingest,
    Ingested,
    Job,
    Merged,
    Section,
    Settlement,
    Test,
    Turn,
    TurnEnded,
    Work,
)
from clawline_shared.contracts.outputs import QUESTION
from clawline_shared.text import abridge, listed, one_line

MAX_LOSSES = 5
MAX_HANDOVERS = 3
# However late a repair turn starts, it gets this long.
_REPAIR_SECONDS = 120

_STOPPED_BY = {
    Ending.DEADLINE: "It ran past its deadline (CLAWLINE_RUN_SECONDS).",
    Ending.CONTEXT_FULL: "It filled the model's context.",
    Ending.INTERRUPTED: "Its Gateway or sandbox restarted, or stopped it.",
    Ending.BUDGET: "It used up its tokens (CLAWLINE_RUN_BUDGET).",
}
_TRUNCATED = Failure(
    code="OUTPUT_TRUNCATED",
    message="The reply was cut at the model's output limit. Go on in smaller steps.",
)


def start(state: State, task: Task) -> None:
    run_id = f"r{len(state.runs) + 1}"
    session = task.agent and f"agent:{task.agent}:{state.workflow.id}:{task.id}:{run_id}"
    run = Run(id=run_id, task=task.id, session=session)
    state.put(task.but(status=TaskStatus.RUNNING))
    if isinstance(task.work, Assignment):
        _dispatch(state, run, None)
    else:
        node = ANY_NODE if isinstance(task.work, Test) else state.workflow.home_node
        state.put(run.but(job=_send(state, run, task.work, node)))


def claim(state: State, job: Job, node: str) -> float:
    """Begin the lease, and give the seconds that the job may take."""
    run, settings = state.runs[job.scope.run], state.settings
    seconds = settings.run_seconds
    if isinstance(job.work, Test):
        # Two each for set-up, the tests, the base's and the test-agent's; and one on the base.
        project = job.work.environment.project
        seconds = (9 + len(project.checks)) * (project.test_seconds or settings.test_seconds)
    elif isinstance(job.work, Turn) and run.deadline:
        seconds = max((run.deadline - state.now).total_seconds(), min(seconds, _REPAIR_SECONDS))
    elif not isinstance(job.work, Turn):
        seconds = max(seconds, 900)
    deadline = state.now + timedelta(seconds=seconds)
    if run.started_at is None:
        state.put(run.but(node=node, started_at=state.now, deadline=deadline))
        if agent := state.tasks[run.task].agent:
            started = RunStarted(task=run.task, run=run.id, agent=agent, deadline=deadline)
            state.emit("run.started", started)
    elif isinstance(job.work, Turn):
        state.put(run.but(deadline=deadline))
    return seconds


def spend(state: State, job: Job, usage: Usage) -> None:
    dispatch = state.dispatches.get(job.id)
    if dispatch and usage.total > dispatch.usage.total:
        state.put(dispatch.but(usage=usage))


def must_wrap_up(state: State, job: Job) -> bool:
    spent = state.usage(job.scope.run).spent
    return isinstance(job.work, Turn) and (state.over_budget or spent >= state.settings.run_budget)


def settle(state: State, job: Job, settlement: Settlement, outputs: dict[str, Any]) -> None:
    """Take a current job's result. `outputs` is the content of the artifacts that it names."""
    run = state.runs[job.scope.run]
    task = state.tasks[run.task]
    match settlement.result:
        case None:
            failure = settlement.failure or Failure(code="INTERNAL", message="It gave no result.")
            _hold(state, run, task, failure)
        case TurnEnded() as ended:
            state.put(state.dispatches[job.id].but(ended=ended))
            _after_turn(state, run, task, ended)
        case Ingested(rejections=[first, *_]) as ingested:
            lines = [
                f"- {each.path}: {text}" for each in ingested.rejections for text in each.errors
            ]
            message = "\n".join(["The output is invalid:", *lines])
            _repair(state, run, task, Failure(code=first.code, message=message))
        case Ingested(artifacts=artifacts):
            last = state.dispatches_of(run.id)[-1].ended
            task = task.but(artifacts=artifacts, outputs=outputs)
            if last and QUESTION in artifacts:
                task = task.but(status=TaskStatus.BLOCKED, progress=last.commit)
            else:
                task = task.but(status=TaskStatus.DONE, result=last)
            _end(state, run.but(artifacts=artifacts), task, task.status)
        case result:
            _end(state, run, task.but(status=TaskStatus.DONE, result=result), TaskStatus.DONE)


def lose(state: State, job: Job, *, overdue: bool) -> None:
    """The worker vanished, or went on past its deadline. A retry starts in a fresh folder."""
    run = state.runs[job.scope.run]
    task = state.tasks[run.task]
    state.revoked.append(job.id)
    if overdue:
        return _strike(state, run, task, Failure(code="DEADLINE", message="It never finished."))
    return _retry(state, run, task, Failure(code="LEASE_LOST", message="Its worker vanished."))


def ignore(state: State, job: Job, settlement: Settlement) -> None:
    """A result from a superseded run is recorded, and changes nothing."""
    if settlement.result:
        note = RunNote(task=job.scope.task, run=job.scope.run, code=settlement.result.kind)
        state.emit("result.ignored", note)


def note_harness(state: State, dispatch_id: str, harness: Harness) -> None:
    dispatch = state.dispatches[dispatch_id]
    state.put(dispatch.but(harness=harness))
    place = {"task": state.runs[dispatch.run].task, "run": dispatch.run, "agent": dispatch.agent}
    state.emit("harness.measured", HarnessMeasured(**place, **harness.model_dump()))


def end_workflow(state: State, outcome: Outcome, reason: str) -> None:
    for run in list(state.runs.values()):
        if run.job:
            state.revoked.append(run.job)
            _end(state, run, state.tasks[run.task].but(status=TaskStatus.CANCELLED), "CANCELLED")
    for task in list(state.tasks.values()):
        if task.status is TaskStatus.PENDING:
            finish_task(state, task.but(status=TaskStatus.CANCELLED))
    if approval := state.open_approval:
        state.put(approval.but(action="withdrawn", decided_at=state.now))
    state.stand(Condition.TERMINAL, reason, outcome=outcome)


def finish_task(state: State, task: Task) -> None:
    state.put(task)
    finished = TaskFinished(
        task=task.id,
        status=task.status,
        summary=state.public(_summary(task)),
        evidence_sha256=evidence_digest(task),
    )
    state.emit("task.finished", finished)


def _after_turn(state: State, run: Run, task: Task, ended: TurnEnded) -> None:
    assert isinstance(task.work, Assignment)
    match ended.ending:
        case Ending.UNAVAILABLE:
            failure = Failure(code=ended.ending, message=ended.detail)
            _hold(state, run, task.but(progress=ended.commit), failure)
        case Ending.CRASHED:
            _strike(state, run, task, Failure(code=ended.ending, message=ended.detail))
        case Ending.TRUNCATED:
            _repair(state, run, task, _TRUNCATED)
        case Ending.FINISHED:
            if ended.ignored and not (ended.asked or _was_told(state, run, gates.IGNORED_FILES)):
                return _tell(state, run, gates.ignored_notice(ended))
            if not ended.asked and (objection := gates.change_objection(task.work, ended)):
                return _repair(state, run, task, objection)
            turn = len(state.dispatches_of(run.id))
            ingest = Ingest(duty=task.work.duty, turn=turn, asked=ended.asked)
            state.put(run.but(job=_send(state, run, ingest, run.node, turn)))
        case _:
            _hand_over(state, run, task, ended)
    return None


def _repair(state: State, run: Run, task: Task, failure: Failure) -> None:
    """Tell the agent the exact errors, in the same session. "No change" is said only once."""
    # A notice of ignored files is no fault, and uses none of the repair turns.
    turns = sum(each.repair_of != gates.IGNORED_FILES for each in state.dispatches_of(run.id))
    told = failure.code == gates.NO_CHANGE and _was_told(state, run, failure.code)
    if told or turns > state.settings.max_repairs:
        return _strike(state, run, task, failure)
    return _tell(state, run, failure)


def _tell(state: State, run: Run, failure: Failure) -> None:
    state.emit("repair.requested", RunNote(task=run.task, run=run.id, code=failure.code))
    _dispatch(state, run, failure)


def _was_told(state: State, run: Run, code: str) -> bool:
    return any(each.repair_of == code for each in state.dispatches_of(run.id))


def _hand_over(state: State, run: Run, task: Task, ended: TurnEnded) -> None:
    """Work that has moved on is continued in a new session, and not started again."""
    cause = _STOPPED_BY[ended.ending]
    interrupted = ended.ending is Ending.INTERRUPTED
    waits_for_budget = ended.ending is Ending.BUDGET and state.over_budget
    if ended.commit and ended.commit != task.progress:
        files = listed([file.path for file in ended.facts.files], 30)
        note = f"An earlier session stopped early. {cause} Its work is in the tree: {files}."
        note += f"\nIts last words: {ended.detail}" if ended.detail else ""
        task = task.but(progress=ended.commit, note=note)
        if not (waits_for_budget or interrupted) and task.handovers < MAX_HANDOVERS:
            task = task.but(status=TaskStatus.PENDING, handovers=task.handovers + 1)
            return _end(state, run, task, ended.ending)
    if interrupted:
        return _retry(state, run, task, Failure(code=ended.ending, message=cause))
    if waits_for_budget:
        return _end(state, run, task.but(status=TaskStatus.PENDING), ended.ending)
    return _strike(state, run, task, Failure(code=ended.ending, message=cause))


def _retry(state: State, run: Run, task: Task, failure: Failure) -> None:
    """The agent was not at fault, so no attempt is used."""
    task = task.but(losses=task.losses + 1)
    if task.losses < MAX_LOSSES:
        return _end(state, run, task.but(status=TaskStatus.PENDING), failure.code)
    message = f"{failure.message} That was the {task.losses}th time. See the services' logs."
    return _hold(state, run, task, failure.but(message=message))


def _strike(state: State, run: Run, task: Task, failure: Failure) -> None:
    task = task.but(strikes=task.strikes + 1, note=f"An earlier attempt failed. {failure.message}")
    if task.strikes < state.settings.max_attempts:
        return _end(state, run, task.but(status=TaskStatus.PENDING), failure.code)
    message = f"{task.strikes} attempts failed. The last: {failure.message}"
    return _hold(state, run, task, failure.but(message=message))


def _hold(state: State, run: Run, task: Task, failure: Failure) -> None:
    _end(state, run, task.but(status=TaskStatus.FAILED, failure=failure), failure.code)


def _end(state: State, run: Run, task: Task, code: str) -> None:
    state.put(run.but(job=None, ended_at=state.now, code=code))
    if run.session and run.node:
        _send(state, run, Close(session=run.session), run.node)
        last = state.dispatches_of(run.id)[-1].ended
        finished = RunFinished(
            task=task.id,
            run=run.id,
            code=code,
            usage=state.usage(run.id),
            model=last.model if last else None,
        )
        state.emit("run.finished", finished)
    if task.status is TaskStatus.PENDING:
        state.put(task)
    else:
        finish_task(state, task)


def _dispatch(state: State, run: Run, repair: Failure | None) -> None:
    task, facts = state.tasks[run.task], Facts(state)
    assert isinstance(task.work, Assignment)
    assert task.agent
    assert run.session
    number = len(state.dispatches_of(run.id)) + 1
    turn = Turn(
        assignment=task.work.but(sections=[*_standing_sections(state, task), *task.work.sections]),
        phase=task.phase,
        title=task.title,
        session=run.session,
        attempt=sum(each.task == task.id and each.id != run.id for each in state.runs.values()) + 1,
        number=number,
        environment=facts.agent_environment,
        author=facts.pinned.author,
        progress=task.progress,
        repair=repair and abridge(repair.message, 8000),
    )
    job = _send(state, run, turn, run.node or ANY_NODE, number)
    state.put(run.but(job=job))
    receipt = Dispatch(
        id=job,
        run=run.id,
        number=number,
        agent=task.agent,
        session=run.session,
        created_at=state.now,
        repair_of=repair and repair.code,
    )
    state.put(receipt)


def _standing_sections(state: State, task: Task) -> list[Section]:
    """What every brief starts with, as it stands when the run starts."""
    sections = [Section(title="The request", filename="request.md", text=state.workflow.request)]
    decisions = [
        f"Asked: {one_line(each.text, 1500)}\nThe person chose to {each.action}. {each.note}"
        for each in state.approvals.values()
        if each.actor and not each.target and (each.note or each.action == "approve")
    ]
    if decisions:
        title = "What the person decided. It overrides everything else here"
        sections.append(tasks.text_section(title, "decisions.txt", "\n\n".join(decisions)))
    if task.note:
        sections.append(tasks.text_section("Hand-over note", "handover.txt", task.note))
    return sections


def _send(state: State, run: Run, work: Work, node: str | None, number: int = 1) -> str:
    workflow = state.workflow
    job = Job(
        id=f"{workflow.id}-{run.id}-{work.kind}{number}",
        scope=Scope(workflow=workflow.id, task=run.task, run=run.id),
        repository=workflow.repository,
        node=node or workflow.home_node,
        work=work,
    )
    state.jobs.append(job)
    return job.id


def _summary(task: Task) -> str:
    """What came of a task, from what the host saw."""
    match task.result:
        case TestEvidence() as run:
            return gates.describe_tests(run)
        case TurnEnded(commit=str(commit), facts=diff):
            return f"{commit[:8]}, +{diff.added} -{diff.removed} in {diff.file_count} file(s)"
        case Merged(commit=None):
            return "conflict"
    return task.failure.code if task.failure else ""
