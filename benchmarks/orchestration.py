"""The orchestrator on real NATS and SQLite. Agents, git and tests take no time here."""

import asyncio
import itertools
import json
import statistics
import time

import psutil

from benchmarks.rows import Row, under
from benchmarks.timing import scratch
from clawline import stack as wiring
from clawline.client import open_client
from clawline.home import initialise
from clawline_shared.bus.connection import connect
from clawline_shared.bus.subjects import WORKER_OF, User
from clawline_shared.bus.worker import Worker
from clawline_shared.contracts.commands import Status, Submit
from clawline_shared.submitting import new_command
from tests.orchestrator.world import World
from tests.support.agent.puppet import FAULTLESS
from tests.support.pretend import Pretend
from tests.support.stack import Stack

# A standard workflow that is never sent back enters this many phases after its first.
TRANSITIONS = 10


class Workers:
    """Stand-ins for the agent-runner and the test-runner. Ingest is the real one."""

    def __init__(self, settings):
        self.settings, self.pretend = settings, Pretend(settings)
        self.staged_at, self.hand_offs = {}, []
        self.deliveries = asyncio.Queue()

    async def handle(self, lease, work):
        workflow = lease.job.scope.workflow
        if work.kind not in ("close", "turn"):
            self.staged_at.pop(workflow, None)  # Git or tests come between, so it is no hand-off.
        if work.kind == "turn":
            if staged := self.staged_at.pop(workflow, None):
                self.hand_offs.append(time.perf_counter() - staged)
            self.stage(lease.job.scope, FAULTLESS[work.assignment.duty])
            self.staged_at[workflow] = time.perf_counter()
        if work.kind == "deliver":
            self.deliveries.put_nowait(workflow)
        return self.pretend.result(lease.job)

    def forget(self):
        self.pretend.assignments.clear()
        self.pretend.faults.clear()

    def stage(self, scope, step):
        folder = self.settings.layout.worktree(*scope.parts) / ".agent-raw"
        folder.mkdir(parents=True)
        (folder / "result.json").write_text(json.dumps(step["result"]))
        if "plan" in step:
            (folder / "tasks.jsonl").write_text(json.dumps(step["plan"][0]))


async def run_workflows(settings, batches, at_once, after_batch=lambda: None):
    """The hand-offs in seconds, and the phase transitions a second."""
    initialise(settings)
    workers = Workers(settings)
    async with (
        wiring.running(settings, ["nats", "orchestrator", "ingest"]),
        connect(settings, User.AGENT_RUNNER) as runner,
        connect(settings, User.TEST_RUNNER) as tester,
        open_client(settings) as client,
        asyncio.TaskGroup() as group,
    ):
        serving = [
            group.create_task(Worker(bus, kind, workers.handle, slots=100).run())
            for bus, (kind, user) in itertools.product((runner, tester), WORKER_OF.items())
            if bus.user is user
        ]
        started = time.perf_counter()
        for _ in range(batches):
            for _ in range(at_once):
                await client.ask("submit", new_command(Submit, request="Go", repo="/r"), Status)
            for _ in range(at_once):
                await workers.deliveries.get()
            workers.forget()
            after_batch()
        seconds = time.perf_counter() - started
        for task in serving:
            task.cancel()
    return workers.hand_offs, batches * at_once * TRANSITIONS / seconds


def store_workflows(home, count):
    """Run one workflow to its end, and store it `count` times."""
    world = World(home)
    first = world.submit()
    world.work_until()
    with world.database as database:
        for table in ("workflow", "task", "run", "dispatch", "event"):
            key = "id" if table == "workflow" else "workflow"
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")][1:]
            values = [f"replace({c}, ?1, ?2)" if c in (key, "body") else c for c in columns]
            database.executemany(
                f"INSERT INTO {table} ({','.join(columns)}) "
                f"SELECT {','.join(values)} FROM {table} WHERE {key} = ?1",
                [(first, f"wf-{n:012x}") for n in range(count - 1)],
            )
    world.close()


def idle(count, seconds):
    with scratch() as home, Stack(home) as stack:
        store_workflows(home, count)
        stack.start()
        top = psutil.Process(stack.processes["up"].pid)
        processes = [top, *top.children()]

        def busy(interval):
            before = sum(sum(each.cpu_times()[:2]) for each in processes)
            time.sleep(interval)
            return 100 * (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / interval

        while busy(1) > 10:
            pass  # The events are still being published.
        percent = busy(seconds)
        megabytes = sum(each.memory_info().rss for each in processes) / 1e6
    name = f"`clawline up`, idle, with NATS and {count:,} workflows"
    return [under(f"{name}: memory", megabytes, "MB", 210), under(f"{name}: CPU", percent, "%", 1)]


def orchestrate(batches, at_once):
    with scratch() as home:
        return asyncio.run(run_workflows(Stack(home).settings, batches, at_once))


def measure(peers: bool) -> list[Row]:
    hand_offs, _ = orchestrate(20 if peers else 5, 1)
    at_once = 100 if peers else 20
    return [
        Row("Hand-off, median", 1000 * statistics.median(hand_offs), "ms"),
        Row(
            f"Phase transitions, {at_once} workflows at once",
            orchestrate(1, at_once)[1],
            "a second",
        ),
        *(idle(1000, 30) if peers else idle(20, 2)),
    ]
