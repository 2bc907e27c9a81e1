"""Turning a workflow's events into its card and its detail. Pure."""

from datetime import datetime
from typing import NamedTuple

from clawline_monitor import shapes
from clawline_shared.contracts import events
from clawline_shared.contracts.conversations import session_of_run
from clawline_shared.contracts.core import Condition, Flow, Phase, Record, Usage
from clawline_shared.edges import EDGES
from clawline_shared.text import one_line

_GROUPS: dict[Condition, shapes.Group] = {
    Condition.WAITING_HUMAN: "waiting",
    Condition.HOLD: "waiting",
    Condition.ACTIVE: "active",
    Condition.TERMINAL: "ended",
}
_GRAPHS = {
    flow: {phase: [to for to in Phase if to in ways] for phase, ways in EDGES[flow].items()}
    for flow in Flow
}


class Fact(NamedTuple):
    """An event, with its place in the stream."""

    sequence: int
    workflow: str
    name: str
    time: datetime
    data: Record


def read_fact(sequence: int, body: bytes) -> Fact | None:
    """None for a type of event that a later release added."""
    event = events.Event.model_validate_json(body)
    if model := events.EVENT_TYPES.get(event.name):
        data = model.model_validate(event.data)
        return Fact(sequence, event.subject, event.name, event.time, data)
    return None


def new_card(fact: Fact, submitted: events.Submitted) -> shapes.Card:
    return shapes.Card(
        id=fact.workflow,
        title=one_line(submitted.request.strip()[:1000].partition("\n")[0], 160),
        repository=submitted.repository,
        flow=submitted.flow,
        created_at=fact.time,
        since=fact.time,
        order=-fact.sequence,
    )


def stand(card: shapes.Card, fact: Fact, standing: events.Standing) -> None:
    """Whoever has waited longest comes first. In the other groups, the newest does."""
    card.phase, card.condition, card.outcome = standing.phase, standing.condition, standing.outcome
    card.group = _GROUPS[standing.condition]
    card.reason = None if card.group == "active" else standing.reason
    if fact.name != "phase.entered":
        card.since = fact.time
        card.order = fact.sequence if card.group == "waiting" else -fact.sequence


class Story:
    """Everything that one workflow's events tell."""

    def __init__(self, fact: Fact, submitted: events.Submitted) -> None:
        self.card = new_card(fact, submitted)
        self.detail = shapes.Detail(
            self.card, submitted.request, submitted.budget, _GRAPHS[submitted.flow]
        )
        self.going: dict[str, tuple[shapes.Task, shapes.Run]] = {}
        self._tasks: dict[str, shapes.Task] = {}
        self._runs: dict[str, shapes.Run] = {}

    def apply(self, fact: Fact) -> None:
        detail, at = self.detail, fact.time
        match fact.data:
            case events.Standing() as standing:
                stand(self.card, fact, standing)
                detail.commit = standing.commit
                if fact.name == "phase.entered":
                    detail.visits.append(shapes.Visit(standing.phase, at, standing.reason))
            case events.TaskOpened() as opened:
                # Only an agent's run is announced. The host starts on its own tasks at once.
                status = "PENDING" if opened.agent else "RUNNING"
                task = shapes.Task(
                    opened.task, opened.phase, opened.title, opened.agent, status, at
                )
                self._tasks[task.id] = task
                detail.tasks.append(task)
            case events.TaskFinished() as done if done.task in self._tasks:
                task = self._tasks[done.task]
                task.status, task.summary, task.finished_at = done.status, done.summary, at
            case events.RunStarted() as started if started.task in self._tasks:
                self._start(started, at)
            case events.RunFinished() as ended if ended.run in self._runs:
                self._finish(ended, at)
            case events.RunNote(run=name) if fact.name == "repair.requested" and name in self._runs:
                self._runs[name].repairs += 1
                self._runs[name].deadline = None  # A repair turn may be given more time.
            case events.HarnessMeasured() as harness if harness.run in self._runs:
                chars = harness.prompt_chars + harness.tool_schema_chars
                self._runs[harness.run].harness = shapes.Weight(harness.fingerprint, chars)
            case events.GateJudged() as gate:
                detail.gates.append(
                    shapes.Gate(gate.phase, gate.passed, gate.reason, gate.commit, at)
                )
            case events.CriteriaJudged(criteria=criteria):
                detail.criteria = criteria
            case events.Consulted(usage=usage):
                detail.manager_tokens += usage
            case events.Decided() as decided:
                detail.decisions.append(
                    shapes.Decision(decided.action, decided.actor, decided.note, at)
                )
        self.list_work()

    def list_work(self) -> None:
        stalls = {task.id: run.stalled for task, run in self.going.values()}
        self.card.working = tuple(
            shapes.Work(task.title, task.agent, stalls.get(task.id))
            for task in self.detail.tasks
            if not task.finished_at
        )

    def _start(self, started: events.RunStarted, at: datetime) -> None:
        task, session = self._tasks[started.task], session_of_run(self.card.id, started.run)
        run = self._runs[started.run] = shapes.Run(started.run, session, at, started.deadline)
        task.runs.append(run)
        task.status, task.finished_at = "RUNNING", None
        self.going[session] = task, run

    def _finish(self, ended: events.RunFinished, at: datetime) -> None:
        run, task = self._runs[ended.run], self._tasks[ended.task]
        run.ended_at, run.code, run.model, run.stalled = at, ended.code, ended.model, None
        run.tokens, task.status = ended.usage.spent, "PENDING"
        spent = self.detail.tokens_by_phase
        spent[task.phase] = spent.get(task.phase, Usage()) + ended.usage
        self.going.pop(run.session, None)


def tell(facts: list[Fact]) -> Story:
    """The first of a workflow's facts is its submission."""
    first, *rest = facts
    assert isinstance(first.data, events.Submitted)
    story = Story(first, first.data)
    for fact in rest:
        story.apply(fact)
    return story


def stall_of(run: shapes.Run, now: datetime, silent_too_long: bool) -> shapes.Stall | None:
    if run.deadline and now > run.deadline:
        return "overdue"
    return "silent" if silent_too_long else None
