"""Bringing commits from the user's repository into the mirror."""

import contextlib

from clawline_shared.checkout import Checkout
from clawline_shared.errors import ClawlineError
from clawline_shared.git import GitError, git
from clawline_shared.mirror import SUBMODULE, Mirror

FETCH = [
    *("-c", "protocol.version=2", "fetch", "--quiet"),
    *("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"),
]


async def fetch(mirror: Mirror, checkout: Checkout, commit: str, ref: str) -> None:
    """A partial clone lacks the files of its history, so it gives the one commit alone."""
    for depth in ([], ["--depth=1"]):
        try:
            # With the user's config, which may be what lets git read their repository.
            await git(
                f"--git-dir={mirror.path}",
                *(*FETCH, "--update-shallow", *depth),
                checkout.path,
                f"+{commit}:{ref}",
            )
        except GitError:
            if not await checkout.is_partial():
                raise
        else:
            return
    raise ClawlineError(
        "PARTIAL_CLONE",
        f"{checkout.path} is a partial clone that lacks files of {commit[:12]}. "
        "Run `git fetch --refetch --no-filter` there, and resume.",
    )


async def fetch_submodules(
    mirror: Mirror, checkout: Checkout, commit: str, ref: str
) -> dict[str, str | None]:
    """By path, nested ones too: the commit, if the user's own checkout of the submodule has it."""
    found: dict[str, str | None] = {}
    waiting = [("", commit)]
    while waiting:
        prefix, outer = waiting.pop()
        for entry in await mirror.entries(outer):
            if entry.mode != SUBMODULE:
                continue
            found[path := prefix + entry.path] = None
            if (checkout.path / path / ".git").exists():
                with contextlib.suppress(ClawlineError):
                    inner = Checkout(checkout.path / path)
                    await fetch(mirror, inner, entry.object, f"{ref}-{entry.object}")
                    found[path] = entry.object
                    waiting.append((f"{path}/", entry.object))
    return found


async def nearest_tag(checkout: Checkout, mirror: Mirror, commit: str) -> dict[str, str]:
    """The one that setuptools-scm and its like take a version from, if the mirror reaches it."""
    try:
        name = await checkout.git("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit)
        tagged = await checkout.git("rev-parse", "--verify", f"refs/tags/{name}^{{commit}}")
        await mirror.git("cat-file", "-e", tagged)
    except GitError:
        return {}
    return {name: tagged}
