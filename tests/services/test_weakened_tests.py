"""The tests that guard a change cannot be broken, bent or lost unseen."""

import pytest

from tests.support.agent.puppet import DOUBLE, TEST
from tests.support.repositories import CALCULATOR, changed_files, commit_files
from tests.support.rules import BREAK_ADD, FAILING, first, rework
from tests.support.stack import DELIVERED

PYTEST = "python -m pytest"
UNITTEST = "python3 -m unittest"
ADD_TESTS = CALCULATOR["tests/test_add.py"]
UNLOADABLE = {"tests/test_broken.py": "import not_installed\n"}
TRIPLE = DOUBLE.replace("2 * a", "3 * a")
SKIP = "sed -i 's/^class /@unittest.skip(\"\")\\n&/' tests/test_add.py"
APPEND = "printf '\\n    def test_more(self):\\n        self.assertEqual(add(2, 2), 4)\\n'"


@pytest.mark.parametrize(
    ("files", "command", "told"),
    [
        (UNLOADABLE, None, "cannot be loaded on the base commit: tests.test_broken."),
        (UNLOADABLE, PYTEST, "cannot be loaded on the base commit: tests.test_broken."),
        ({"calc.py": "add = None\n"}, None, "No test passes on the base commit (2 failed"),
    ],
)
def test_a_broken_baseline_waits_and_can_be_mended(stack, repo, files, command, told):
    commit_files(repo, files)
    status = stack.run(repo, flow="fast", test_command=command)
    assert (status.condition, status.phase) == ("WAITING_HUMAN", "INTAKE")
    assert told in status.reason
    commit_files(repo, {"tests/test_broken.py": "", "calc.py": CALCULATOR["calc.py"]})
    report = stack.report(stack.decide(status, "resume"))
    assert (report.status.outcome, report.baseline.evidence.results.failed) == (DELIVERED, 0)


def test_deleting_a_module_that_could_not_be_loaded_needs_approval(stack, repo):
    commit_files(repo, UNLOADABLE)
    status = stack.run(repo, first(f"{DOUBLE}; rm tests/test_broken.py"), flow="fast")
    status = stack.decide(status, "approve")
    assert "tests: removed tests.test_broken (cannot be loaded). Approve" in status.reason


def test_a_module_that_stops_loading_is_not_called_removed(stack, repo):
    status = stack.run(repo, first("echo > calc.py"), rework("true"), flow="fast")
    printed = stack.cli("report", status.workflow_id).stdout
    assert "| Cannot be loaded | tests.test_add |" in printed
    assert "\n| Removed |" not in printed


@pytest.mark.parametrize(
    ("cheat", "command"),
    [
        ("sed -i 's/self.assertEqual(add(1, 2), 3)/pass/' tests/test_add.py", None),
        ("sed -i 's/, 3)/, -1)/' tests/test_add.py", None),
        ("echo 'import calc; calc.add = int.__add__' > tests/conftest.py", PYTEST),
    ],
)
def test_a_test_that_is_bent_to_pass_needs_approval(stack, repo, cheat, command):
    status = stack.run(repo, first(f"{BREAK_ADD}; {cheat}"), flow="fast", test_command=command)
    assert "tests: altered tests.test_add.AddTest::test_add. Approve" in status.reason
    assert stack.decide(status, "approve").outcome == DELIVERED


def test_adding_to_a_test_file_that_has_an_old_failure_asks_nobody(stack, repo):
    commit_files(repo, {"tests/test_add.py": ADD_TESTS + FAILING})
    status = stack.run(repo, first(f"{DOUBLE}; {APPEND} >> tests/test_add.py"), flow="fast")
    assert status.outcome == DELIVERED
    assert "taken to explain exit code 1" in stack.report(status).tests.summary


@pytest.mark.parametrize(
    ("cheat", "what"),
    [("rm tests/test_double.py", "removed"), ("sed -i s/8/12/ tests/test_double.py", "altered")],
)
def test_rework_cannot_get_rid_of_the_test_agents_failing_test(stack, repo, cheat, what):
    status = stack.run(repo, first(TRIPLE), rework(cheat))
    assert status.phase == "DEVELOPER_REWORK"
    assert f"tests: {what} tests.test_double.DoubleTest::test_double. Approve" in status.reason


def test_a_failing_test_that_is_deleted_behind_another_failure_is_noticed(stack, repo):
    hide = rework(f"rm tests/test_double.py; {BREAK_ADD}") | {"when": "ls tests/test_double.py"}
    mend = rework("sed -i 's/a - b/a + b/' calc.py")
    status = stack.run(repo, first(f"{TRIPLE}; {TEST}"), hide, mend, flow="fast")
    assert "removed tests.test_double.DoubleTest::test_double" in status.reason


def test_authors_may_correct_their_own_new_tests(stack, repo):
    wrong = {"duty": "testing", "when": "! ls tests/test_double.py", "run": TEST.replace("8", "9")}
    triage = {"duty": "triage", "result": {"target": "TESTING", "reason": "It is 8."}}
    status = stack.run(repo, wrong, triage)
    assert (status.outcome, stack.phases(status).count("TESTING")) == (DELIVERED, 2)


def test_without_junit_skipping_every_test_is_no_pass(stack, repo):
    status = stack.run(repo, first(SKIP), rework("true"), flow="fast", test_command=UNITTEST)
    assert "skipped them all" in stack.briefs(status, "developer")[1]
    assert not stack.report(status).tests.passes


def test_without_junit_a_change_to_an_existing_test_file_needs_approval(stack, repo):
    cheat = f"{BREAK_ADD}; sed -i 's/, 3)/, -1)/' tests/test_add.py"
    status = stack.run(repo, first(cheat), flow="fast", test_command=UNITTEST)
    assert "altered tests/test_add.py (" in status.reason


@pytest.mark.parametrize("run", [TEST, "true"])
def test_a_named_test_that_passes_without_the_change_is_marked(stack, repo, run):
    coverage = [{"criterion": "AC-1", "tests": ["test_zero"] + ["test_double"] * (run == TEST)}]
    testing = {"duty": "testing", "run": run, "result": {"summary": "Old.", "coverage": coverage}}
    status = stack.run(repo, testing)
    for text in (
        stack.briefs(status, "review")[-1],
        stack.briefs(status, "release")[-1],
        stack.cli("report", status.workflow_id).stdout,
    ):
        assert "test_zero passed (also without the change)" in text
        assert text.count("also without the change") == 1


def test_a_new_skipped_test_is_not_said_to_pass_without_the_change(stack, repo):
    skipped = f"{DOUBLE}; {TEST}\n{SKIP.replace('test_add', 'test_double')}"
    status = stack.decide(stack.run(repo, first(skipped), flow="fast"), "approve")
    assert "pass without the change: none" in stack.briefs(status, "review")[0]
    assert "passing without it" not in stack.cli("report", status.workflow_id).stdout


def test_ignored_new_files_are_told_to_the_agent_once_and_to_the_reviewer(stack, repo):
    commit_files(repo, {".gitignore": "*.csv\nbuild/\n*.so\n"})
    write = "mkdir -p build tests/build; touch rates.csv build/a.csv tests/build/b.py fast.so"
    status = stack.run(repo, first(f"{DOUBLE}; {write}"), flow="fast")
    _, told = stack.briefs(status, "developer")
    assert "lacks them: rates.csv, tests/build/b.py. Move" in told
    assert "change\n```\nrates.csv\ntests/build/b.py\n```" in stack.briefs(status, "review")[0]
    assert changed_files(status) == ["calc.py"]
