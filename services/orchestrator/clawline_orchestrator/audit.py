"""Checks a workflow's event log, records, artifacts and commits against each other."""

import itertools
from collections.abc import Iterator

from clawline_orchestrator import gates
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.records import TaskStatus, evidence_digest, seals
from clawline_orchestrator.state import State
from clawline_orchestrator.store import LoggedEvent, chain
from clawline_shared.blobs import Blobs, reference
from clawline_shared.contracts.core import Outcome, Phase
from clawline_shared.contracts.events import EVENT_TYPES, Event, Standing
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import Merged
from clawline_shared.edges import EDGES
from clawline_shared.errors import ClawlineError


def record_faults(state: State, log: list[LoggedEvent]) -> Iterator[str]:
    seal = ""
    for sequence, logged in enumerate(log, 1):
        seal = chain(seal, logged.body)
        if (logged.sequence, logged.seal) != (sequence, seal):
            yield f"The event log is altered at event {sequence}."
            return
    workflow = state.workflow
    if len(log) != workflow.events:
        yield f"The event log has {len(log)} events, and the workflow counts {workflow.events}."
        return
    events = [Event.model_validate_json(logged.body) for logged in log]

    standings = [Standing(**each.data) for each in events if EVENT_TYPES[each.name] is Standing]
    last = standings[-1]
    if (last.phase, last.condition, last.outcome) != (
        workflow.phase,
        workflow.condition,
        workflow.outcome,
    ):
        yield "The workflow's state differs from the event log's."
    phases = [Phase(each.data["phase"]) for each in events if each.name == "phase.entered"]
    for source, target in itertools.pairwise(phases):
        if target not in EDGES[workflow.flow].get(source, ()):
            yield f"The log goes from {source} to {target}, which the {workflow.flow} flow cannot."

    finished = {each.data["task"]: each.data for each in events if each.name == "task.finished"}
    sealed = {
        task: data["evidence_sha256"]
        for task, data in finished.items()
        if data["status"] == TaskStatus.DONE
    }
    stored = {task.id: evidence_digest(task) for task in Facts(state).done}
    for task in sorted({task for task, _ in sealed.items() ^ stored.items()}):
        yield f"The record of task {task} differs from the one that the event log sealed."

    logged_seals = {seal for standing in standings for seal in standing.seals.items()}
    present = seals(workflow, state.approvals.values())
    for name in sorted({name for name, _ in logged_seals ^ present.items()}):
        yield f"The record of {name} differs from the one that the event log sealed."

    delivered = workflow.outcome is Outcome.READY_FOR_OPERATIONS_HANDOFF
    if delivered and (gap := gates.why_not_deliverable(Facts(state))):
        yield f"It was delivered, but {gap}."


def file_faults(state: State, blobs: Blobs) -> Iterator[str]:
    stored = {}
    for run in state.runs.values():
        root = state.settings.layout.artifacts(state.workflow.id, run.task, run.id)
        for name, blob in run.artifacts.items():
            stored[f"The stored copy of {name} of task {run.task}"] = blob
            path = root / "output" / name
            if not path.is_file() or reference(path.read_bytes()) != blob:
                yield f"The artifact {name} of task {run.task} is missing or altered."
    for task in state.tasks.values():
        if isinstance(evidence := task.result, TestEvidence):
            stored[f"The test log of task {task.id}"] = evidence.log
            for check in evidence.checks:
                stored[f"The {check.name} log of task {task.id}"] = check.log
            if evidence.first_log:
                stored[f"The first test log of task {task.id}"] = evidence.first_log
            if evidence.results:
                stored[f"The list of test results of task {task.id}"] = evidence.results.cases
    for what, blob in stored.items():
        try:
            blobs.read(blob)
        except ClawlineError:
            yield f"{what} is missing or altered."


def history(state: State) -> list[str]:
    """The base, then each candidate. Each must be whole, and descend from the base."""
    facts = Facts(state)
    pinned = max((task.visit for task in facts.done if task.work.kind == "pin"), default=0)
    results = (task.result for task in reversed(facts.done) if task.visit >= pinned)
    merged = [each.commit for each in results if isinstance(each, Merged) and each.commit]
    return [facts.base, *reversed(merged)] if merged else []
