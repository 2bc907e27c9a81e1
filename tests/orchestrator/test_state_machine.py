"""Whatever agents, workers and people do, in whatever order, a delivered commit is a proven one."""

import collections
import random
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from clawline_orchestrator import audit, people
from clawline_orchestrator.facts import Facts
from tests.orchestrator.world import World
from tests.support.pretend import BASE, FAULTS

seen = collections.Counter()
NEEDS_APPROVAL = {
    "removed": "WEAKENED_TESTS",
    "steers tests": "WEAKENED_TESTS",
    "dependencies": "DEPENDENCIES",
}


class Workflow(RuleBasedStateMachine):
    def __init__(self, habit=None):
        super().__init__()
        self.habit = habit or {}
        self.home = tempfile.mkdtemp()
        self.world = World(self.home)
        self.held, self.settled, self.id = [], [], None

    @initialize(
        flow=st.sampled_from(["standard", "fast"]),
        checkpoints=st.sampled_from([[], [], ["requirements", "architecture"]]),
        seed=st.integers(),
        sloppiness=st.sampled_from([0.1, 0.3, 0.6]),
    )
    def submit(self, flow, checkpoints, seed, sloppiness):
        self.id = self.world.submit(flow=flow, checkpoints=checkpoints)
        self.random, self.sloppiness = random.Random(seed), sloppiness

    @rule(steps=st.integers(1, 40))
    def workers_work(self, steps):
        for _ in range(steps):
            if self.random.random() < 0.8:
                self.world.take_turns()
            for job in self.world.queued():
                assert self.world.claim(job)
                assert not self.world.claim(job, "another")
                self.check_that_it_was_earned(job.work)
                self.held.append(job)
            if self.held:
                self.settle_one()

    def settle_one(self):
        job = self.held.pop(self.random.randrange(len(self.held)))
        faults = FAULTS.get(job.work.kind, []) * 4 + ["breaks"]
        sloppy = self.random.random() < self.sloppiness
        fault = self.random.choice(faults) if sloppy else None
        task = self.world.state(self.id).tasks.get(job.scope.task)
        if task:
            fault = self.habit.get((task.phase, job.work.kind), fault)
        self.settled.append(self.world.settlement(job, fault))
        self.world.engine.settle(self.settled[-1])

    def check_that_it_was_earned(self, work):
        """Each gate is checked at the next job, and not only in the few examples that deliver."""
        truth = self.world.workers
        if work.kind == "merge":
            assert truth.faults["turn", work.commit] != "secret"
        duty = work.assignment.duty if work.kind == "turn" else None
        if duty not in ("review", "release"):
            return
        state, commit = self.world.state(self.id), work.assignment.commit
        approved = {each.concern for each in state.approvals.values() if each.action == "approve"}
        assert commit in truth.passing
        for kind in ("merge", "test"):
            concern = NEEDS_APPROVAL.get(truth.faults[kind, commit])
            assert not concern or concern in approved
        if duty == "release" and truth.faults["test", commit] == "unproven":
            assert "UNPROVEN" in approved
        reviews = Facts(state).reviews
        if duty == "review" and reviews and reviews[-1].commit == commit and reviews[-1].blocking:
            lists = [task.outputs for task in state.tasks.values() if task.duty == "testing"]
            assert "UNCHANGED" in approved or any(each != lists[0] for each in lists)

    @rule(overdue=st.booleans())
    def a_worker_stalls_and_reports_later(self, overdue):
        if self.held:
            self.world.engine.expire(self.random.choice(self.held).id, overdue=overdue)

    @rule()
    def a_result_comes_twice(self):
        if self.settled:
            assert not self.world.engine.settle(self.random.choice(self.settled))

    @rule()
    def the_orchestrator_restarts_without_its_checkpoints(self):
        with self.world.database:
            self.world.database.execute("DELETE FROM checkpoints")
        self.world.restart()

    @rule(ending=st.sampled_from([False] * 9 + [True]))
    def a_person_decides(self, ending):
        state = self.world.state(self.id)
        actions = [a for a in people.choices(state) if (a in ("reject", "cancel")) == ending]
        if actions:
            action = self.random.choice(actions)
            budget = state.usage().spent + 5_000_000 if action == "resume" else None
            self.world.decide(self.id, action, budget=budget)

    @invariant()
    def what_is_delivered_was_tested_and_reviewed(self):
        for _, commit in self.world.workers.delivered:
            assert commit in self.world.workers.passing
            reached = {BASE}
            for _ in self.world.workers.approved:
                reached |= {end for start, end in self.world.workers.approved if start in reached}
            assert commit in reached - {BASE}

    @invariant()
    def it_is_never_stuck_or_doubled(self):
        state = self.world.state(self.id)
        going = [run.task for run in state.runs.values() if run.job]
        assert len(going) == len(set(going))
        assert "orchestrator failed" not in (state.workflow.reason or "")
        assert "Delivery is refused" not in (state.workflow.reason or "")
        if state.workflow.condition == "ACTIVE":
            assert going or self.world.engine.due
        elif state.workflow.condition != "TERMINAL":
            assert people.choices(state)

    @invariant()
    def what_is_kept_in_memory_is_what_the_tables_hold(self):
        kept, stored = self.world.state(self.id), self.world.engine.store.read(self.id)
        assert kept == stored.draft(kept.now)
        assert list(kept.tasks) == list(stored.tasks)

    def teardown(self):
        try:
            if self.id:
                self.runs_to_its_end()
        finally:
            self.world.close()
            shutil.rmtree(self.home)

    def runs_until_it_stops(self):
        for _ in range(100):
            self.workers_work(20)
            if (state := self.world.state(self.id)).workflow.condition != "ACTIVE":
                return state
        raise AssertionError("It neither ends nor asks a person.")

    def runs_to_its_end(self):
        """Left alone it stops. Then a person who says yes to everything takes it further."""
        for _ in range(6):
            self.runs_until_it_stops()
            self.what_is_delivered_was_tested_and_reviewed()
            self.it_is_never_stuck_or_doubled()
            self.a_person_decides(ending=False)
        state = self.world.state(self.id)
        assert not list(audit.record_faults(state, self.world.engine.store.events_of(self.id)))
        if state.workflow.outcome == "READY_FOR_OPERATIONS_HANDOFF":
            assert (self.id, state.candidate) in self.world.workers.delivered
        seen.update([state.workflow.outcome, *(each.concern for each in state.approvals.values())])
        seen.update({task.phase for task in state.tasks.values()})


def test_misbehaving_agents_never_get_an_unproven_commit_delivered():
    quick = settings(
        max_examples=50, stateful_step_count=15, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(Workflow, settings=quick)
    # The search is worth something only if it gets to the ends and the hard places.
    assert seen["READY_FOR_OPERATIONS_HANDOFF"] >= 10
    for place in ("FAILURE_TRIAGE", "DEVELOPER_REWORK", "WEAKENED_TESTS", "QUESTION", "BUDGET"):
        assert seen[place], place


@pytest.mark.parametrize(
    ("habit", "stop"),
    [
        ({("DEVELOPMENT", "turn"): "secret"}, "HOLD"),
        ({("DEVELOPMENT", "merge"): "dependencies"}, "DEPENDENCIES"),
        ({("TESTING", "test"): "removed"}, "WEAKENED_TESTS"),
        ({("TESTING", "test"): "fails"}, "CAP"),
        ({("TESTING", "test"): "unproven"}, "UNPROVEN"),
        (
            {("TEST_CODE_REVIEW", "ingest"): "faults a test", ("TESTING", "turn"): "idle"},
            "UNCHANGED",
        ),
        ({("RELEASE_VERIFICATION", "ingest"): "objects"}, "NO_GO"),
    ],
)
def test_a_fault_that_outlasts_every_retry_meets_its_gate(habit, stop):
    """Chance alone seldom repeats a fault often enough to get there."""
    machine = Workflow(habit)
    machine.submit(flow="standard", checkpoints=[], seed=0, sloppiness=0)
    try:
        state = machine.runs_until_it_stops()
    finally:
        machine.world.close()
        shutil.rmtree(machine.home)
    assert (
        state.open_approval.concern if state.open_approval else state.workflow.condition
    ) == stop
