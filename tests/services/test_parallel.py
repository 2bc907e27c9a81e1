"""The architect's task graph, run and merged."""

from tests.support.agent.puppet import DOUBLE
from tests.support.repositories import changed_files, git
from tests.support.stack import DELIVERED


def plan(*tasks, **match):
    lines = [
        {
            "id": name,
            "title": name,
            "instructions": "Go.",
            "criteria": ["AC-1"],
            "depends_on": needs,
        }
        for name, *needs in map(str.split, tasks)
    ]
    return {"duty": "design", "plan": lines, **match}


def most_at_once(runs):
    return max(
        sum(o["started_at"] <= run["started_at"] < o["ended_at"] for o in runs) for run in runs
    )


def test_independent_tasks_run_at_once_up_to_the_limit_and_merge_in_order(stack, repo):
    names = [f"T{n}" for n in range(1, 7)]
    rules = [{"title": name, "run": f"sleep 1; touch {name}.txt"} for name in names[1:]]
    status = stack.run(repo, plan(*names), {"title": "T1", "run": f"sleep 2; {DOUBLE}"}, *rules)
    assert most_at_once(stack.agent_runs(status, "developer")) == 4
    history = git(repo, "log", "--reverse", "--format=%s %an %p", f"main..{status.branch}")
    assert [line.split()[:2] for line in history.splitlines()[:6]] == [[n, "Owner"] for n in names]
    assert git(repo, "rev-list", "--merges", status.branch) == ""


def test_a_dependent_task_starts_on_what_it_depends_on(stack, repo):
    needs_double = {"title": "T1", "run": "grep -q double calc.py && touch uses.txt"}
    status = stack.run(repo, plan("T1 T2", "T2"), needs_double)
    assert [run["code"] for run in stack.agent_runs(status, "developer")] == ["DONE", "DONE"]
    assert "uses.txt" in changed_files(status)


def test_changes_to_different_lines_of_a_file_are_both_kept(stack, repo):
    status = stack.run(repo, plan("T1", "T2"), {"title": "T2", "run": "sed -i '1i # Sums' calc.py"})
    merged = git(repo, "show", f"{status.branch}:calc.py")
    assert merged.startswith("# Sums\n")
    assert merged.endswith("return 2 * a")
    assert len(stack.agent_runs(status, "developer")) == 2


def test_a_conflict_becomes_a_task_on_the_merged_tree(stack, repo):
    status = stack.run(
        repo, plan("T1", "T2"), {"title": "T2", "run": "echo 'HALF = 0.5' >> calc.py"}
    )
    assert status.outcome == DELIVERED
    assert git(repo, "show", f"{status.branch}:calc.py").endswith("return 2 * a\nHALF = 0.5")
    redo = stack.briefs(status, "developer")[2]
    assert "conflicts with work merged since" in redo
    assert "+HALF = 0.5" in redo


def test_a_cyclic_plan_goes_back_to_the_architect(stack, repo):
    status = stack.run(repo, plan("T1 T2", "T2 T1", when="! test -e ../input/setback.txt"))
    assert status.outcome == DELIVERED
    assert "The tasks form a cycle" in stack.briefs(status, "architect")[1]


def test_a_wide_workflow_does_not_keep_a_later_one_waiting(stack, repo):
    names = [f"T{n}" for n in range(1, 21)]
    wide = stack.submit(repo, plan(*names), {"duty": "development", "run": "sleep 60"})
    assert stack.run(repo).outcome == DELIVERED
    assert len(stack.agent_runs(wide, "developer")) == 4
    stack.decide(wide, "cancel")
