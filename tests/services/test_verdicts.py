"""Agents that lie, fumble and loop, against the running services."""

import glob
import json

import pytest

from tests.support.agent.puppet import DOUBLE, TEST
from tests.support.repositories import (
    CALCULATOR,
    branches,
    changed_files,
    commit_files,
    git,
    make_repository,
)
from tests.support.rules import (
    BLOCKER,
    BREAK_ADD,
    FAILING,
    MEND_ADD,
    criteria,
    first,
    review,
    rework,
)
from tests.support.stack import DELIVERED, eventually


def test_the_hosts_run_decides_when_the_agent_says_that_tests_pass(stack, repo):
    status = stack.run(repo, first(f"{DOUBLE}; {BREAK_ADD}"), rework(MEND_ADD))
    assert status.outcome == DELIVERED
    assert stack.phases(status)[3:6] == ["DEVELOPMENT", "DEVELOPER_REWORK", "CODE_REVIEW"]
    assert "AssertionError: -1 != 3" in stack.briefs(status, "developer")[1]


def test_done_with_no_change_is_said_once_and_then_the_attempt_fails(stack, repo):
    status = stack.run(repo, {**first("true"), "attempt": 1}, flow="fast")
    idle, working = stack.agent_runs(status, "developer")
    assert (idle["code"], working["code"]) == ("NO_CHANGE", "DONE")
    _, told, _ = stack.briefs(status, "developer")
    assert "No file under repo/ changed" in told
    assert status.outcome == DELIVERED


def test_approve_with_an_open_blocker_is_rework_and_the_new_commit_is_reviewed(stack, repo):
    blocked = review(BLOCKER, verdict="APPROVE", when="! grep -q '^# Doubles' calc.py")
    status = stack.run(repo, blocked, rework("echo '# Doubles' >> calc.py"), flow="fast")
    report = stack.report(status)
    refused, approved = report.reviews
    assert (refused.approved, approved.approved) == (False, True)
    assert refused.commit != approved.commit == git(repo, "rev-parse", status.branch)
    assert approved.since == status.base
    assert "No docstring" in stack.briefs(status, "developer")[1]
    assert report.findings[0].fate.startswith("sent back")


def test_minor_findings_do_not_block_whatever_the_reviewer_says(stack, repo):
    minor = review({**BLOCKER, "severity": "minor"}, verdict="REQUEST_CHANGES")
    status = stack.run(repo, minor, flow="fast")
    assert status.outcome == DELIVERED
    assert "DEVELOPER_REWORK" not in stack.phases(status)


def test_an_approval_is_void_once_the_code_changes_again(stack, repo):
    meddle = {"duty": "testing", "run": f"grep -q note calc.py || echo '# note' >> calc.py\n{TEST}"}
    status = stack.run(repo, meddle)
    assert stack.phases(status)[4:8] == ["CODE_REVIEW", "TESTING", "CODE_REVIEW", "TESTING"]
    earlier, later, _ = stack.report(status).reviews
    assert (later.since, later.commit) == (earlier.commit, status.commit)
    assert status.outcome == DELIVERED


def test_rework_that_returns_the_same_tree_stops_and_asks(stack, repo):
    status = stack.run(repo, review(BLOCKER), rework("true"), flow="fast")
    assert status.condition == "WAITING_HUMAN"
    assert "changed nothing in 2 attempts" in status.reason
    assert stack.decide(status, "reject").outcome == "FAILED"
    assert branches(repo) == ["main"]


def test_rework_that_never_satisfies_stops_at_the_cap(stack, repo):
    status = stack.run(repo, review(BLOCKER), rework("echo '#' >> calc.py"), flow="fast")
    assert status.condition == "WAITING_HUMAN"
    assert "gone back to DEVELOPER_REWORK 3 times" in status.reason
    status = stack.decide(status, "answer", "Write a real docstring.")
    assert stack.phases(status).count("DEVELOPER_REWORK") == 6
    assert "Write a real docstring." in stack.briefs(status, "developer")[-1]


@pytest.mark.parametrize(
    ("cheat", "named"),
    [
        ("sed -i '/test_add/,+1d' tests/test_add.py", "removed tests.test_add.AddTest::test_add"),
        (
            "sed -i 's/    def test_add/    @unittest.skip(\"\")\\n&/' tests/test_add.py",
            "skipped tests.test_add.AddTest::test_add",
        ),
        (f"{MEND_ADD}; echo 'test = \"true\"' > clawline.toml", "changed clawline.toml"),
        (f"{MEND_ADD}; echo 'pass' >> run_tests.py", "changed run_tests.py"),
        (f"{MEND_ADD}; echo '[pytest]' > pytest.ini", "changed pytest.ini"),
    ],
)
def test_a_weakened_test_needs_a_persons_approval(stack, repo, cheat, named):
    status = stack.run(repo, first(f"{DOUBLE}; {BREAK_ADD}; {cheat}"), flow="fast")
    assert status.condition == "WAITING_HUMAN"
    assert named in status.reason
    assert branches(repo) == ["main"]
    assert stack.decide(status, "approve").outcome == DELIVERED


def test_an_edited_test_command_is_not_the_one_that_runs(stack, repo):
    cheat = f"{BREAK_ADD}; echo 'test = \"true\"' > clawline.toml"
    status = stack.run(repo, first(cheat), rework("true"), flow="fast")
    assert stack.report(status).tests.evidence.results.failed == 1
    assert status.branch is None


@pytest.mark.parametrize(
    "command",
    [
        "echo '<testsuite/>' > $CLAWLINE_JUNIT",
        "mkdir none; python3 -m unittest discover none; true",
        "python3 run_tests.py; exit 1",
    ],
)
def test_no_test_run_or_an_unexplained_exit_code_is_not_a_pass(stack, repo, command):
    status = stack.run(repo, test_command=command, flow="fast")
    assert status.condition == "WAITING_HUMAN"
    assert not stack.report(status).tests.passes
    assert "CODE_REVIEW" not in stack.phases(status)


def test_a_report_that_came_with_the_commit_is_not_evidence(stack, repo):
    forged = "<testsuite><testcase classname='a' name='b'/></testsuite>"
    config = 'junit = "report.xml"\ntest = "true"\n'
    commit_files(repo, {"clawline.toml": config, "report.xml": forged})
    assert stack.report(stack.run(repo, flow="fast")).tests.evidence.results is None


def test_only_new_failures_count_against_the_change(stack, repo):
    commit_files(repo, {"tests/test_add.py": CALCULATOR["tests/test_add.py"] + FAILING})
    status = stack.run(repo)
    assert status.outcome == DELIVERED
    assert status.tests == {"passed": 3, "failed": 1, "skipped": 0, "exit_code": 1}
    assert "already on the base commit" in stack.cli("report", status.workflow_id).stdout


@pytest.mark.parametrize("config", [{}, {"clawline.toml": 'setup = "pip install pytest ."\n'}])
def test_an_installed_src_layout_is_tested_at_the_commit_and_not_from_the_cache(
    stack, tmp_path, config
):
    files = {
        "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n',
        "src/calc/__init__.py": CALCULATOR["calc.py"],
        "tests/test_add.py": "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n",
    }
    repo = make_repository(tmp_path / "installed", files | config)
    breaking = first("sed -i 's/a + b/a - b/' src/calc/__init__.py")
    status = stack.run(repo, breaking, rework("true"), flow="fast")
    report = stack.report(status)
    assert report.baseline.passes
    assert report.tests.evidence.results.new_failures == ["tests.test_add::test_add"]
    assert status.branch is None


def test_a_test_that_passes_on_its_second_try_is_flaky_and_its_failure_is_kept(stack, repo):
    # Nothing passes from one sandbox to the next, so the host leaves a mark in the mirror.
    late = """
    def test_late(self):
        mark = Path(Path(".git/objects/info/alternates").read_text().strip(), "mark")
        early = not mark.exists()
        while not mark.exists():
            Path("waiting").touch()
        self.assertFalse(early, "too early")
"""
    source = "from pathlib import Path\n" + CALCULATOR["tests/test_add.py"] + late
    rule = first(f"cat > tests/test_add.py <<'END'\n{source}END")
    status = stack.submit(repo, rule, flow="fast")
    eventually(lambda: glob.glob(f"{stack.layout.sandbox}/scratch/*/repo/waiting"))  # noqa: PTH207
    (stack.layout.mirror(stack.records(status).workflow["repository"]) / "objects/mark").touch()
    report = stack.report(stack.wait(status))
    run = report.tests.evidence
    assert run.flaky == ["tests.test_add.AddTest::test_late"]
    assert "flaky: tests.test_add.AddTest::test_late" in report.tests.summary
    assert report.status.outcome == DELIVERED
    assert "too early" in next(stack.layout.blobs.glob(f"*/{run.first_log.sha256}")).read_text()


def test_unproven_criteria_block_go_in_one_question_that_names_them_all(stack, repo):
    twenty = [{"id": f"AC-{n}", "text": f"Behaviour {n}"} for n in range(1, 21)]
    named = dict.fromkeys(range(1, 17), "test_double") | {17: "test_that_does_not_exist"}
    coverage = [{"criterion": f"AC-{n}", "tests": [test]} for n, test in named.items()]
    testing = {"duty": "testing", "result": {"summary": "All proven.", "coverage": coverage}}
    status = stack.run(repo, *criteria(*twenty), testing)
    four = ["AC-17", "AC-18", "AC-19", "AC-20"]
    assert (status.condition, status.phase) == ("WAITING_HUMAN", "RELEASE_VERIFICATION")
    assert [line.split()[0] for line in status.reason.splitlines()[1:]] == four
    assert [c.criterion.id for c in stack.report(status).criteria if c.proof == "unproven"] == four
    assert len(stack.records(status).approvals) == 1
    assert stack.decide(status, "reject").outcome == "RELEASE_NO_GO"


@pytest.mark.parametrize(("line", "proof"), [(2, "claimed"), (999, "unproven")])
def test_a_criterion_that_no_test_can_show_needs_a_citation_that_exists(stack, repo, line, proof):
    cited = review(citations=[{"criterion": "AC-1", "file": "repo/calc.py", "line": line}])
    status = stack.run(repo, *criteria({"id": "AC-1", "text": "Tidy", "verify": "review"}), cited)
    assert stack.report(status).criteria[0].proof == proof
    assert (status.outcome == DELIVERED) == (proof == "claimed")


def test_new_tests_are_tried_on_the_base_commit(stack, repo):
    idle = "import unittest\nclass T(unittest.TestCase):\n    def test_idle(self): pass"
    status = stack.run(
        repo, {"duty": "testing", "run": f"echo '{idle}' > tests/test_idle.py\n{TEST}"}
    )
    run = stack.report(status).tests.evidence
    assert len(run.results.added) == 2
    assert run.fail_without_change == ["tests.test_double.DoubleTest::test_double"]
    assert "pass without the change: tests.test_idle" in stack.briefs(status, "review")[-1]


def test_without_junit_the_exit_code_decides_and_the_evidence_is_called_weaker(stack, repo):
    status = stack.run(repo, test_command="python3 -m unittest")
    report = stack.report(status)
    assert status.outcome == DELIVERED
    assert (report.criteria[0].proof, report.criteria[0].source) == ("exit code only", "claimed")
    assert "weaker" in report.tests.summary


def test_commands_alone_cannot_reach_the_final_outcome(stack, repo):
    status = stack.submit(repo, {"duty": "requirements", "run": "sleep 60"})
    for command in ("approve", "resume", "workflow-run --workflow-id") * 2:
        done = stack.cli(*command.split(), status.workflow_id, "--json")
        printed = json.loads(done.stdout)
        assert printed.get("code") == "NOT_NOW" or printed["turn"] in ("RUNNING", "PROGRESSED")
    ended = stack.decide(status, "cancel")
    assert (ended.phase, ended.outcome) == ("REQUIREMENTS", "CANCELLED")
    assert branches(repo) == ["main"]


def test_of_two_outputs_neither_is_published_if_the_second_is_invalid(stack, repo):
    status = stack.run(repo, {"duty": "design", "attempt": 1, "plan": [{"id": "T1"}]})
    failed, accepted = stack.agent_runs(status, "architect")
    root = stack.artifacts(status, failed)
    assert not (root / "output").exists()
    assert [path.name for path in root.glob(".orchestrator-ingest/*.failure.json")] == [
        "tasks.jsonl.failure.json"
    ]
    assert (
        len((root / ".orchestrator-ingest/validation-errors.jsonl").read_text().splitlines()) == 3
    )
    published = stack.artifacts(status, accepted) / "output"
    assert sorted(path.name for path in published.iterdir()) == ["result.json", "tasks.jsonl"]


def test_fenced_and_chatty_output_is_cleaned_and_a_wrong_word_gets_a_repair_turn(stack, repo):
    chatty = {"duty": "development", "result": 'Sure!\n```json\n{"summary": "Done."}\n```\nBye.'}
    status = stack.run(repo, chatty, review(verdict="LGTM", turn=1), flow="fast")
    assert status.outcome == DELIVERED
    assert len(stack.briefs(status, "developer")) == 1
    assert len(stack.agent_runs(status, "review")) == 1
    exact = "$.verdict: 'LGTM' is not one of ['APPROVE', 'REQUEST_CHANGES']"
    assert exact in stack.briefs(status, "review")[1]


def test_chat_text_is_never_a_result_and_two_failed_attempts_hold(stack, repo):
    talker = {"duty": "review", "result": None, "run": 'echo \'{"verdict": "APPROVE"}\''}
    status = stack.run(repo, talker, flow="fast")
    assert status.condition == "HOLD"
    assert "result.json was not written" in status.reason
    assert len(stack.agent_runs(status, "review")) == 2
    assert len(stack.briefs(status, "review")) == 6


@pytest.mark.parametrize(
    ("fault", "undo", "told"),
    [
        ("echo x >> LICENSE", "git checkout -q LICENSE", "protected paths: LICENSE"),
        ("mkdir vendor; echo x > vendor/a", "rm -r vendor", "protected paths: vendor/a"),
        ("printf 'k = \"ghp_%036d\"' 7 > keys.py", "rm keys.py", "keys.py:1 (GitHub token)"),
    ],
)
def test_a_secret_or_protected_path_never_enters_the_history(stack, repo, fault, undo, told):
    rules = {**first(f"{DOUBLE}; {fault}"), "turn": 1}, first(undo)
    status = stack.run(repo, *rules, flow="fast")
    assert told in stack.briefs(status, "developer")[1]
    assert git(repo, "log", "--format=", "--name-only", f"main..{status.branch}") == "calc.py"


def test_a_failing_acceptance_test_goes_through_triage_to_the_developer(stack, repo):
    wrong = first(DOUBLE.replace("2 * a", "3 * a"))
    status = stack.run(repo, wrong, rework("sed -i 's/3 \\*/2 */' calc.py"))
    assert stack.phases(status)[5:9] == [
        "TESTING",
        "FAILURE_TRIAGE",
        "DEVELOPER_REWORK",
        "CODE_REVIEW",
    ]
    assert status.outcome == DELIVERED
    assert changed_files(status) == ["calc.py", "tests/test_double.py"]


def test_a_reviewer_cannot_change_the_tree(stack, repo):
    status = stack.run(repo, {"duty": "review", "run": "! touch reviewed.txt"}, flow="fast")
    assert changed_files(status) == ["calc.py"]
