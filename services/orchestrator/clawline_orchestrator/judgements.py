"""Tells the public what the gates found, when a turn changes that."""

import hashlib

from clawline_orchestrator import gates
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.state import State
from clawline_orchestrator.steps import Move
from clawline_shared.contracts.core import Phase
from clawline_shared.contracts.events import CriteriaJudged, GateJudged, JudgedCriterion
from clawline_shared.text import one_line

_JUDGE_NOTHING = (Phase.INTAKE, Phase.REQUIREMENTS, Phase.ARCHITECTURE, Phase.FAILURE_TRIAGE)
# An event must fit a message, with fifty criteria in it.
_TEXT_LIMIT = 1000
_NAME_LIMIT = 150


def tell_gate(state: State, move: Move) -> None:
    if state.workflow.phase not in _JUDGE_NOTHING:
        judged = GateJudged(
            phase=state.workflow.phase,
            passed=move.setback is None,
            reason=move.setback and one_line(state.public(move.setback.reason), _TEXT_LIMIT),
            commit=state.candidate,
        )
        state.emit("gate.judged", judged)


def tell_criteria(state: State) -> None:
    if not (results := gates.criterion_results(Facts(state))):
        return
    digest = hashlib.sha256(repr(results).encode()).hexdigest()[:16]
    if digest == state.workflow.criteria_told:
        return
    state.workflow = state.workflow.but(criteria_told=digest)
    criteria = [
        JudgedCriterion(
            **result.criterion.model_dump(exclude={"text"}),
            text=one_line(state.public(result.criterion.text), _TEXT_LIMIT),
            proof=result.proof,
            tests={
                one_line(state.public(name), _NAME_LIMIT): status
                for name, status in list(result.tests.items())[:20]
            },
        )
        for result in results
    ]
    state.emit("criteria.judged", CriteriaJudged(criteria=criteria))
