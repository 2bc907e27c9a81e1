"""What a released version stored opens whole, and its work goes on."""

import contextlib
import itertools
import sqlite3
from pathlib import Path

import pytest

from clawline_orchestrator import audit, views
from clawline_shared.settings import Settings
from tests.orchestrator.world import World

DUMPS = sorted(Path(__file__).parent.glob("control-*.sql"))


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
def test_every_workflow_of_a_released_database_is_delivered_and_passes_its_audit(tmp_path, dump):
    path = Settings(home=tmp_path).layout.database
    path.parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(dump.read_text())
    with contextlib.closing(World(tmp_path)) as world:
        store = world.engine.store
        _, waiting, held, *_ = workflows = store.newest(None, 10)[::-1]
        # The dump has used the first commits and command ids.
        world.count = world.workers.count = itertools.count(100)
        world.decide(waiting, "approve")
        world.decide(held, "resume")
        world.engine.expire(*store.claimed())
        world.work_until()
        states = list(map(world.state, workflows))
        outcomes = [each.workflow.outcome or each.workflow.reason for each in states]
        assert outcomes == ["READY_FOR_OPERATIONS_HANDOFF"] * 5
        for state in states:
            assert not list(audit.record_faults(state, store.events_of(state.workflow.id)))
            assert views.report(state).phases[0].phase == "INTAKE"
