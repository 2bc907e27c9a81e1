"""Whole workflows on large inputs, through the CLI, each beside one of a tenth of its size."""

import asyncio
import contextlib
import json
import random
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rows import Row, under
from benchmarks.timing import scratch
from clawline.client import open_client
from clawline_shared.contracts.commands import Page, Statuses
from tests.support.repositories import CALCULATOR, git, make_repository
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, Stack

SEED = 9
# The second task rewrites all of data/, and is merged onto the first. The no-go is a stop at
# which the work can be looked at and exported.
RULES = [
    {
        "duty": "design",
        "plan": [
            {"id": name, "title": name, "instructions": "Go.", "criteria": ["AC-1"]}
            for name in ("T1", "T2")
        ],
    },
    {"title": "T2", "run": "find data -type f | xargs sed -i s/old_/new_/g"},
    {
        "duty": "release",
        "result": {"decision": "NO_GO", "reason": "Look.", "notes": "New.", "rollback": "Revert."},
    },
]
LOOKS = [["report"], ["show", "diff"], ["show", "log"], ["export"]]


def code(rng, size, end="\n"):
    return "".join(f"old_{rng.getrandbits(48):012x} = f({n:09});{end}" for n in range(size // 32))


def many_files(rng, count):
    return {
        f"lib/part{n // 1000}/unit{n // 25}/module_{n}.py": code(rng, 1000) for n in range(count)
    }


def long_log(rng, size, end="\n"):
    command = "for n in $(seq 100); do cat sample.log; done; python3 run_tests.py"
    return {"sample.log": code(rng, size // 100, end), "clawline.toml": f'test = "{command}"'}


def many_cases(rng, count):
    cases = "".join(
        f'<testcase classname="tests.test_{n // 50}.Test" name="test_{rng.getrandbits(48):x}" '
        f'time="0.01">{"<skipped/>" * (n % 20 == 0)}</testcase>\n'
        for n in range(count)
    )
    return {
        "cases.txt": f"<testsuite>{cases}</testsuite>",
        "clawline.toml": 'junit = "*.xml"\n'
        'test = "cp cases.txt cases.xml; CLAWLINE_JUNIT=own.xml python3 run_tests.py"',
    }


@dataclass(frozen=True)
class Shape:
    name: str
    size: int
    files: Callable[[random.Random, int], dict[str, str]]


# A diff holds each line twice.
SHAPES = [
    Shape("50,000 files", 50_000, many_files),
    Shape("A 50 MB log", 50_000_000, long_log),
    Shape("A 50 MB log of one line", 50_000_000, lambda rng, size: long_log(rng, size, " ")),
    Shape("100,000 test cases", 100_000, many_cases),
    Shape("A 5 MB diff of one file", 2_500_000, lambda rng, size: {"data/a.js": code(rng, size)}),
    Shape(
        "A 5 MB diff of one line", 2_500_000, lambda rng, size: {"data/a.js": code(rng, size, " ")}
    ),
    Shape(
        "A 5 MB diff of 5,000 files",
        5_000,
        lambda rng, count: {f"data/{n // 25}/{n}.js": code(rng, 500) for n in range(count)},
    ),
]


def timed(stack, *arguments, exit_code=0):
    started = time.perf_counter()
    done = stack.cli(*arguments)
    assert done.returncode == exit_code, done.stdout[-2000:] + done.stderr[-2000:]
    return time.perf_counter() - started, done.stdout


@contextlib.contextmanager
def pauses(stack):
    """How long each of a stream of questions waited. A lease is renewed by the same loop."""
    waits, over = [], threading.Event()

    async def keep_asking():
        async with open_client(stack.settings) as client:
            while not over.wait(0.1):
                started = time.perf_counter()
                await client.ask("list", Page(limit=1), Statuses)
                waits.append(time.perf_counter() - started)

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(asyncio.run, keep_asking())
        try:
            yield waits
        finally:
            over.set()
        asking.result()


def workflow(stack, repo):
    """The seconds from the request to the branch, and of the slowest other command."""
    request = f"Add double\n{json.dumps(RULES)}"
    first, out = timed(stack, "run", request, "--repo", repo, "--wait", "--json", exit_code=3)
    name = json.loads(out)["workflow_id"]
    looks = [timed(stack, command, name, *topic)[0] for command, *topic in LOOKS]
    last, out = timed(stack, "approve", name, "--wait", "--json")
    assert json.loads(out)["outcome"] == DELIVERED
    return first + last, max(*looks, timed(stack, "gc")[0])


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def rows_of(shape, **variables):
    figures = []
    with scratch() as root, Stack(root / "home", **SCRIPTED_AGENTS | variables) as stack:
        stack.start()
        for size in (shape.size // 10, shape.size):
            files = {"data/own.js": "old_name\n"} | shape.files(random.Random(SEED), size)
            repo = make_repository(root / str(size), CALCULATOR | files)
            git(repo, "repack", "-adq")
            with pauses(stack) as waits:
                seconds, command = workflow(stack, repo)
            figures.append((seconds, peak_megabytes(stack.processes["up"])))
    (small, small_memory), (whole, memory) = figures
    return [
        Row(f"{shape.name}: a workflow, at a tenth of the size", small, "s"),
        Row(f"{shape.name}: a workflow", whole, "s"),
        under(f"{shape.name}: growth of its time", whole / small, "times", 10),
        Row(f"{shape.name}: peak memory of `up`", memory, "MB"),
        under(f"{shape.name}: growth of that", memory / small_memory, "times", 10),
        Row(f"{shape.name}: slowest of `report`, `show`, `export`, `gc`", command, "s"),
        under(f"{shape.name}: longest pause of `up`", max(waits), "s", 2),
    ]


def measure(peers: bool) -> list[Row]:
    return [row for shape in SHAPES for row in rows_of(shape)] if peers else []
