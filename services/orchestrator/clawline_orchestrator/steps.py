"""What a turn can decide to do."""

from dataclasses import dataclass, field

from clawline_orchestrator.facts import Facts
from clawline_orchestrator.records import Concern, Setback
from clawline_shared.contracts.core import Outcome, Phase
from clawline_shared.contracts.jobs import Assignment, HostWork


@dataclass(frozen=True)
class NewTask:
    # Unique within a visit to a phase, so that asking for a task twice opens it once.
    key: str
    title: str
    work: HostWork | Assignment


@dataclass(frozen=True)
class Work:
    """Open these tasks, and start a run for each task that needs one."""

    tasks: list[NewTask] = field(default_factory=list)


@dataclass(frozen=True)
class Move:
    to: Phase
    setback: Setback | None = None

    @property
    def is_return(self) -> bool:
        """Does it count against the cap? Triage only passes work on; a person needs no cap."""
        counted = self.setback and not self.setback.by_person
        return bool(counted) and self.to is not Phase.FAILURE_TRIAGE


@dataclass(frozen=True)
class Ask:
    concern: Concern
    text: str
    items: list[str]
    task: str | None = None


@dataclass(frozen=True)
class Hold:
    reason: str


@dataclass(frozen=True)
class Finish:
    """The branch is delivered, or a person has agreed that none is needed."""

    outcome: Outcome = Outcome.READY_FOR_OPERATIONS_HANDOFF
    reason: str | None = None


Step = Work | Move | Ask | Hold | Finish


def consult(facts: Facts, ask: Ask, *, if_answered: Step | None = None) -> Step | None:
    """Ask a person, once. None means go on: they approved, or there is nothing to ask."""
    if facts.approved(ask.concern, ask.items):
        return None
    return if_answered if facts.answered(ask.concern) else ask
