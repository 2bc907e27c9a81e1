"""The branches in the user's repository: where a revision starts, and the only writes to it."""

import contextlib

from clawline_agent_runner import history
from clawline_agent_runner.fetching import FETCH
from clawline_shared.checkout import Checkout
from clawline_shared.contracts.evidence import Author
from clawline_shared.contracts.jobs import Continuing, Deliver, Delivered, Pin
from clawline_shared.errors import ClawlineError
from clawline_shared.git import GitError
from clawline_shared.mirror import Mirror


async def create(checkout: Checkout, mirror: Mirror, branch: str, commit: str) -> None:
    await checkout.check_branch_is_free(branch)
    await _move(checkout, mirror, branch, "", commit)


async def deliver(checkout: Checkout, mirror: Mirror, work: Deliver) -> Delivered:
    """A revision only ever moves its branch forward. Where it may not, it takes the spare name."""
    now = await checkout.find(f"refs/heads/{work.branch}")
    if now == work.commit:
        return Delivered(branch=work.branch)
    if not (work.tip and work.spare):
        await create(checkout, mirror, work.branch, work.commit)
        return Delivered(branch=work.branch)
    made = await checkout.find(f"refs/heads/{work.spare}") == work.commit
    if not await _is_ancestor(mirror, work.tip, work.commit):
        why = "would lose its commits, since the work was rebased"
    elif now != work.tip:
        why = "has other commits than this work started from" if now else "is gone"
    elif made or await checkout.is_checked_out(work.branch):
        why = "is checked out, and your files stay as they are"
    else:
        await _move(checkout, mirror, work.branch, work.tip, work.commit)
        return Delivered(branch=work.branch)
    if not made:
        await create(checkout, mirror, work.spare, work.commit)
    return Delivered(branch=work.spare, note=f"This is a new branch. {work.branch} {why}.")


async def _move(checkout: Checkout, mirror: Mirror, branch: str, old: str, new: str) -> None:
    await checkout.git(*FETCH, mirror.path, new)
    await checkout.git("-c", "core.fsync=reference", "update-ref", f"refs/heads/{branch}", new, old)


async def tip_and_base(checkout: Checkout, work: Pin, earlier: Continuing) -> tuple[str, str]:
    """Where the delivered branch stands now, and the commit from which it is one change."""
    first, last = [
        await checkout.find(f"refs/heads/{b}") for b in (work.branch, earlier.delivered_as)
    ]
    # A round that took a spare name goes on from the first branch, once that has taken it in.
    taken_in = first and (not last or await _is_ancestor(checkout, last, first))
    if not (tip := first if taken_in else last):
        raise ClawlineError(
            "NO_BRANCH",
            f"The branch {earlier.delivered_as} is gone from {checkout.path}. Create it again.",
        )
    if work.base != earlier.since:
        return tip, await checkout.commit_of(work.base)
    # The person may have merged their main branch into it, or rebased it.
    upstream = work.follow and await checkout.tip_of(work.follow)
    with contextlib.suppress(GitError):
        fork = await checkout.git("merge-base", tip, earlier.since, *filter(None, [upstream]))
        if fork != tip:
            return tip, fork
    return tip, earlier.since


async def rebased(mirror: Mirror, tip: str, since: str, onto: str, committer: Author) -> str:
    if await _is_ancestor(mirror, onto, tip):
        return tip
    start = onto
    span = ["--no-merges", "--right-only", "--cherry-pick", f"{onto}...{tip}", f"^{since}"]
    for commit in await history.commits_in(mirror, "--ignore-missing", *span):
        if not (picked := await history.pick(mirror, commit, start, committer=committer)):
            subject = (await history.header_of(mirror, commit)).subject
            raise ClawlineError(
                "REBASE_CONFLICT",
                f'The commit {commit[:12]}, "{subject}", conflicts with {onto[:12]}. '
                "Rebase the branch onto that yourself, or merge it in, and resume.",
            )
        start = picked
    return start


async def _is_ancestor(repository: Checkout | Mirror, older: str, newer: str) -> bool:
    try:
        await repository.git("merge-base", "--is-ancestor", older, newer)
    except GitError:
        return False
    return True
