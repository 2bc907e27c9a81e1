"""Each phase's policy: given the facts, the next step. Pure, and safe to ask again."""

from collections.abc import Callable

from clawline_orchestrator import development, gates, tasks
from clawline_orchestrator.facts import Facts, Reviewed
from clawline_orchestrator.records import Concern, Setback, Task
from clawline_orchestrator.steps import Ask, Finish, Hold, Move, Step, Work, consult
from clawline_shared.contracts.core import Checkpoint, Flow, Outcome, Phase
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import Delivered
from clawline_shared.contracts.outputs import Design, Duty, Release, Requirements, Triage
from clawline_shared.path_kinds import is_test
from clawline_shared.text import one_line

_BY_PERSON = Setback(reason="follow the person's answer", by_person=True)


def _intake(facts: Facts) -> Step:
    if not facts.finished(tasks.PIN):
        return Work([tasks.pin(facts)])
    if not (run := facts.result(tasks.TESTS, TestEvidence)):
        return Work([tasks.baseline(facts)])
    if facts.workflow.only_check:
        return Finish(
            Outcome.CANCELLED, f"Only a check was asked for: {gates.describe_tests(run)}."
        )
    if facts.workflow.revises and not facts.finished(tasks.ADOPT):
        return Work([tasks.adopt(facts)])
    onward = Move(Phase.DEVELOPMENT if facts.workflow.flow is Flow.FAST else Phase.REQUIREMENTS)
    if not (doubt := gates.baseline_doubt(run)):
        return onward
    text = (
        f"{doubt} Approve to go on. Or commit a correction and resume, or resume with "
        f"--test-command. Its last words: {run.last_words or 'none'}"
    )
    return consult(facts, Ask(Concern.BASELINE, text, [run.commit])) or onward


def _stands(facts: Facts, *duties: Duty) -> bool:
    """A revision keeps what was written before, until work is sent back to its author."""
    return not facts.workflow.setback and all(map(facts.kept, duties))


def _requirements(facts: Facts) -> Step:
    done = facts.finished(tasks.AGENT) or _stands(facts, Duty.REQUIREMENTS)
    return Move(Phase.REQUIREMENT_GATE) if done else Work([tasks.requirements(facts)])


def _requirement_gate(facts: Facts) -> Step:
    if not (task := facts.latest(Duty.REQUIREMENTS)):
        return Hold("There are no requirements to judge.")
    if facts.kept(Duty.REQUIREMENTS):
        return Move(Phase.ARCHITECTURE)
    requirements = task.output(Requirements)
    if faults := gates.requirement_faults(requirements.criteria):
        return Move(Phase.REQUIREMENTS, Setback(reason=" ".join(faults)))
    again = Move(Phase.REQUIREMENTS, _BY_PERSON)
    if requirements.open_questions:
        text = f"requirement-agent asks: {' '.join(requirements.open_questions)}"
        if step := consult(facts, Ask(Concern.QUESTION, text, [task.id]), if_answered=again):
            return step
    if softened := gates.softened(facts.agreed_criteria, requirements.criteria):
        heading = "Required criteria have changed. Approve, or answer with what must stay."
        ask = Ask(Concern.CHANGED_CRITERIA, "\n".join([heading, *softened]), [task.id])
        if step := consult(facts, ask, if_answered=again):
            return step
    lines = [f"{each.id} (by {each.verify}): {each.text}" for each in requirements.criteria]
    step = _checkpoint(facts, Checkpoint.REQUIREMENTS, task, lines, again)
    return step or Move(Phase.ARCHITECTURE)


def _architecture(facts: Facts) -> Step:
    done = facts.finished(tasks.AGENT) or _stands(facts, Duty.REQUIREMENTS, Duty.DESIGN)
    return Move(Phase.ARCHITECTURE_GATE) if done else Work([tasks.design(facts)])


def _architecture_gate(facts: Facts) -> Step:
    if not (task := facts.latest(Duty.DESIGN)):
        return Hold("There is no design to judge.")
    design, plan = task.output(Design), facts.plan
    if design.requirement_problems:
        return Move(Phase.REQUIREMENTS, Setback(reason=" ".join(design.requirement_problems)))
    if faults := gates.plan_faults(plan, facts.criteria):
        return Move(Phase.ARCHITECTURE, Setback(reason=" ".join(faults)))
    lines = [design.approach, *(f"{each.id}: {each.title}" for each in plan)]
    again = Move(Phase.ARCHITECTURE, _BY_PERSON)
    step = _checkpoint(facts, Checkpoint.ARCHITECTURE, task, lines, again)
    return step or Move(Phase.DEVELOPMENT)


def _checkpoint(
    facts: Facts, checkpoint: Checkpoint, task: Task, lines: list[str], again: Move
) -> Step | None:
    if checkpoint not in facts.workflow.checkpoints:
        return None
    heading = f"You asked to see the {checkpoint}. Approve, or answer with what to change."
    ask = Ask(Concern.CHECKPOINT, "\n".join([heading, *lines]), [task.id])
    return consult(facts, ask, if_answered=again)


def _development(facts: Facts) -> Step:
    fast, revises = facts.workflow.flow is Flow.FAST, facts.workflow.revises
    if revises and (fast or facts.kept(Duty.DESIGN)):
        work = development.carry_out(facts, tasks.revision(facts, revises.feedback[-1]))
    elif fast:
        work = development.carry_out(facts, tasks.whole_request(facts))
    else:
        work = development.carry_out_plan(facts)
    return work or development.verify(facts) or Move(Phase.CODE_REVIEW)


def _developer_rework(facts: Facts) -> Step:
    work = development.carry_out(facts, tasks.rework(facts))
    return work or development.verify(facts) or Move(Phase.CODE_REVIEW)


def _code_review(facts: Facts) -> Step:
    onward = Phase.FINAL_REPORT if facts.workflow.flow is Flow.FAST else Phase.TESTING
    return _review(facts, lambda each: Move(Phase.DEVELOPER_REWORK, _findings(each)), onward)


def _review(facts: Facts, back: Callable[[Reviewed], Move], onward: Phase) -> Step:
    if facts.finished(tasks.AGENT):
        reviewed = facts.reviews[-1]
        return Move(onward) if reviewed.approved else back(reviewed)
    if not (refusal := facts.standing_refusal):
        return Work([tasks.review(facts)])
    # The findings stand. Their owner gets one more try before a person is asked.
    writers = (task for task in facts.done if task.duty in (Duty.DEVELOPMENT, Duty.TESTING))
    tries = sum(task.visit > refusal.task.visit for task in writers)
    if tries < 2 or facts.answered(Concern.UNCHANGED):
        return back(refusal)
    text = (
        f"Nothing has changed since a review found: {one_line(refusal.blocking[0].problem)} "
        "Answer with what to do, or approve to have it reviewed again as it is."
    )
    return Ask(Concern.UNCHANGED, text, [refusal.task.id])


def _testing(facts: Facts) -> Step:
    if step := development.carry_out(facts, tasks.testing(facts)) or development.verify(facts):
        return step
    if facts.unreviewed_code:
        return Move(Phase.CODE_REVIEW, Setback(reason="test-agent changed more than tests."))
    lacking = [each for each in gates.unproven(facts) if each.criterion.verify == "test"]
    # A test that is misnamed or forgotten is worth one more try before a person is asked.
    if lacking and Phase.TESTING not in facts.workflow.returns:
        lines = ["These criteria have no passing test:", *map(tasks.describe_criterion, lacking)]
        return Move(Phase.FAILURE_TRIAGE, Setback(reason="\n".join(lines), owner=Phase.TESTING))
    return Move(Phase.TEST_CODE_REVIEW)


def _test_code_review(facts: Facts) -> Step:
    def back(reviewed: Reviewed) -> Move:
        in_tests = all(is_test(finding.file) for finding in reviewed.blocking)
        owner = Phase.TESTING if in_tests else Phase.DEVELOPER_REWORK
        return Move(Phase.FAILURE_TRIAGE, _findings(reviewed).but(owner=owner))

    return _review(facts, back, Phase.RELEASE_VERIFICATION)


def _findings(reviewed: Reviewed) -> Setback:
    lines = [
        f"- {each.severity}, {each.place}: {each.problem}" for each in reviewed.review.findings
    ]
    section = tasks.text_section("The review's findings", "findings.md", "\n".join(lines))
    return Setback(reason=one_line(reviewed.blocking[0].problem), sections=[section])


def _failure_triage(facts: Facts) -> Step:
    setback = facts.workflow.setback or Setback(reason="")
    if setback.owner:
        return Move(setback.owner, setback)
    if not (task := facts.finished(tasks.AGENT)):
        return Work([tasks.triage(facts)])
    triage = task.output(Triage)
    cause = tasks.text_section("The cause, as triage sees it", "triage.txt", triage.reason)
    setback = setback.but(sections=[cause, *setback.sections])
    if triage.target != "UNKNOWN":
        return Move(Phase(triage.target), setback)
    for each in facts.state.approvals.values():
        if each.target and each.visit == facts.workflow.visit:
            advice = tasks.text_section("The Manager's proposal", "proposal.txt", each.note)
            return Move(each.target, setback.but(sections=[advice, *setback.sections]))
    text = (
        f"{setback.reason} developer-agent cannot tell why: {triage.reason} "
        "Answer with what it should do."
    )
    step = consult(facts, Ask(Concern.NO_TASK, text, [task.id]))
    return step or Move(Phase.DEVELOPER_REWORK, setback.but(by_person=True))


def _release_verification(facts: Facts) -> Step:
    by_review = any(criterion.verify == "review" for criterion in facts.criteria)
    if by_review and not facts.finished(tasks.CITE):
        return Work([tasks.cite(facts)])
    again = Move(Phase.FAILURE_TRIAGE, _BY_PERSON)
    unproven = gates.unproven(facts)
    heading = "These required criteria are unproven. Approve to deliver without that proof."
    text = "\n".join([heading, *map(tasks.describe_criterion, unproven)])
    ask = Ask(Concern.UNPROVEN, text, gates.at_candidate(facts, unproven))
    if step := consult(facts, ask, if_answered=again):
        return step
    if not (task := facts.finished(tasks.AGENT)):
        return Work([tasks.release(facts)])
    release = task.output(Release)
    if release.decision == "GO":
        return Move(Phase.FINAL_REPORT)
    text = f"release-agent says no-go: {release.reason} Approve to deliver all the same."
    step = consult(facts, Ask(Concern.NO_GO, text, [task.id]), if_answered=again)
    return step or Move(Phase.FINAL_REPORT)


def _final_report(facts: Facts) -> Step:
    if not facts.finished(tasks.DELIVER):
        return Work([tasks.deliver(facts)])
    delivered = facts.result(tasks.DELIVER, Delivered)
    return Finish(reason=delivered.note if delivered else None)


POLICY: dict[Phase, Callable[[Facts], Step]] = {
    Phase.INTAKE: _intake,
    Phase.REQUIREMENTS: _requirements,
    Phase.REQUIREMENT_GATE: _requirement_gate,
    Phase.ARCHITECTURE: _architecture,
    Phase.ARCHITECTURE_GATE: _architecture_gate,
    Phase.DEVELOPMENT: _development,
    Phase.CODE_REVIEW: _code_review,
    Phase.DEVELOPER_REWORK: _developer_rework,
    Phase.TESTING: _testing,
    Phase.TEST_CODE_REVIEW: _test_code_review,
    Phase.FAILURE_TRIAGE: _failure_triage,
    Phase.RELEASE_VERIFICATION: _release_verification,
    Phase.FINAL_REPORT: _final_report,
}
