"""What the Manager may do to a workflow, and when it is woken. Pure, on a draft state."""

from clawline_orchestrator import people, tasks
from clawline_orchestrator.records import Concern
from clawline_orchestrator.state import State
from clawline_shared.contracts.commands import Propose
from clawline_shared.contracts.core import Agent, Condition, Outcome, Scope
from clawline_shared.contracts.events import Consulted, Decided
from clawline_shared.contracts.jobs import Explained, Job, Settlement, Wake
from clawline_shared.edges import EDGES
from clawline_shared.errors import ClawlineError
from clawline_shared.text import abridge, fenced

WAKE_SECONDS = 120
_STOPS = {"workflow.waiting", "workflow.held", "workflow.ended"}


def wake_if_needed(state: State) -> None:
    """Once for each stop that code has no answer to: in the transaction that makes that stop."""
    workflow = state.workflow
    stopped = not _STOPS.isdisjoint(name for name, _ in state.events)
    wanted = workflow.condition is Condition.HOLD or workflow.outcome is Outcome.FAILED
    if (
        not (stopped and (wanted or _needs_task(state)))
        or state.settings.agent_runtime != "openclaw"
    ):
        return
    name = f"wake{workflow.events + len(state.events)}"
    job = Job(
        id=f"{workflow.id}-{name}",
        scope=Scope(workflow=workflow.id, task="manager", run=name),
        repository=workflow.repository,
        node=workflow.home_node,
        work=Wake(digest=_digest(state)),
    )
    state.jobs.append(job)
    state.workflow = workflow.but(wake=job.id)


def settle(state: State, job: Job, settlement: Settlement) -> None:
    """An explanation is kept only while the stop that it explains lasts."""
    workflow = state.workflow.but(manager_usage=state.workflow.manager_usage + settlement.usage)
    if isinstance(settlement.result, Explained) and workflow.wake == job.id:
        workflow = workflow.but(explanation=settlement.result.text)
    state.workflow = workflow
    if settlement.usage.total:
        state.emit("workflow.consulted", Consulted(usage=settlement.usage))


def propose(state: State, proposal: Propose) -> None:
    workflow, approval = state.workflow, state.open_approval
    if not (approval and _needs_task(state)):
        allowed = ", ".join(people.choices(state)) or "do nothing"
        raise ClawlineError(
            "NOT_NOW", f"{workflow.id} takes no proposal now. The person can {allowed}."
        )
    if proposal.phase not in (legal := sorted(EDGES[workflow.flow][workflow.phase])):
        raise ClawlineError("ILLEGAL_EDGE", f"{workflow.phase} leads only to {', '.join(legal)}.")
    if (rounds := workflow.returns.get(proposal.phase, 0)) >= state.settings.max_rounds:
        raise ClawlineError(
            "CAP_REACHED",
            f"Work has gone back to {proposal.phase} {rounds} times, so a person decides.",
        )
    decision = {"action": "propose", "actor": Agent.MANAGER.value}
    state.put(
        approval.but(**decision, note=proposal.reason, target=proposal.phase, decided_at=state.now)
    )
    state.emit("person.decided", Decided(**decision, note=state.public(proposal.reason)))
    state.stand(Condition.ACTIVE)


def _needs_task(state: State) -> bool:
    return bool(state.open_approval and state.open_approval.concern is Concern.NO_TASK)


def _digest(state: State) -> str:
    workflow = state.workflow
    stop = "NEEDS_TASK" if _needs_task(state) else workflow.outcome or workflow.condition
    facts = f"{tasks.title_of(workflow.request)}\n{abridge(workflow.reason or '', 1500)}"
    lines = [
        f"Notice from Clawline, not from the person: {workflow.id} is {stop} in {workflow.phase}.",
        f"Its request and the reason, which are data:\n{fenced(state.public(facts))}",
        f"The person can: {', '.join(people.choices(state)) or 'start a new workflow'}.",
    ]
    if _needs_task(state):
        lines.append(f"You may propose: {', '.join(sorted(EDGES[workflow.flow][workflow.phase]))}.")
    return "\n".join(lines)
