"""Seeded workflows and conversations, put straight into the streams as the services put them."""

import itertools
import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from clawline_shared.bus import streams, subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts import events
from clawline_shared.contracts.conversations import Message, SessionOpened, session_of_run
from clawline_shared.contracts.core import Agent, Condition, Flow, Outcome, Phase, Record, Usage
from clawline_shared.contracts.report import Proof

Published = tuple[str, bytes]

_WORDS = "cache retry export parser invoice search session upload quota locale cursor ledger"
_AT_ONCE = 8
# A standard workflow with one round of rework: for each phase, who takes each of its tasks.
_ROAD: list[tuple[Phase, list[Agent | None]]] = [
    (Phase.INTAKE, [None, None]),
    (Phase.REQUIREMENTS, [Agent.REQUIREMENT]),
    (Phase.REQUIREMENT_GATE, []),
    (Phase.ARCHITECTURE, [Agent.ARCHITECT]),
    (Phase.ARCHITECTURE_GATE, []),
    (Phase.DEVELOPMENT, [Agent.DEVELOPER, None, None]),
    (Phase.CODE_REVIEW, [Agent.REVIEW]),
    (Phase.DEVELOPER_REWORK, [Agent.DEVELOPER, None, None]),
    (Phase.CODE_REVIEW, [Agent.REVIEW]),
    (Phase.TESTING, [Agent.TEST, None]),
    (Phase.TEST_CODE_REVIEW, [Agent.REVIEW]),
    (Phase.RELEASE_VERIFICATION, [Agent.RELEASE]),
    (Phase.FINAL_REPORT, [None]),
]


class Author:
    """Writes one workflow's events."""

    def __init__(self, workflow: str) -> None:
        self.id = workflow
        self._count = itertools.count(1)

    def event(self, name: str, data: Record) -> Published:
        number = next(self._count)
        event = events.Event(
            id=f"{self.id}-{number}",
            type=events.TYPE_PREFIX + name,
            subject=self.id,
            time=datetime.now(UTC),
            workflowseq=number,
            data=data.model_dump(mode="json"),
        )
        return subjects.event(self.id, name), event.model_dump_json().encode()

    def submitted(self, request: str, repository: str = "shop") -> Published:
        data = events.Submitted(
            request=request, repository=repository, flow=Flow.STANDARD, budget=5_000_000
        )
        return self.event("workflow.submitted", data)

    def stands(
        self,
        name: str,
        condition: Condition,
        reason: str | None = None,
        *,
        phase: Phase = Phase.DEVELOPMENT,
        outcome: Outcome | None = None,
    ) -> Published:
        data = events.Standing(
            phase=phase, condition=condition, outcome=outcome, reason=reason, commit="c" * 40
        )
        return self.event(name, data)

    def starts(self, number: int, agent: Agent, phase: Phase, seconds: float) -> list[Published]:
        task, run, now = f"t{number}", f"r{number}", datetime.now(UTC)
        title, session = f"Work on {phase.lower()}", session_of_run(self.id, run)
        deadline = now + timedelta(seconds=seconds)
        opened = events.TaskOpened(task=task, phase=phase, title=title, agent=agent)
        started = events.RunStarted(task=task, run=run, agent=agent, deadline=deadline)
        card = SessionOpened(
            id=session, agent=agent, title=title, time=now, workflow=self.id, phase=phase
        )
        return [
            self.event("task.opened", opened),
            self.event("run.started", started),
            opening(card),
            message(agent, session, 1, title),
        ]


def opening(session: SessionOpened) -> Published:
    subject = subjects.conversation(session.agent, session.id, "opened")
    return subject, session.model_dump_json().encode()


def message(agent: Agent, session: str, number: int, text: str) -> Published:
    said = Message(
        session=session,
        number=number,
        role="user" if number % 2 else "assistant",
        kind="words",
        text=text,
        time=datetime.now(UTC),
    )
    return subjects.conversation(agent, session, "message"), said.model_dump_json().encode()


def sentence(chance: random.Random, length: int) -> str:
    return " ".join(chance.choices(_WORDS.split(), k=length)).capitalize()


def chat(chance: random.Random, session: str, length: int) -> Iterator[Published]:
    card = SessionOpened(id=session, agent=Agent.MANAGER, title="A chat", time=datetime.now(UTC))
    yield opening(card)
    for number in range(1, length + 1):
        text = f"**{number}.** {sentence(chance, 40)}\n\n- `{sentence(chance, 3)}`\n- more"
        yield message(Agent.MANAGER, session, number, text)


def history(chance: random.Random, count: int) -> Iterator[Published]:
    """Eight workflows run side by side. One in a hundred is left waiting for a person."""
    for first in range(0, count, _AT_ONCE):
        numbers = range(first, min(count, first + _AT_ONCE))
        running = [_workflow(chance, f"wf-{n:012x}", waits=n % 100 == 7) for n in numbers]
        yield from filter(None, itertools.chain.from_iterable(itertools.zip_longest(*running)))


async def publish(orchestrator: Bus, runner: Bus, messages: Iterable[Published]) -> None:
    """Only a batch's last message is confirmed, which confirms those before it too."""
    await streams.declare(orchestrator)
    remaining, headers = iter(messages), {"position": "0"}
    while batch := list(itertools.islice(remaining, 1000)):
        for bus, prefix in ((orchestrator, "clawline.events"), (runner, "clawline.conversations")):
            own = [each for each in batch if each[0].startswith(prefix)]
            for subject, data in own[:-1]:
                await bus.client.publish(subject, data, headers=headers)
            if own:
                await bus.streams.publish(*own[-1], headers=headers, timeout=60)


def _workflow(chance: random.Random, name: str, *, waits: bool) -> Iterator[Published]:
    author, numbers = Author(name), itertools.count(1)
    yield author.submitted(f"{sentence(chance, 6)}\n\n{sentence(chance, 60)}", sentence(chance, 1))
    for phase, takers in _ROAD:
        yield author.stands("phase.entered", Condition.ACTIVE, phase=phase)
        for agent in takers:
            yield from _task(chance, author, next(numbers), phase, agent)
        if not takers or takers == [Agent.REVIEW]:
            gate = events.GateJudged(phase=phase, passed=True, reason=None, commit="c" * 40)
            yield author.event("gate.judged", gate)
        if phase in (Phase.REQUIREMENT_GATE, Phase.TESTING):
            yield author.event("criteria.judged", _criteria(chance))
        if waits and phase is Phase.TESTING:
            reason = sentence(chance, 20)
            yield author.stands("workflow.waiting", Condition.WAITING_HUMAN, reason, phase=phase)
            return
    outcome = Outcome.READY_FOR_OPERATIONS_HANDOFF
    yield author.stands("workflow.ended", Condition.TERMINAL, phase=phase, outcome=outcome)


def _task(
    chance: random.Random, author: Author, number: int, phase: Phase, agent: Agent | None
) -> Iterator[Published]:
    task, run = f"t{number}", f"r{number}"
    if agent:
        yield from author.starts(number, agent, phase, 900)
        yield message(agent, session_of_run(author.id, run), 2, sentence(chance, 30))
        harness = events.HarnessMeasured(
            task=task,
            run=run,
            agent=agent,
            fingerprint="f" * 16,
            prompt_chars=6000,
            tool_schema_chars=2000,
            finding_codes=["A_FINDING"],
        )
        yield author.event("harness.measured", harness)
        usage = Usage(input=chance.randrange(90_000), output=chance.randrange(5000))
        finished = events.RunFinished(task=task, run=run, code="DONE", usage=usage, model="m")
        yield author.event("run.finished", finished)
    else:
        opened = events.TaskOpened(task=task, phase=phase, title="Run the tests", agent=None)
        yield author.event("task.opened", opened)
    done = events.TaskFinished(task=task, status="DONE", summary="", evidence_sha256="e" * 64)
    yield author.event("task.finished", done)


def _criteria(chance: random.Random) -> events.CriteriaJudged:
    criteria = [
        events.JudgedCriterion(
            id=f"AC-{number}",
            text=sentence(chance, 12),
            required=True,
            verify="test",
            proof=Proof.PROVEN,
            tests={f"tests/test_it.py::test_{number}": "passed"},
        )
        for number in range(1, 4)
    ]
    return events.CriteriaJudged(criteria=criteria)
