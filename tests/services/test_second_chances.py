"""Going round again clears no objection, softens no criterion, and comes to an end."""

import pytest

from tests.support.agent.puppet import DOUBLE, FAULTLESS, TEST
from tests.support.repositories import branches
from tests.support.rules import (
    BLOCKER,
    BREAK_ADD,
    MEND_ADD,
    UNDECIDED,
    criteria,
    first,
    review,
    rework,
)
from tests.support.stack import DELIVERED

FIRST_REVIEW = "! grep -qs blocker ../input/review.json"
ASK = """echo '{"question": "Is it not there already?"}' > ../.agent-raw/question.json"""


def test_a_request_for_changes_that_names_none_is_repaired(stack, repo):
    status = stack.run(repo, review(verdict="REQUEST_CHANGES", turn=1), flow="fast")
    assert "REQUEST_CHANGES needs a finding" in stack.briefs(status, "review")[1]
    printed = stack.cli("report", status.workflow_id).stdout
    assert "| approved | APPROVE: Fine. |" in printed
    assert "| not counted | not counted |" in printed


def test_a_blocker_stands_until_the_tests_change_or_a_person_allows_another_review(stack, repo):
    in_test = {**BLOCKER, "file": "tests/test_double.py"}
    status = stack.run(repo, review(in_test, phase="TEST_CODE_REVIEW", when=FIRST_REVIEW))
    assert "Nothing has changed since a review found: No docstring" in status.reason
    assert [each.approved for each in stack.report(status).reviews] == [True, False]
    assert "No docstring" in stack.briefs(status, "test-agent")[2]
    assert stack.decide(status, "approve").outcome == DELIVERED


def test_naming_other_tests_earns_another_review(stack, repo):
    in_test = {**BLOCKER, "file": "tests/test_double.py"}
    wrong = {"summary": "Old.", "coverage": [{"criterion": "AC-1", "tests": ["test_add"]}]}
    status = stack.run(
        repo,
        {"duty": "testing", "when": "! test -e tests/test_double.py", "result": wrong},
        review(in_test, phase="TEST_CODE_REVIEW", when=FIRST_REVIEW),
    )
    _, refused, approved = stack.report(status).reviews
    assert (refused.commit, status.outcome) == (approved.commit, DELIVERED)


def test_a_new_commit_with_the_refused_tree_is_not_reviewed_again(stack, repo):
    # A second later, or folding the corrections in would give the very same commit again.
    mend = rework(f"sleep 1; {MEND_ADD}")
    there_and_back = {**mend, "when": "grep -q 'a - b' calc.py"}, rework(BREAK_ADD)
    status = stack.run(repo, review(BLOCKER, when=FIRST_REVIEW), *there_and_back, flow="fast")
    (refused,) = stack.report(status).reviews
    assert refused.commit != status.commit
    assert "Nothing has changed since a review" in status.reason


@pytest.mark.parametrize("when", [{"turn": 2}, {}])
def test_a_developer_who_sees_nothing_to_change_is_not_sent_round_for_ever(stack, repo, when):
    status = stack.run(repo, first(ASK) | when, first("true"), flow="fast")
    if not when:
        status = stack.decide(status, "approve")
    assert "has changed nothing, and asks: Is it not there already?" in status.reason
    status = stack.decide(status, "approve")
    assert (status.outcome, branches(repo)) == ("CANCELLED", ["main"])
    assert "No change was needed" in status.reason


def test_a_person_can_side_with_the_developer_against_a_finding(stack, repo):
    status = stack.run(repo, review(BLOCKER, when=UNDECIDED), rework(ASK), flow="fast")
    assert stack.decide(status, "approve", "It needs no docstring.").outcome == DELIVERED


def test_rewritten_requirements_cannot_drop_or_soften_a_criterion_unasked(stack, repo):
    agreed = [{"id": f"AC-{n}", "text": f"Behaviour {n}"} for n in range(1, 7)]
    rewritten = [
        agreed[0],
        agreed[1] | {"required": False},
        agreed[2] | {"verify": "review"},
        agreed[3] | {"text": "Mostly"},
        agreed[4] | {"id": "AC-9"},
    ]
    objection = FAULTLESS["design"]["result"] | {"requirement_problems": ["Too hard."]}
    status = stack.run(
        repo,
        criteria(*rewritten)[0] | {"when": "test -e ../input/requirements.json"},
        criteria(*agreed)[0],
        {"duty": "design", "result": objection},
    )
    asked = [
        'AC-2 "Behaviour 2" is now optional, by test: Behaviour 2',
        'AC-3 "Behaviour 3" is now required, by review: Behaviour 3',
        'AC-4 "Behaviour 4" is now required, by test: Mostly',
        'AC-6 "Behaviour 6" is dropped',
    ]
    assert status.reason.splitlines()[1:] == asked
    assert stack.decide(status, "answer", "Keep them.").reason.splitlines()[1:] == asked


def test_a_citation_lapses_when_its_file_changes(stack, repo):
    cited = review(citations=[{"criterion": "AC-1", "file": "tests/notes", "line": 1}])
    status = stack.run(
        repo,
        *criteria({"id": "AC-1", "text": "Documented", "verify": "review"}),
        first(f"{DOUBLE}; echo Explained > tests/notes"),
        cited | {"phase": "CODE_REVIEW"},
        {"duty": "testing", "run": f"echo Gone > tests/notes; {TEST}"},
    )
    assert "AC-1 unproven (no citation)" in status.reason
