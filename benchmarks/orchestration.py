"""The orchestrator on real NATS and SQLite, beside Temporal and DBOS."""

import asyncio
import contextlib
import functools
import itertools
import time

from benchmarks.rows import Row, at_least, beside, under
from benchmarks.stored import store_workflows
from benchmarks.timing import scratch
from benchmarks.work import TRANSITIONS, USUAL_WORDS, Work
from clawline import stack as wiring
from clawline.client import open_client
from clawline.home import initialise
from clawline_shared.bus.connection import connect
from clawline_shared.bus.streams import follow_events
from clawline_shared.bus.subjects import WORKER_OF, User
from clawline_shared.bus.worker import Worker
from clawline_shared.contracts.commands import Status, Submit
from clawline_shared.submitting import new_command
from tests.support.stack import Stack


@contextlib.asynccontextmanager
async def clawline(work, *, apart=True):
    """Gives a function that runs so many workflows at once, until their last event is out.

    With `apart` the orchestrator has a process of its own, as in Compose and as Temporal's server
    has. Without, it shares the workers', as in `clawline up`.
    """
    settings, delivered = work.settings, asyncio.Queue()
    open_runs, all_closed = 0, asyncio.Event()

    async def handle(lease, _):
        nonlocal open_runs
        kind = lease.job.work.kind
        open_runs += (kind == "turn") - (kind == "close")
        all_closed.clear() if open_runs else all_closed.set()
        if kind == "deliver":
            delivered.put_nowait(lease.job.scope.workflow)
        return work.do(lease.job)

    async def run(count):
        commands = (new_command(Submit, request=work.text(), repo="/r") for _ in range(count))
        await asyncio.gather(*(client.ask("submit", each, Status) for each in commands))
        *_, last = [await delivered.get() for _ in range(count)]
        await all_closed.wait()
        async with contextlib.aclosing(follow_events(client.bus, last)) as events:
            while (await anext(events)).name != "workflow.ended":
                pass

    initialise(settings)
    servers = ["nats", "orchestrator"]
    for name in servers * apart:
        work.stack.start(name)
    async with (
        wiring.running(settings, ["ingest"] if apart else [*servers, "ingest"]),
        connect(settings, User.AGENT_RUNNER) as runner,
        connect(settings, User.TEST_RUNNER) as tester,
        open_client(settings) as client,
        asyncio.TaskGroup() as group,
    ):
        serving = [
            group.create_task(Worker(bus, kind, handle, slots=100).run())
            for bus, (kind, user) in itertools.product((runner, tester), WORKER_OF.items())
            if bus.user is user
        ]
        yield run
        for task in serving:
            task.cancel()


def time_of(engine, *, alone=0, at_once=0, words=USUAL_WORDS, stored=0):
    """The median hand-off of `alone` workflows in a row; the transitions a second of `at_once`."""

    async def main(work):
        async with engine(work) as run:
            await run(1)  # To warm up.
            work.hand_offs.clear()
            for _ in range(alone):
                await run(1)
            hand_off = alone and work.hand_off_ms
            started = time.perf_counter()
            if at_once:
                await run(at_once)
            return hand_off, at_once * TRANSITIONS / (time.perf_counter() - started)

    with scratch() as home, Stack(home) as stack:
        if stored:
            store_workflows(home, stored, published=True)
        return asyncio.run(main(Work(stack, words)))


def hand_off(value, size=""):
    return Row(f"Hand-off{size}", value, "ms")


def transitions(value, at_once=100):
    return Row(f"Phase transitions, {at_once:,} workflows at once", value, "a second")


def beside_peers():
    from benchmarks.peers import dbos, temporal

    faster = functools.partial(beside, more_is_better=True)
    lag, rate = time_of(clawline, alone=20, at_once=100)
    peers = [
        ("Temporal as it ships, one empty activity", temporal(tuned=False, empty=True), True),
        ("Temporal tuned, one empty activity", temporal(tuned=True, empty=True), False),
        ("Temporal tuned, the same jobs", temporal(tuned=True, empty=False), True),
        ("DBOS in process, the same jobs", dbos, False),
    ]
    lags, rates = [], []
    for name, engine, is_target in peers:
        their_lag, their_rate = time_of(engine, alone=5, at_once=100)
        lags.append(beside(hand_off(lag), name, their_lag, 4 if is_target else None))
        rates.append(faster(transitions(rate), name, their_rate, 2 if is_target else None))

    name, engine, _ = peers[2]
    ours, theirs = (time_of(each, alone=5, words=10 * USUAL_WORDS) for each in (clawline, engine))
    lags.append(beside(hand_off(ours[0], ", ten times the text"), name, theirs[0], 4))
    full = time_of(clawline, at_once=100, stored=10_000)[1]
    full = Row("Phase transitions, with 10,000 workflows in control.db", full, "a second")
    many = transitions(time_of(clawline, at_once=1000)[1], 1000)
    lag, shared = time_of(functools.partial(clawline, apart=False), alone=20, at_once=100)
    lags.append(hand_off(lag, ", in one process, as in `up`"))
    rates.append(Row("Phase transitions, in one process, as in `up`", shared, "a second"))
    return [*lags, *rates, faster(full, "an empty store", rate, 0.8), many]


def measure(peers: bool) -> list[Row]:
    if peers:
        return beside_peers()
    # With no peer, the targets rest on what Temporal does as it ships: 100 ms, and 47 a second.
    lag, rate = time_of(clawline, alone=5, at_once=40)
    return [
        under(hand_off(lag).name, lag, "ms", 25),
        at_least(transitions(rate, 40).name, rate, "a second", 94),
    ]
