"""When the Manager is woken, and what its proposals can do."""

import contextlib

import pytest

from clawline_shared.contracts.commands import Propose
from clawline_shared.errors import ClawlineError
from tests.orchestrator.world import World


@pytest.fixture
def world(tmp_path):
    with contextlib.closing(World(tmp_path, max_rounds=2)) as world:
        yield world


def wake_after_fruitless_triage(world, workflow):
    """The test-agent's tests fail, and triage cannot say why."""
    while job := world.work_until(lambda job: job.work.kind in ("test", "ingest", "wake")):
        phase = world.state(workflow).workflow.phase
        if job.work.kind == "wake":
            return job
        fault = {("test", "TESTING"): "fails", ("ingest", "FAILURE_TRIAGE"): "objects"}
        world.engine.settle(world.settlement(job, fault.get((job.work.kind, phase))))
    return None


def propose(world, workflow, phase):
    world.engine.propose(Propose(workflow=workflow, phase=phase, reason="The test is wrong."))


def test_a_proposal_is_checked_against_the_edges_and_the_caps(world):
    workflow = world.submit()
    with pytest.raises(ClawlineError, match="takes no proposal now"):
        propose(world, workflow, "TESTING")
    for _ in range(2):
        assert "is NEEDS_TASK" in wake_after_fruitless_triage(world, workflow).work.digest
        with pytest.raises(ClawlineError, match="leads only to"):
            propose(world, workflow, "FINAL_REPORT")
        propose(world, workflow, "TESTING")
        world.take_turns()
        assert world.state(workflow).workflow.phase == "TESTING"
    wake_after_fruitless_triage(world, workflow)
    with pytest.raises(ClawlineError, match=r"a person decides|takes no proposal now"):
        propose(world, workflow, "TESTING")
    assert world.state(workflow).workflow.condition == "WAITING_HUMAN"


def test_a_manager_that_is_down_is_not_woken_again_and_a_person_goes_on(world):
    workflow = world.submit()
    world.engine.expire(wake_after_fruitless_triage(world, workflow).id)
    world.restart()
    world.engine.take_turns([workflow])
    assert world.queued() == []
    world.decide(workflow, "answer")
    world.work_until()
    assert world.state(workflow).workflow.outcome == "READY_FOR_OPERATIONS_HANDOFF"
