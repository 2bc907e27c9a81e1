"""What a person waits for at the terminal. Agents are scripted, and the sandbox is bubblewrap."""

from benchmarks.rows import Row, under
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


def measure(peers: bool) -> list[Row]:
    with scratch() as root, Stack(root / "home", **SCRIPTED_AGENTS) as stack:

        def seconds(*arguments, times):
            return median_seconds(lambda: stack.cli(*arguments).check_returncode(), times)

        rows = [under("`clawline demo`", seconds("demo", times=3 if peers else 1), "s", 20)]
        repo = make_repository(root / "calculator")
        workflow = stack.start().run(repo).workflow_id
        for command in (["status"], ["status", workflow], ["report", workflow]):
            name = " ".join(command).replace(workflow, "WORKFLOW")
            rows.append(
                under(f"`clawline {name}`", seconds(*command, times=5 if peers else 1), "s", 0.5)
            )
        if peers:
            ratio = development_seconds(stack, repo, 4) / development_seconds(stack, repo, 1)
            rows.append(under("Four independent tasks, against one", ratio, "times", 1.5))
    return rows
