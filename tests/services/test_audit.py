"""Altered evidence is found, and its workflow is quarantined."""

import contextlib
import json
import sqlite3

import pytest

from tests.support.agent.puppet import DOUBLE
from tests.support.stack import SCRIPTED_AGENTS, Stack


def in_database(*statements):
    def alter(stack, status):
        with contextlib.closing(sqlite3.connect(stack.layout.database)) as database, database:
            for statement in statements:
                assert database.execute(statement.format(status.workflow_id)).rowcount

    return alter


def rewrite_artifact(stack, status):
    (run,) = stack.agent_runs(status, "review")
    (stack.artifacts(status, run) / "output/result.json").write_text("{}")


def delete_log(stack, status):
    log = stack.report(status).tests.evidence.log
    next(stack.layout.blobs.glob(f"*/{log.sha256}")).unlink()


def damage_commit(stack, status):
    mirror = stack.layout.mirror(stack.records(status).workflow["repository"])
    (mirror / "objects" / status.commit[:2] / status.commit[2:]).unlink()


@pytest.mark.parametrize(
    ("alter", "fault"),
    [
        (rewrite_artifact, "The artifact result.json"),
        (delete_log, "The test log"),
        (damage_commit, "is missing, damaged"),
        (
            in_database(
                """UPDATE task SET body = replace(body, '"passed":2', '"passed":200')
                WHERE workflow = '{}'"""
            ),
            "differs from the one that the event log sealed",
        ),
        (
            in_database(
                "DROP TRIGGER event_no_update",
                "UPDATE event SET body = replace(body, 'INTAKE', 'TESTING') WHERE workflow = '{}'",
            ),
            "The event log is altered at event 2",
        ),
    ],
)
def test_altered_evidence_quarantines_the_workflow(stack, repo, alter, fault):
    own_log = f"python3 run_tests.py && echo {repo.parent.name}"
    status = stack.run(
        repo, {"duty": "development", "run": DOUBLE}, flow="fast", test_command=own_log
    )
    assert stack.cli("audit", status.workflow_id).stdout == "1 checked, 0 quarantined.\n"
    alter(stack, status)
    audited = stack.cli("audit", status.workflow_id, "--json")
    assert audited.returncode == 1
    assert fault in json.loads(audited.stdout)["quarantined"][0]["faults"][0]
    assert stack.wait(status).outcome == "QUARANTINED"


def test_an_outcome_written_into_the_database_is_found(stack, repo):
    status = stack.run(repo, checkpoints=["requirements"])
    in_database(
        """UPDATE workflow SET body = json_set(body, '$.condition', 'TERMINAL',
        '$.outcome', 'READY_FOR_OPERATIONS_HANDOFF') WHERE id = '{}'"""
    )(stack, status)
    audited = stack.cli("audit")
    assert "It was delivered, but nothing has changed." in audited.stdout
    assert stack.wait(status).outcome == "QUARANTINED"


def test_altered_words_of_a_person_or_to_them_are_found_though_the_work_went_on(stack, repo):
    status = stack.run(repo, checkpoints=["requirements", "architecture"])
    status = stack.decide(status, "approve", "Only integers.")
    assert stack.cli("audit", status.workflow_id).returncode == 0
    in_database(
        "UPDATE workflow SET body = json_set(body, '$.request', 'Add triple') WHERE id = '{}'",
        "UPDATE approval SET body = replace(body, 'integers', 'floats') WHERE workflow = '{}'",
        "UPDATE approval SET body = replace(body, 'T1: Add', 'T1: Drop') WHERE workflow = '{}'",
    )(stack, status)
    stack.decide(status, "cancel")
    (found,) = json.loads(stack.cli("audit", status.workflow_id, "--json").stdout)["quarantined"]
    named = [fault.split(" differs")[0].removeprefix("The record of ") for fault in found["faults"]]
    assert named == ["decision a1", "question a2", "the request"]


def test_a_snapshot_of_none_one_or_every_workflow_is_one_json_object(tmp_path, repo):
    def ids(*workflow):
        printed = stack.cli("snapshot", *workflow).stdout
        assert printed.isascii()
        return [each["workflow"]["id"] for each in json.loads(printed)["workflows"]]

    with Stack(tmp_path / "home", **SCRIPTED_AGENTS) as stack:
        stack.start()
        assert ids() == []
        first, second = (stack.submit(repo, request="é\u202e").workflow_id for _ in range(2))
        assert (ids(), ids(first)) == ([second, first], [first])
