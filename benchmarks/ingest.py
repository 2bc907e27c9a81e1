"""Ingest, from the staged file to the published artifact and its receipt, fsyncs included."""

import itertools
import json
import random

from benchmarks.rows import Row, under
from benchmarks.timing import median_seconds, scratch
from clawline_ingest.publishing import ingest
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.jobs import Ingest
from clawline_shared.layout import Layout

WORDS = ["cache", "parser", "返回", "{braces}", '"quoted"', "line\n", "timeout", "[1]", "é"]


def design(size, words_per_task):
    """A design whose plan is `size` bytes long, and whose result is wrapped in chat."""
    chance, lines, written = random.Random(size), [], 0
    while written < size:
        text = " ".join(chance.choices(WORDS, k=words_per_task))
        task = {"id": "T1", "title": "Do it", "instructions": f"Go {text}", "criteria": ["AC-1"]}
        lines.append(json.dumps(task, ensure_ascii=False).encode())
        written += len(lines[-1]) + 1
    result = b'Sure:\n```json\n{"approach": "So.", "test_strategy": "So."}\n```'
    return {"result.json": result, "tasks.jsonl": b"\n".join(lines)}


def milliseconds(files, times):
    with scratch() as root:
        layout = Layout(root)
        scopes = [Scope(workflow="wf", task="t", run=f"r{n}") for n in range(times)]
        for scope, name in itertools.product(scopes, files):
            staged = layout.worktree(*scope.parts) / ".agent-raw" / name
            staged.parent.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(files[name])

        def once():
            assert ingest(
                layout, scopes.pop(), Ingest(duty="design", turn=1, asked=False)
            ).artifacts

        return 1000 * median_seconds(once, times)


def measure(peers: bool) -> list[Row]:
    rows = []
    for shape, words in (("2 kB records", 250), ("150-byte records", 10)):
        small = milliseconds(design(10**6, words), 5)
        rows.append(under(f"Ingest 1 MB of {shape}", small, "ms", 100))
        if peers:
            large = milliseconds(design(10**7, words), 3)
            rows.append(under(f"Ingest 10 MB of {shape}, against 1 MB", large / small, "times", 12))
    return rows
