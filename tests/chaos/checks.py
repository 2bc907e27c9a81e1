"""What must hold afterwards, read from control.db, the event stream, the disk and git."""

import contextlib
import hashlib
import itertools
import json
import sqlite3
from collections import Counter, defaultdict

import docker
import psutil

from tests.support.repositories import branches, git
from tests.support.stack import eventually


def violations(stack, repo, stories):
    with contextlib.closing(sqlite3.connect(stack.layout.database)) as database:

        def rows(table, key="workflow"):
            found = defaultdict(list)
            for name, body in database.execute(f"SELECT {key}, body FROM {table} ORDER BY rowid"):
                found[name].append(json.loads(body))
            return found

        with contextlib.suppress(AssertionError):
            eventually(lambda: not database.execute("SELECT 1 FROM outbox").fetchone())
        found = [f"The job {job} is left" for (job,) in database.execute("SELECT id FROM outbox")]
        workflows, runs, events = rows("workflow", "id"), rows("run"), rows("event")
    found += [f"{name} was never asked for" for name in workflows.keys() - stories.keys()]
    for name, story in stories.items():
        faults = [
            *_of_story(story, workflows[name][0], events[name], repo),
            *_of_runs(runs[name], events[name]),
            *_of_outputs(stack.layout, name, runs[name]),
        ]
        found += [f"{name}: {fault}" for fault in faults]
    return [*found, *_of_stream(stack, events), *_of_audit(stack), *_of_leaks(stack)]


def _of_story(story, workflow, events, repo):
    if workflow["outcome"] != story.outcome:
        yield f"it is {workflow['outcome'] or workflow['condition']}: {workflow['reason']}"
    entered = [e["data"]["phase"] for e in events if e["type"].endswith("phase.entered")]
    if entered != ["INTAKE", *story.phases]:
        yield f"its phases were {entered}"
    branch = f"clawline/{workflow['id']}"
    changed = git(repo, "diff", "--name-only", "main", branch) if branch in branches(repo) else ""
    if changed.split() != story.files:
        yield f"its branch changes {changed.split()}"


def _of_runs(runs, events):
    for task in {run["task"] for run in runs}:
        held = sorted(
            (r["started_at"], r["ended_at"]) for r in runs if r["task"] == task and r["started_at"]
        )
        if any(not one[1] or one[1] > other[0] for one, other in itertools.pairwise(held)):
            yield f"two runs of {task} held a lease at once"
    accepted = Counter(
        event["data"]["task"]
        for event in events
        if event["type"].endswith("task.finished") and event["data"]["status"] == "DONE"
    )
    yield from (f"{task} has {n} accepted results" for task, n in accepted.items() if n > 1)


def _of_outputs(layout, workflow, runs):
    for run in (run for run in runs if run["artifacts"]):
        output = layout.artifacts(workflow, run["task"], run["id"]) / "output"
        on_disk = {path.name: _hash(path) for path in output.glob("*")}
        if on_disk != {name: blob["sha256"] for name, blob in run["artifacts"].items()}:
            yield f"the output of {run['id']} is partial"


def _of_stream(stack, events):
    logged = [event["id"] for each in events.values() for event in each]

    def published():
        return [
            json.loads(line)["id"] for line in stack.cli("events", "--json").stdout.splitlines()
        ]

    with contextlib.suppress(AssertionError):
        eventually(lambda: len(published()) >= len(logged), 20)
    difference = Counter(published())
    difference.subtract(logged)
    yield from (f"The stream has {name} {n + 1} times" for name, n in difference.items() if n)


def _of_audit(stack):
    if (done := stack.cli("audit")).returncode:
        yield f"The audit failed: {done.stdout[-2000:]}{done.stderr}"
    for path in stack.layout.blobs.glob("*/[!.]*"):
        if _hash(path) != path.name:
            yield f"The blob {path.name} is partial"


def _of_leaks(stack):
    for pattern in ("worktrees/*", "sandbox/scratch/*", "sandbox/tickets/*"):
        yield from (f"{path} is left" for path in stack.layout.root.glob(pattern))
    for process in psutil.process_iter(["name", "cmdline"]):
        command = " ".join(process.info["cmdline"] or ())  # A zombie has none.
        if process.info["name"] == "bwrap" and str(stack.home) in command:
            yield f"The sandbox {process.pid} is left"
    if stack.settings.sandbox == "docker":
        with contextlib.closing(docker.from_env()) as engine:
            for container in engine.api.containers(all=True):
                if any(str(stack.home) in mount["Source"] for mount in container["Mounts"]):
                    yield f"The container {container['Names'][0]} is left"


def _hash(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
