"""Changes that share a transaction are still each all or nothing, and answered only once stored."""

import asyncio
import contextlib
import sqlite3

import pytest

from clawline_orchestrator import routing
from clawline_orchestrator.pump import Pump
from clawline_orchestrator.store import CannotStoreError
from tests.orchestrator.world import World


@pytest.fixture
def world(tmp_path):
    with contextlib.closing(World(tmp_path)) as opened:
        yield opened


@pytest.fixture
async def pump(world):
    pump = Pump(world.engine)
    running = asyncio.create_task(pump.run())
    yield pump
    running.cancel()


def stored(world):
    """The requests that another connection sees."""
    with contextlib.closing(sqlite3.connect(world.settings.layout.database)) as other:
        return [row[0] for row in other.execute("SELECT body ->> 'request' FROM workflow")]


async def test_changes_at_one_time_commit_once_and_before_any_is_answered(world, pump):
    statements = []
    world.database.set_trace_callback(statements.append)

    async def submit(request):
        await pump.change(lambda: world.submit(request))
        return stored(world)

    assert await asyncio.gather(*map(submit, "abc")) == [["a", "b", "c"]] * 3
    assert statements.count("COMMIT") == 2, "one for the changes, and one for their turns"


async def test_a_change_that_fails_halfway_leaves_nothing_and_stops_no_other(world, pump):
    def halfway():
        with world.engine.store.writing():
            world.submit("half")
            next(iter([]))

    changes = [lambda: world.submit("a"), halfway, lambda: world.submit("b")]
    _, failure, _ = await asyncio.gather(*map(pump.change, changes), return_exceptions=True)
    assert isinstance(failure, RuntimeError)
    assert stored(world) == ["a", "b"]


async def test_when_the_database_is_full_every_change_is_refused_and_can_come_again(world, pump):
    world.submit(flow="fast")
    job = world.work_until(lambda job: True)
    settlement = world.settlement(job)
    (pages,) = world.database.execute("PRAGMA page_count").fetchone()
    world.database.execute(f"PRAGMA max_page_count = {pages}")
    changes = [lambda: world.engine.settle(settlement), lambda: world.submit("x" * 50_000)]
    refusals = await asyncio.gather(*map(pump.change, changes), return_exceptions=True)
    assert [type(each) for each in refusals] == [CannotStoreError] * 2
    assert world.state(job.scope.workflow).tasks["t1"].status == "RUNNING"

    world.database.execute("PRAGMA max_page_count = 100000")
    assert await pump.change(changes[0]) == job
    assert world.state(job.scope.workflow).tasks["t1"].status == "DONE"


async def test_no_change_is_confirmed_once_a_failed_read_has_ended_the_transaction(world, pump):
    def failed_read():
        world.database.rollback()
        raise sqlite3.OperationalError("disk I/O error")

    changes = [world.submit, failed_read]
    refusals = await asyncio.gather(*map(pump.change, changes), return_exceptions=True)
    assert ([type(each) for each in refusals], stored(world)) == ([CannotStoreError] * 2, [])


def test_a_turn_that_crashes_holds_its_own_workflow_alone(world, monkeypatch):
    workflows, classify = [world.submit(request) for request in ("a", "bad", "b")], routing.classify
    monkeypatch.setattr(
        routing, "classify", lambda facts: classify(facts if facts.workflow.request != "bad" else 0)
    )
    assert world.engine.take_turns(workflows) == ["RUNNING", "HOLD", "RUNNING"]
    assert [job.scope.workflow for job in world.queued() if job.work.kind == "pin"] == workflows[
        ::2
    ]
