"""What a person waits for at the terminal. Agents are scripted, and the sandbox is bubblewrap."""

from benchmarks.rows import Row, under
from benchmarks.stored import store_workflows
from benchmarks.timing import median_seconds, scratch
from tests.support.repositories import make_repository
from tests.support.stack import SCRIPTED_AGENTS, Stack


def development_seconds(stack, repo, tasks):
    """The phase's time, merges and tests included, where each developer works for 3 s."""
    plan = [
        {"id": f"T{n}", "title": f"Part {n}", "instructions": "Go.", "criteria": ["AC-1"]}
        for n in range(tasks)
    ]
    rules = [
        {"duty": "design", "plan": plan},
        *({"title": task["title"], "run": f"sleep 3; echo > {task['id']}.txt"} for task in plan),
        {"duty": "review", "run": "exit 127"},
    ]
    status = stack.run(repo, *rules)
    assert status.diffstat["files"] == tasks
    return next(each.seconds for each in stack.report(status).phases if each.phase == "DEVELOPMENT")


def seconds(stack, *arguments, times=3):
    return median_seconds(lambda: stack.cli(*arguments).check_returncode(), times)


def on_a_store(root, repo, count, times):
    """Commands about one workflow must not slow down with the others that are stored."""
    with Stack(root / f"home-{count}", **SCRIPTED_AGENTS) as stack:
        store_workflows(stack.home, count, published=True)
        workflow, size = stack.start().run(repo).workflow_id, f"{count:,} workflows stored"
        looking = [["status"], ["status", workflow], ["report", workflow]]
        slowest = max(seconds(stack, *command, times=times) for command in looking)
        yield under(f"`status` or `report`, the slowest, {size}", slowest, "s", 0.5)
        if times == 1:
            return
        (root / "any.json").write_text("{}")
        others = {
            "init": [],
            "doctor": [],
            "repo": ["add", repo],
            "show": [workflow, "diff"],
            "audit": [workflow],
            "snapshot": [workflow],
            "workflow-run": ["--workflow-id", workflow],
            "validate": [root / "any.json", "--schema", root / "any.json"],
            "events": [],
            "gc": [],
            "run": ["Go", "--repo", repo, "--flow", "fast"],
        }
        taken = {name: seconds(stack, name, *arguments) for name, arguments in others.items()}
        name = max(taken, key=taken.get)
        yield Row(
            f"The slowest of {len(others)} other commands (`{name}`), {size}", taken[name], "s"
        )
        yield Row(f"`backup`, {size}", seconds(stack, "backup", root / size, times=1), "s")
        yield Row(f"`snapshot` of all, {size}", seconds(stack, "snapshot", times=1), "s")


def measure(peers: bool) -> list[Row]:
    with scratch() as root, Stack(root / "home", **SCRIPTED_AGENTS) as stack:
        demo = seconds(stack, "demo", times=3 if peers else 1)
        rows, repo = [under("`clawline demo`", demo, "s", 20)], make_repository(root / "calculator")
        if not peers:
            return [*rows, *on_a_store(root, repo, 10, times=1)]
        stack.start()
        ratio = development_seconds(stack, repo, 4) / development_seconds(stack, repo, 1)
        rows.append(under("Four independent tasks, against one", ratio, "times", 1.5))
        return [*rows, *(row for n in (1000, 10_000) for row in on_a_store(root, repo, n, times=5))]
