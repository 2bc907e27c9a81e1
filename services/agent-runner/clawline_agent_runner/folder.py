"""A run's folder: set up for the agent, and afterwards committed by the host."""

import asyncio
import contextlib
import functools
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from clawline_agent_runner.accidents import without_accidents
from clawline_agent_runner.contents import check_size, past_the_limit
from clawline_agent_runner.history import Header, commit_tree
from clawline_shared.contracts.evidence import Project
from clawline_shared.contracts.jobs import Job, Turn
from clawline_shared.contracts.outputs import QUESTION
from clawline_shared.files import remove_tree
from clawline_shared.git import decode, nul_separated
from clawline_shared.layout import INPUT, REPO, STAGING, Layout
from clawline_shared.mirror import Mirror, as_text
from clawline_shared.path_kinds import is_built, output_patterns, without_build_folders
from clawline_shared.removal import removing


@dataclass(frozen=True)
class RunFolder:
    path: Path
    artifacts: Path
    mirror: Mirror

    @classmethod
    def of(cls, layout: Layout, job: Job) -> "RunFolder":
        parts, mirror = job.scope.parts, Mirror(layout.mirror(job.repository))
        return cls(layout.worktree(*parts), layout.artifacts(*parts), mirror)

    @property
    def _index(self) -> Path:
        """The host's own index of `repo/`, out of the agent's reach."""
        return self.artifacts / "index"

    @property
    def _lent(self) -> Path:
        """Lists the files that set-up built. They are in `repo/`, but are not the agent's work."""
        return self.artifacts / "lent"

    @property
    def has_question(self) -> bool:
        return os.path.lexists(self.path / STAGING / QUESTION)

    async def create(self, commit: str, project: Project) -> None:
        repo = self.path / REPO
        await self.mirror.check_out(commit, repo, self._index, project.tags, project.submodules)
        (self.path / INPUT).mkdir()
        (self.path / STAGING).mkdir()

    async def note_lent_files(self) -> None:
        if names := await self._files("--others"):
            self._lent.write_bytes(os.fsencode("\0".join([*names, ""])))

    async def ignored_files(self) -> list[str]:
        """After `commit`: new files that it left out, but for caches and build output."""
        if not (left := set(await self._files("--others")) - self._lent_files()):
            return []
        kept = await asyncio.to_thread(without_build_folders, sorted(left), await self._files())
        return [as_text(path) for path in kept if not is_built(path)]

    def _lent_files(self) -> set[str]:
        return set(nul_separated(self._lent.read_bytes())) if self._lent.exists() else set()

    async def _files(self, *options: str) -> list[str]:
        return await self.mirror.files(self.path / REPO, self._index, *options)

    def unlock(self) -> None:
        """Git leaves its lock behind when it is killed."""
        self._index.with_suffix(".lock").unlink(missing_ok=True)

    def withdraw_question(self) -> None:
        """A question of an earlier turn must not hide this turn's result."""
        _delete(self.path / STAGING / QUESTION)

    def give(self, name: str, text: str) -> None:
        (self.path / INPUT / name).write_bytes(text.encode(errors="replace"))

    async def commit(self, turn: Turn, ref: str, *, salvage: bool = False) -> str | None:
        """One commit of all that differs from the task's start. None if nothing does.

        A change that is too large is refused, or with `salvage` loses only its largest files.
        """
        parent, tree = turn.assignment.commit, await self._tree(salvage)
        tree = await without_accidents(self.mirror, parent, tree)
        earlier = [f"{commit}^{{tree}}" for commit in (parent, turn.progress or parent)]
        parent_tree, progress_tree = decode(await self.mirror.git("rev-parse", *earlier)).split()
        if tree == parent_tree:
            return None
        if tree == progress_tree:
            return turn.progress
        commit = await commit_tree(
            self.mirror, tree, parent, Header(turn.author, f"{turn.title}\n")
        )
        await self.mirror.git("update-ref", ref, commit)
        return commit

    async def _tree(self, salvage: bool) -> str:
        repo, lent = self.path / REPO, self._lent_files()
        git = functools.partial(self.mirror.on_folder, repo, self._index)
        await asyncio.to_thread(_remove_inner_repositories, repo)
        patterns = await asyncio.to_thread(
            output_patterns, await self._files(), lambda path: os.path.lexists(repo / path)
        )
        # The project's own .gitignore outranks this file, so it can take a pattern back.
        with tempfile.NamedTemporaryFile(buffering=0) as excludes:
            excludes.write(os.fsencode("\n".join(patterns)))
            excluding = functools.partial(git, "-c", f"core.excludesFile={excludes.name}")
            # Sizes first: what git has once taken stays in the mirror.
            changed = await excluding("ls-files", "-z", "-om", "--exclude-standard")
            sizes = await asyncio.to_thread(_sizes, repo, set(nul_separated(changed)) - lent)
            if not salvage:
                check_size(sizes)
            left_out = "".join(f":(exclude,literal){path}\0" for path in past_the_limit(sizes))
            listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
            await excluding("add", "--all", *listed, stdin=os.fsencode(left_out))
        if lent:
            await git(
                "update-index", "--force-remove", "-z", "--stdin", stdin=self._lent.read_bytes()
            )
        return decode(await git("write-tree"))

    async def remove(self) -> None:
        await removing(self.path)
        self._index.unlink(missing_ok=True)
        self._lent.unlink(missing_ok=True)
        for parent in self.path.parents[:2]:
            with contextlib.suppress(OSError):  # Another run is still in it.
                parent.rmdir()


def _sizes(repo: Path, paths: set[str]) -> dict[str, int]:
    sizes = {}
    for path in paths:
        with contextlib.suppress(OSError):  # It was deleted.
            sizes[path] = (repo / path).lstat().st_size
    return sizes


def _remove_inner_repositories(repo: Path) -> None:
    """Git would read the config of a repository that an agent made, and commit it as a link."""
    for parent, folders, files in os.walk(repo):
        if ".git" in folders + files and parent != str(repo):
            _delete(Path(parent, ".git"))
        folders[:] = [name for name in folders if name != ".git"]


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
