"""Restarts, more nodes, and memory over many workflows."""

import asyncio
import contextlib
import gc
import time
from statistics import median

import psutil

from benchmarks.orchestration import clawline
from benchmarks.rows import Row, at_least, under
from benchmarks.timing import scratch
from benchmarks.work import Work
from tests.support.agent.puppet import DOUBLE
from tests.support.repositories import make_repository
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, SERVICES, Stack, joining, paused

_WAIT_SECONDS = 8


def recovery_seconds(stack, repo, name):
    """From a killed service's start command, until a workflow that was in mid-run is delivered."""
    status, folder = paused(stack, repo)
    stack.stop(name, kill=name != "nats")
    (folder / "go").touch()
    started = time.perf_counter()
    stack.start(name)
    while not git_has(repo, status.workflow_id):
        time.sleep(0.02)
    return time.perf_counter() - started


def git_has(repo, workflow):
    return (repo / ".git/refs/heads/clawline" / workflow).exists()


def workflows_a_minute(root, nodes, count):
    """Each node has one agent slot, and each of a workflow's two agents mostly waits."""
    rules = [
        {"duty": "development", "run": f"sleep {_WAIT_SECONDS}; {DOUBLE}"},
        {"duty": "review", "run": f"sleep {_WAIT_SECONDS / 4}"},
    ]
    with contextlib.ExitStack() as running:
        home = Stack(
            root / "home", **SCRIPTED_AGENTS, CLAWLINE_AGENT_SLOTS=0, CLAWLINE_TEST_SLOTS=0
        )
        running.enter_context(home).start()
        for name in [f"node-{number}" for number in range(nodes)]:
            own = {**SCRIPTED_AGENTS, **joining(home, name), "CLAWLINE_AGENT_SLOTS": 1}
            running.enter_context(Stack(root / name, **own)).start()
        repo, started = make_repository(root / "calculator"), time.perf_counter()
        submitted = [home.submit(repo, *rules, flow="fast") for _ in range(count)]
        assert {home.wait(status).outcome for status in submitted} == {DELIVERED}
        return 60 * count / (time.perf_counter() - started)


def growth(root, count):
    """This process runs the orchestrator, ingest and the shared worker code."""

    async def sizes_after_batches():
        work, sizes = Work(Stack(root)), []
        async with clawline(work, apart=False) as run:
            for _ in range(count // 50):
                await run(50)
                work.hand_offs.clear()
                gc.collect()
                sizes.append(psutil.Process().memory_info().rss / 1e6)
        return sizes

    sizes = asyncio.run(sizes_after_batches())
    name = f"Memory's growth from {count // 10:,} to {count:,} workflows"
    return [under(name, sizes[-1] - sizes[len(sizes) // 10], "MB", 10)]


def restarts(root):
    with Stack(root / "home", **SCRIPTED_AGENTS) as stack:
        stack.cli("init")
        for name in SERVICES:
            stack.start(name)
        repo = make_repository(root / "calculator")
        for name in SERVICES:
            seconds = median(recovery_seconds(stack, repo, name) for _ in range(3))
            yield under(f"Delivered after a restart of {name}", seconds, "s", 5)


def measure(peers: bool) -> list[Row]:
    if not peers:
        return []
    with scratch() as root:
        rows = list(restarts(root / "apart"))
        one, three = (workflows_a_minute(root / str(n), n, 9) for n in (1, 3))
        rows.append(at_least("Work of three nodes, against one", three / one, "times", 2.7))
        return rows + growth(root / "many", 2000)
