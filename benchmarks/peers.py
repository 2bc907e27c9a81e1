"""Temporal and DBOS, each durable in a SQLite file, and given the jobs of a Clawline workflow."""

import asyncio
import contextlib
import itertools
import sqlite3
import subprocess
from datetime import timedelta

from dbos import DBOS
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.work import TRANSITIONS, jobs_of_a_workflow
from tests.support.components import free_port

# As it ships, the server looks for new tasks 20 times a second, which is most of its 100 ms.
_TUNING = [
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=10000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    "--dynamic-config-value=matching.numTaskqueueReadPartitions=1",
    "--dynamic-config-value=matching.numTaskqueueWritePartitions=1",
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
]
_numbers = itertools.count()


def _new_workflow(jobs):
    name = f"wf-{next(_numbers)}"
    return name, [(kind, text.replace("WORKFLOW", name)) for kind, text in jobs]


@workflow.defn
class Jobs:
    @workflow.run
    async def run(self, jobs: list[tuple[str, str]]) -> None:
        closing = []
        for job in jobs:
            started = workflow.start_activity("do", job, start_to_close_timeout=timedelta(hours=1))
            # As in Clawline, nothing waits for a run's folder to be cleared away.
            closing.append(started) if job[0] == "close" else await started
        await asyncio.gather(*closing)


@contextlib.asynccontextmanager
async def _temporal_server(home, options):
    port = free_port()
    command = ["temporal", "server", "start-dev", "--headless", "--log-level=never", *options]
    command += ["--ip=127.0.0.1", f"--port={port}", f"--db-filename={home / 'temporal.db'}"]
    server = await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL)
    try:
        client = None
        while not client:
            assert server.returncode is None, "Temporal's server did not start"
            await asyncio.sleep(0.1)
            with contextlib.suppress(RuntimeError):
                client = await Client.connect(f"127.0.0.1:{port}")
        yield client
    finally:
        server.terminate()
        await server.wait()


def temporal(*, tuned, empty):
    """With `empty`, a transition is one activity that does nothing, and so is a hand-off."""

    @contextlib.asynccontextmanager
    async def engine(work):
        @activity.defn
        async def do(job: tuple[str, str]) -> str:
            kind, text = job
            if kind == "empty":
                work.arrive(text)
                work.leave(text)
                return ""
            if kind == "ingest":
                return await asyncio.to_thread(work.do_for_peer, text)
            return work.do_for_peer(text)

        async def one():
            name, steps = _new_workflow(jobs)
            await client.execute_workflow(Jobs.run, steps, id=name, task_queue="jobs")

        jobs = [("empty", "WORKFLOW")] * TRANSITIONS if empty else jobs_of_a_workflow(work.words)
        async with (
            _temporal_server(work.settings.home, _TUNING * tuned) as client,
            Worker(
                client,
                task_queue="jobs",
                workflows=[Jobs],
                activities=[do],
                workflow_runner=UnsandboxedWorkflowRunner(),
            ),
        ):
            yield lambda count: asyncio.gather(*(one() for _ in range(count)))

    return engine


@contextlib.asynccontextmanager
async def dbos(work):
    @DBOS.step()
    def do(text):
        return work.do_for_peer(text)

    @DBOS.workflow()
    def all_jobs(steps):
        # Its steps come one after another, so the runs are closed last, and delay no hand-off.
        for _, text in sorted(steps, key=lambda step: step[0] == "close"):
            do(text)

    def run(count):
        started = [DBOS.start_workflow(all_jobs, _new_workflow(jobs)[1]) for _ in range(count)]
        for handle in started:
            handle.get_result()

    jobs, database = jobs_of_a_workflow(work.words), work.settings.home / "dbos.db"
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")  # As for the others. It stays set.
    DBOS(
        config={
            "name": "jobs",
            "system_database_url": f"sqlite:///{database}",
            "log_level": "ERROR",
        }
    )
    await asyncio.to_thread(DBOS.launch)
    try:
        yield lambda count: asyncio.to_thread(run, count)
    finally:
        await asyncio.to_thread(DBOS.destroy, destroy_registry=True)
