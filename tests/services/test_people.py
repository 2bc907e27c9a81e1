"""Where a workflow stops for a person, and what their commands do."""

import getpass
import json

import pytest

from clawline_shared.contracts.commands import Decide, Status
from clawline_shared.submitting import new_command, new_submission
from tests.support.agent.puppet import DOUBLE, FAULTLESS
from tests.support.repositories import branches, changed_files, commit_files
from tests.support.stack import DELIVERED

UNDECIDED = "! test -e ../input/decisions.txt"
NO_GO = {"decision": "NO_GO", "reason": "It drops a table.", "notes": "-", "rollback": "-"}


def test_an_agents_question_waits_and_the_answer_reaches_it_with_its_work_kept(stack, repo):
    question = '{"question": "Integers only?"}'
    ask = f"echo half > half.txt; echo '{question}' > ../.agent-raw/question.json"
    status = stack.run(repo, {"duty": "development", "when": UNDECIDED, "run": ask}, flow="fast")
    shown = stack.cli("status", status.workflow_id[3:9])
    assert shown.returncode == 3
    assert "developer-agent asks: Integers only?" in shown.stdout
    assert f"clawline answer {status.workflow_id} TEXT" in shown.stdout

    answered = stack.cli("answer", status.workflow_id, "Floats too.", "--wait", "--json")
    assert json.loads(answered.stdout)["outcome"] == DELIVERED
    assert "Floats too." in stack.briefs(status, "developer")[1]
    assert changed_files(stack.wait(status)) == ["calc.py", "half.txt"]
    (decision,) = stack.report(status).decisions
    assert (decision.actor, decision.action) == (getpass.getuser(), "answer")


def test_open_questions_stop_at_the_requirement_gate(stack, repo):
    result = FAULTLESS["requirements"]["result"] | {"open_questions": ["Which base?"]}
    status = stack.run(repo, {"duty": "requirements", "when": UNDECIDED, "result": result})
    assert (status.phase, status.reason) == (
        "REQUIREMENT_GATE",
        "requirement-agent asks: Which base?",
    )
    assert stack.decide(status, "answer", "Ten.").outcome == DELIVERED
    assert "Ten." in stack.briefs(status, "requirement")[1]


def test_checkpoints_show_what_is_decided_and_an_answer_sends_it_back(stack, repo):
    status = stack.run(repo, checkpoints=["requirements", "architecture"])
    assert "AC-1 (by test): double(4) is 8" in status.reason
    status = stack.decide(status, "approve")
    assert "T1: Add double" in status.reason
    status = stack.decide(status, "answer", "Use a shift.")
    assert (status.condition, status.phase) == ("WAITING_HUMAN", "ARCHITECTURE_GATE")
    assert "Use a shift." in stack.briefs(status, "architect")[1]
    assert stack.decide(status, "approve").outcome == DELIVERED


def test_set_up_runs_on_a_changed_dependency_file_only_once_it_is_approved(stack, repo):
    commit_files(repo, {"requirements.txt": ""})
    needs_six = {
        "phase": "DEVELOPMENT",
        "run": "echo six > requirements.txt; echo 'import six' >> calc.py",
    }
    status = stack.run(repo, needs_six, flow="fast")
    assert "Dependency files changed: requirements.txt" in status.reason
    assert not list(stack.layout.sandbox.glob("dependencies/*/venv/lib/*/site-packages/six.py"))

    status = stack.decide(status, "approve")
    assert status.outcome == DELIVERED
    assert stack.report(status).tests.evidence.setup_commit == status.commit

    caches = set(stack.layout.sandbox.glob("dependencies/*"))
    assert stack.run(repo, flow="fast").outcome == DELIVERED
    assert set(stack.layout.sandbox.glob("dependencies/*")) == caches


def test_a_dependency_that_cannot_be_installed_goes_back_with_the_log(stack, repo):
    commit_files(repo, {"requirements.txt": ""})
    rules = [
        {"phase": "DEVELOPMENT", "run": f"echo not-in-the-folder > requirements.txt; {DOUBLE}"},
        {"phase": "DEVELOPER_REWORK", "run": ": > requirements.txt"},
    ]
    status = stack.decide(stack.run(repo, *rules, flow="fast"), "approve")
    assert status.outcome == DELIVERED
    assert "No matching distribution found" in stack.briefs(status, "developer")[1]


@pytest.mark.parametrize(
    ("action", "outcome"), [("reject", "RELEASE_NO_GO"), ("approve", DELIVERED)]
)
def test_a_no_go_waits_for_a_person(stack, repo, action, outcome):
    status = stack.run(repo, {"duty": "release", "result": NO_GO})
    assert "It drops a table." in status.reason
    assert branches(repo) == ["main"]
    assert stack.decide(status, action).outcome == outcome


def test_a_baseline_that_cannot_run_holds_before_any_agent_starts(stack, repo):
    status = stack.run(repo, test_command="no-such-runner")
    assert (status.condition, status.phase) == ("HOLD", "INTAKE")
    assert "`no-such-runner` cannot run in the sandbox" in status.reason
    assert stack.records(status).dispatches == []


def test_a_bad_project_file_holds_and_resume_goes_on_once_it_is_mended(stack, repo):
    commit_files(repo, {"clawline.toml": 'tests = "python3 run_tests.py"\n'})
    status = stack.run(repo, flow="fast")
    assert status.condition == "HOLD"
    assert "clawline.toml: tests: Extra inputs are not permitted" in status.reason
    commit_files(repo, {"clawline.toml": '\ufeffTest = "python3 run_tests.py"\r\n'})
    assert stack.decide(status, "resume").outcome == DELIVERED


def test_a_repeated_command_has_one_effect(stack, repo):
    async def twice(client, name, command):
        return [await client.ask(name, command, Status) for _ in range(2)]

    async def submit(client):
        checkpoints = ["requirements", "architecture"]
        return await twice(
            client, "submit", await new_submission("Go", repo, checkpoints=checkpoints)
        )

    one, other = stack.call(submit)
    assert one.workflow_id == other.workflow_id
    stack.wait(one)
    approve = new_command(Decide, workflow=one.workflow_id, action="approve")
    for _ in range(2):
        stack.call(lambda client: twice(client, "decide", approve))
        status = stack.wait(one)
    assert (status.condition, status.phase) == ("WAITING_HUMAN", "ARCHITECTURE_GATE")
