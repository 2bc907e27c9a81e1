"""Looking at the user's own repository. Nothing here writes to it."""

from dataclasses import dataclass
from pathlib import Path

from clawline_shared.errors import ClawlineError
from clawline_shared.git import GitError, decode, git


@dataclass(frozen=True)
class Checkout:
    path: Path

    async def git(self, *arguments: str | Path) -> str:
        return decode(await git("-C", self.path, *arguments))

    def folder_of(self, path: Path) -> str:
        """From the root, which itself is the empty text."""
        place = path.resolve()
        return "/".join(place.relative_to(self.path).parts) if self.path in place.parents else ""

    async def is_checked_out(self, branch: str) -> bool:
        """In any worktree, or about to be again, at the end of a rebase."""
        lines = (await self.git("worktree", "list", "--porcelain")).splitlines()
        common = self.path / await self.git("rev-parse", "--git-common-dir")
        rebasing = [
            *common.glob("rebase-*/head-name"),
            *common.glob("worktrees/*/rebase-*/head-name"),
        ]
        lines += [f"branch {decode(file.read_bytes())}" for file in rebasing]
        return f"branch refs/heads/{branch}" in lines

    async def find(self, revision: str) -> str | None:
        try:
            return await self.git("rev-parse", "--verify", "--end-of-options", revision)
        except GitError:
            return None

    async def commit_of(self, base: str, option: str = "--base") -> str:
        if commit := await self.find(f"{base}^{{commit}}"):
            return commit
        if base == "HEAD":
            raise ClawlineError("NO_COMMIT", f"{self.path} has no commit. Make one first.")
        raise ClawlineError("NO_COMMIT", f"{base} is not a commit in {self.path}. Check {option}.")

    async def branch_of(self, base: str) -> str | None:
        """The full name of the branch that `base` names, if any. A detached HEAD counts as one."""
        name = await self.git(
            "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base
        )
        return name if name == "HEAD" or name.startswith(("refs/heads/", "refs/remotes/")) else None

    async def tip_of(self, branch: str) -> str | None:
        """None if the branch is gone, or HEAD is no longer detached."""
        tip = await self.find(branch)
        return tip if tip and await self.branch_of(branch) == branch else None

    async def is_partial(self) -> bool:
        names = (await self.git("config", "--list", "--name-only")).split()
        return any(name.endswith((".promisor", "extensions.partialclone")) for name in names)

    async def check_branch_is_free(self, branch: str) -> None:
        try:
            valid = await self.git("check-ref-format", "--branch", branch) == branch
        except GitError:
            valid = False
        if not valid:
            raise ClawlineError("BAD_BRANCH", f"{branch} is not a valid name. Check --branch.")
        # A branch `a` rules out `a/b`, and the other way round.
        root = f"refs/heads/{branch.partition('/')[0]}"
        for taken in (await self.git("for-each-ref", "--format=%(refname:lstrip=2)", root)).split():
            if f"{branch}/".startswith(f"{taken}/") or taken.startswith(f"{branch}/"):
                raise ClawlineError(
                    "BRANCH_EXISTS",
                    f"The branch {taken} in {self.path} is in the way of {branch}. "
                    "Rename it, or choose another name with --branch.",
                )

    async def has_uncommitted_work(self) -> bool:
        bare = await self.git("rev-parse", "--is-bare-repository") == "true"
        return not bare and bool(await self.git("status", "--porcelain"))


async def open_checkout(path: Path) -> Checkout:
    """Find the repository that `path` is in."""
    if not path.is_dir():
        raise ClawlineError("NO_REPOSITORY", f"{path} is not a folder. Check the path.")
    given = Checkout(path.resolve())
    try:
        if await given.git("rev-parse", "--is-bare-repository") == "true":
            return given
        return Checkout(Path(await given.git("rev-parse", "--show-toplevel")))
    except GitError as error:
        if "not a git repository" not in error.message:
            raise
        raise ClawlineError(
            "NO_REPOSITORY", f"{path} is not a git repository. Check the path, or run `git init`."
        ) from None
