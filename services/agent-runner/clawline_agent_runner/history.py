"""Making commits in the mirror. History stays linear, with one commit for each task."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from clawline_shared.contracts.evidence import Author
from clawline_shared.git import GitError, decode
from clawline_shared.mirror import ABSENT, Difference, Mirror, index_info
from clawline_shared.path_kinds import is_test


@dataclass(frozen=True)
class Header:
    author: Author
    message: str
    # When it was first written. Empty means now.
    date: str = ""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


async def header_of(mirror: Mirror, commit: str) -> Header:
    shown = await mirror.git("log", "-1", "--format=%an%x00%ae%x00%aI%x00%B", commit)
    name, email, date, message = decode(shown).split("\0", 3)
    return Header(Author(name=name, email=email), message, date)


async def tree_of(mirror: Mirror, commit: str) -> str:
    return decode(await mirror.git("rev-parse", f"{commit}^{{tree}}"))


async def commits_in(mirror: Mirror, *span: str) -> list[str]:
    """The oldest first."""
    return decode(await mirror.git("rev-list", "--reverse", "--topo-order", *span)).split()


async def commit_tree(
    mirror: Mirror, tree: str, parent: str, header: Header, committer: Author | None = None
) -> str:
    people = {"AUTHOR": header.author, "COMMITTER": committer or header.author}
    env = {f"GIT_{role}_{key.upper()}": value for role in people for key, value in people[role]}
    env |= {"GIT_AUTHOR_DATE": header.date} if header.date else {}
    return decode(
        await mirror.git("commit-tree", tree, "-p", parent, env=env, stdin=header.message.encode())
    )


async def pick(
    mirror: Mirror,
    commit: str,
    onto: str,
    *,
    message: str | None = None,
    committer: Author | None = None,
) -> str | None:
    """A commit's change, on top of `onto`. That itself if nothing is left; None on a conflict."""
    parent = decode(await mirror.git("rev-parse", f"{commit}^"))
    if parent == onto and not message:
        return commit
    tree = await (tree_of(mirror, commit) if parent == onto else _apply(mirror, commit, onto))
    if tree is None or tree == await tree_of(mirror, onto):
        return tree and onto
    header = await header_of(mirror, commit)
    header = replace(header, message=message or header.message)
    return await commit_tree(mirror, tree, onto, header, committer)


async def fold(mirror: Mirror, floor: str, tip: str) -> str:
    """The tree of `tip`, with its last commit spread over the others that are above `floor`.

    Each file goes to the last commit that touched it, so nothing can conflict.
    """
    *commits, _ = await commits_in(mirror, f"{floor}..{tip}") or [tip]
    if not commits:
        return tip
    touched = [{d.path for d in await mirror.differences(f"{c}^", c)} for c in commits]
    changes = await mirror.differences(commits[-1], tip)
    owners = _owners(changes, touched)
    parent = floor
    for place, commit in enumerate(commits):
        if not (due := [change for change in changes if owners[change.path] <= place]):
            parent = commit
            continue
        last = commit == commits[-1]
        tree = await (tree_of(mirror, tip) if last else with_entries(mirror, commit, due))
        if tree != await tree_of(mirror, parent):
            parent = await commit_tree(mirror, tree, parent, await header_of(mirror, commit))
    return parent


def _owners(changes: list[Difference], touched: list[set[str]]) -> dict[str, int]:
    """A new file joins those of its kind, test or not, and at best those corrected with it."""
    last = {path: place for place, files in enumerate(touched) for path in files}

    def home(test: bool) -> int:
        alike = {path: place for path, place in last.items() if is_test(path) == test}
        corrected = [alike[c.path] for c in changes if c.path in alike and c.mode != ABSENT]
        return max(corrected or alike.values(), default=len(touched) - 1)

    homes = {test: home(test) for test in (True, False)}
    return {c.path: last.get(c.path, homes[is_test(c.path)]) for c in changes}


async def with_entries(mirror: Mirror, tree: str, changes: list[Difference]) -> str:
    """A tree with the new side of each change in it."""
    return await _edited(mirror, tree, index_info(changes), "update-index", "-z", "--index-info")


async def _apply(mirror: Mirror, commit: str, onto: str) -> str | None:
    patch = await mirror.git(
        "diff-tree", "-p", "-M", "--binary", "--full-index", f"{commit}^", commit
    )
    if not patch:
        return await tree_of(mirror, onto)
    try:
        return await _edited(
            mirror, onto, patch, "apply", "--cached", "--3way", "--whitespace=nowarn"
        )
    except GitError:
        return None


async def _edited(mirror: Mirror, tree: str, given: bytes, *command: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        await mirror.git("read-tree", tree, env=index)
        await mirror.git(*command, cwd=Path(folder), env=index, stdin=given)
        return decode(await mirror.git("write-tree", env=index))
