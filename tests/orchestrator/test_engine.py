"""The orchestrator's own promises, on a real database."""

import contextlib
import sqlite3

import pytest
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from clawline_orchestrator import database
from clawline_orchestrator.database import open_database
from clawline_shared.contracts.core import Condition, Phase, Usage
from clawline_shared.contracts.events import EVENT_TYPES
from clawline_shared.contracts.jobs import Ending, Renewal
from clawline_shared.edges import EDGES
from clawline_shared.errors import ClawlineError
from tests.orchestrator.world import World


@pytest.fixture
def world(tmp_path):
    with contextlib.closing(World(tmp_path)) as opened:
        yield opened


def developing(job):
    return job.work.kind == "turn" and job.work.phase == "DEVELOPMENT"


def test_every_phase_has_its_edges_and_only_the_last_has_none():
    assert set(EDGES["standard"]) == set(Phase)
    for edges in EDGES.values():
        assert [phase for phase, onward in edges.items() if not onward] == ["FINAL_REPORT"]
        assert set().union(*edges.values()) == set(edges) - {"INTAKE"}


def test_events_are_cloudevents_in_an_unbroken_sequence(world):
    workflow = world.submit()
    world.work_until()
    logged = world.engine.store.events_of(workflow)
    for sequence, each in enumerate(logged, 1):
        event = JSONFormat().read(CloudEvent, each.body)
        assert (event.get_subject(), event.get_extension("workflowseq")) == (workflow, sequence)
        EVENT_TYPES[each.name].model_validate(event.get_data())
    assert logged[-1].name == "workflow.ended"
    criteria = [e["data"]["criteria"] for e in world.events(workflow) if "criteria" in e["type"]]
    assert [listed[0]["proof"] for listed in criteria] == ["unproven", "proven"]


def test_a_repeated_command_has_no_second_effect(world):
    workflow = world.submit(command_id="same", checkpoints=["requirements", "architecture"])
    assert world.submit(command_id="same") == workflow
    for _ in range(2):
        world.work_until()
        world.decide(workflow, "approve", command_id="yes")
    assert world.state(workflow).workflow.phase == "ARCHITECTURE_GATE"
    assert world.state(workflow).workflow.condition == "WAITING_HUMAN"


def test_a_stale_turn_commits_nothing(world):
    workflow = world.submit()
    stale = world.state(workflow)
    world.take_turns()
    before = world.events(workflow)
    stale.stand(Condition.HOLD, "Too late.")
    with pytest.raises(ClawlineError, match="changed meanwhile"):
        world.engine.commit(stale)
    assert world.events(workflow) == before


@pytest.mark.parametrize("ending", ["lease", "cancel"])
def test_a_late_success_is_recorded_and_ignored(world, ending):
    workflow = world.submit(flow="fast")
    job = world.work_until(developing)
    world.engine.expire(job.id) if ending == "lease" else world.decide(workflow, "cancel")
    late = world.settlement(job)
    world.engine.settle(late)
    assert world.events(workflow)[-1]["type"] == "clawline.result.ignored"
    world.restart()
    world.work_until()
    state = world.state(workflow)
    assert late.result.commit not in [task.commit for task in state.tasks.values()]
    assert state.workflow.outcome == (
        "CANCELLED" if ending == "cancel" else "READY_FOR_OPERATIONS_HANDOFF"
    )


def test_usage_of_a_run_that_dies_still_counts(world):
    workflow = world.submit(flow="fast", budget=1000)
    job = world.work_until(developing)
    grant = world.engine.renew(Renewal(job=job.id, holder="one", usage=Usage(input=1200)))
    assert grant.verdict == "wrap_up"
    world.engine.expire(job.id)
    world.work_until()
    assert "1,200 tokens are spent" in world.state(workflow).workflow.reason


def test_progress_at_the_deadline_is_continued_with_a_note(world):
    world.submit(flow="fast")
    first = world.work_until(developing)
    stopped = world.settlement(first, Ending.DEADLINE)
    world.engine.settle(stopped)
    second = world.work_until(developing)
    assert second.work.progress == stopped.result.commit
    assert second.work.session != first.work.session
    assert "past its deadline" in second.work.assignment.sections[1].text


def test_a_held_workflow_does_nothing(world):
    workflow = world.submit()
    world.engine.settle(world.settlement(world.work_until(lambda job: True), "breaks"))
    world.work_until()
    world.restart()
    assert world.state(workflow).workflow.condition == "HOLD"
    assert (world.engine.due, world.queued(), world.engine.store.claimed()) == ({}, [], [])


def test_the_event_log_is_append_only(world):
    world.submit()
    for statement in ("DELETE FROM event", "UPDATE event SET name = ''"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            world.database.execute(statement)


def test_a_second_orchestrator_refuses_to_start(world, tmp_path):
    with pytest.raises(ClawlineError, match="Another orchestrator"):
        World(tmp_path)


@pytest.mark.parametrize(("damage", "cure"), [("newer", "Upgrade Clawline"), ("junk", "Restore")])
def test_a_newer_or_broken_database_is_refused_untouched(tmp_path, damage, cure):
    path = tmp_path / "control.db"
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 9999")
    if damage == "junk":
        path.write_bytes(b"junk" * 1024)
    before = path.read_bytes()
    with pytest.raises(ClawlineError, match=cure), open_database(path):
        pass
    assert path.read_bytes() == before


def test_a_failed_migration_leaves_the_earlier_format(world, monkeypatch):
    workflow, scripts = world.submit(), database.migrations()
    world.close()
    with monkeypatch.context() as patch:
        patch.setattr(database, "migrations", lambda: [*scripts, "DROP TABLE outbox; NONSENSE;"])
        with pytest.raises(ClawlineError):
            world.open()
    world.open()
    world.work_until()
    assert world.state(workflow).workflow.outcome == "READY_FOR_OPERATIONS_HANDOFF"
