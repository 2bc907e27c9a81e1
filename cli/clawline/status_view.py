"""Saying where a workflow stands, and what a person can do next."""

import re
import shlex

from clawline.terminal import EXIT_FAILED, EXIT_NEEDS_PERSON, show, show_json, show_rows
from clawline_shared.contracts.commands import Status
from clawline_shared.contracts.core import Condition, Outcome


def show_status(status: Status, *, as_json: bool, leave_out: tuple[str, ...] = ()) -> None:
    if as_json:
        return show_json(status.model_dump(mode="json"))
    diff, tests, usage = status.diffstat, status.tests, status.usage
    counts = ", ".join(
        f"{count} {name}" for name, count in (tests or {}).items() if name != "exit_code"
    )
    rows = {
        "Request": status.title,
        "Revises": status.revises and status.revises.workflow_id,
        "Reason": status.reason,
        "Manager": status.explanation,
        "Now": "\n".join(status.working_on),
        "Repo": status.repo,
        "Branch": status.branch and f"{status.branch} at {(status.commit or '')[:12]}",
        "Diff": diff and f"{diff['files']} files, +{diff['added']} -{diff['removed']}",
        "Tests": tests
        and f"{counts or 'no per-test results'}, exit code {tests['exit_code']}, "
        f"in {status.sandbox}",
        "Tokens": f"{usage.spent:,} of {status.budget:,}, and {usage.cache_read:,} cache reads"
        + (f"; cost {status.cost:g}" if status.cost is not None else "")
        if status.tokens_counted
        else "not counted",
        "Evidence": "\n".join(f"clawline show {status.workflow_id} {t}" for t in status.evidence),
        "Next": "\n".join(status.next),
        "Follow": status.condition is Condition.ACTIVE and rejoining(status),
        **_closing_commands(status),
    }
    show(f"{status.workflow_id}  {status.standing}")
    return show_rows({label: row for label, row in rows.items() if label not in leave_out})


def rejoining(status: Status) -> str:
    return f"clawline status {status.workflow_id} --wait"


def _closing_commands(status: Status) -> dict[str, str]:
    workflow, branch = status.workflow_id, status.branch
    if not branch:
        return {"Export": f"clawline export {workflow}"} if status.outcome and status.commit else {}

    def git(*words: str) -> str:
        return shlex.join(["git", "-C", status.repo, *words])

    upstream = re.fullmatch(r"refs/(?:heads|remotes/([^/]+))/(.+)", status.base_branch or "")
    remote = (upstream and upstream[1]) or "origin"
    if earlier := status.revises:
        push = git(
            "push", *["--force-with-lease"] * earlier.rebased, remote, f"{branch}:{earlier.branch}"
        )
        request = ["edit", earlier.branch]
    else:
        push = git("push", "--set-upstream", remote, branch)
        request = ["create", "--head", branch, *(["--base", upstream[2]] if upstream else [])]
        request.append(f"--title={status.title}")
    forge = f"cd {shlex.quote(status.repo)} && gh pr {shlex.join(request)} --body-file -"
    return {
        "Review": git("log", "--patch", "--reverse", f"{(status.base or '')[:12]}..{branch}"),
        "Revise": f"clawline revise {workflow} FEEDBACK",
        "Merge": git("merge", branch),
        "Open PR" if not earlier else "Push": f"{push}\nclawline report {workflow} | ({forge})",
    }


def exit_code(status: Status) -> int:
    if status.condition in (Condition.WAITING_HUMAN, Condition.HOLD):
        return EXIT_NEEDS_PERSON
    return 0 if status.outcome in (None, Outcome.READY_FOR_OPERATIONS_HANDOFF) else EXIT_FAILED
