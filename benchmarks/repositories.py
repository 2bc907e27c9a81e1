"""A large repository: a run's folder beside `git worktree add`, and a second workflow's set-up."""

import asyncio
import os
import statistics
import subprocess
import sys
import time

from benchmarks.rows import Row, beside, under
from benchmarks.timing import scratch
from clawline_agent_runner.brief import write_brief
from clawline_agent_runner.folder import RunFolder
from clawline_shared.blobs import Blobs
from clawline_shared.contracts.jobs import Assignment, Environment, Pinned, Turn
from clawline_shared.mirror import Mirror
from clawline_test_runner.bwrap_sandbox import BwrapSandbox
from clawline_test_runner.workbench import Workbench
from tests.support.repositories import CALCULATOR, git, make_repository
from tests.support.stack import SCRIPTED_AGENTS, Stack

# Each set-up leaves a new stamp, and each test run prints the one that it was given.
SETTINGS = """setup = "pip install -q pytest && date +%s%N > $CLAWLINE_DEPS/stamp"
test = "echo stamp $(cat $CLAWLINE_DEPS/stamp); python -m pytest tests"
"""


def large_repository(path, count):
    files = {
        f"lib/part{n // 1000}/unit{n // 25}/module_{n}.py": f"VALUE_{n} = {n}\n" * 100
        for n in range(count)
    }
    repo = make_repository(path, CALCULATOR | files | {"clawline.toml": SETTINGS})
    git(repo, "repack", "-adq")
    return repo


async def prepare(stack, workbench, records, place):
    """All that comes before an agent's first word: the tree, the brief and the dependencies."""
    repository, pinned = records.workflow["repository"], Pinned(**records.tasks[0]["result"])
    environment = Environment(project=pinned.project, setup_commit=pinned.commit)
    turn = Turn(
        assignment=Assignment(duty="development", instructions="Add double", commit=pinned.commit),
        phase="DEVELOPMENT",
        title="Add double",
        session="benchmark",
        attempt=1,
        number=1,
        environment=environment,
        author=pinned.author,
    )
    folder = RunFolder(place / "run", place / "artifacts", Mirror(stack.layout.mirror(repository)))
    started = time.perf_counter()
    await folder.create(pinned.commit, pinned.project)
    tree = time.perf_counter() - started
    await write_brief(folder, Blobs(stack.layout.blobs), turn)
    bench = await workbench.bench(repository, environment)
    bench.lend_built_files(folder.path / "repo")
    await folder.note_lent_files()
    return tree, time.perf_counter() - started


def folder_rows(stack, records, repo, root, times):
    """In turns, each into a new folder and after a sync, so that neither pays for the other."""
    samples, workbench = [], Workbench(stack.settings, BwrapSandbox())
    for number in range(times):
        os.sync()
        started = time.perf_counter()
        git(repo, "worktree", "add", "-q", "--detach", root / f"worktree{number}")
        peer = time.perf_counter() - started
        os.sync()
        ours = asyncio.run(prepare(stack, workbench, records, root / f"folder{number}"))
        samples.append((peer, *ours))
    peer, tree, whole = map(statistics.median, zip(*samples, strict=True))
    return [
        Row("A run's tree", tree, "s"),
        beside(Row("A run's folder, with its brief", whole, "s"), "`git worktree add`", peer, 1),
    ]


def measure(peers: bool) -> list[Row]:
    if not peers:
        return []  # Its set-up needs a package index.
    count = 50_000
    with scratch() as root:
        wheels = root / "wheels"
        download = [sys.executable, "-m", "pip", "download", "-q", "-d", wheels, "pytest"]
        subprocess.run(download, check=True)
        repo, rows, stamps = large_repository(root / "large", count), [], set()
        with Stack(root / "home", **SCRIPTED_AGENTS, CLAWLINE_PACKAGE_SOURCE=wheels) as stack:
            stack.start()
            for which in ("first", "second"):
                # It stops at its first agent, whose program is reported missing.
                status = stack.run(repo, {"run": "exit 127"})
                report = stack.report(status)
                log = Blobs(stack.layout.blobs).read(report.baseline.evidence.log)
                stamps.add(log.split()[1])
                name = f"Intake of the {which} workflow, {count:,} files"
                rows.append(Row(name, report.phases[0].seconds, "s"))
            records = stack.records(status)
        rows.append(under("Set-ups for both workflows", len(stamps), "", 1))
        return rows + folder_rows(stack, records, repo, root, 7)
