"""Running git, and the private mirror that every run's folder comes from."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from clawline_shared.errors import ClawlineError
from clawline_shared.path_kinds import CACHES
from clawline_shared.text import one_line

_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# These hold wherever git runs, the user's repository included.
_SAFE = [f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=0"]
# Left to itself, git refreshes an index, and downloads what a partial clone lacks.
_READ_ONLY = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}

# Bytes in a commit are bytes on disk, whatever an agent writes into .gitattributes.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n"
_MIRROR_CONFIG = {
    # The sandbox's user reads objects, and giving it a folder changes owners and ctimes.
    "core.sharedRepository": "0644",
    "core.checkStat": "minimal",
    "core.trustctime": "false",
    # Git's default ignore file applies even with no config, and is not the project's.
    "core.excludesFile": os.devnull,
    "core.fsync": "committed",
    "core.fsyncMethod": "batch",
}


class GitError(ClawlineError):
    """Git exited with an error."""


async def git(
    *arguments: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] = {},
    stdin: bytes | None = None,
) -> bytes:
    """Run git with the user's own config, but none of their hooks or `GIT_*` variables."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in _NO_CONFIG
    }
    try:
        process = await asyncio.create_subprocess_exec(
            "git",
            *(word for setting in _SAFE for word in ("-c", setting)),
            *arguments,
            cwd=cwd,
            env={**inherited, **_READ_ONLY, **env},
            stdin=asyncio.subprocess.DEVNULL if stdin is None else asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except FileNotFoundError as error:
        raise ClawlineError("NOT_FOUND", f"{error.filename} was not found.") from None
    try:
        output, errors = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()
    if process.returncode:
        raise GitError("GIT_FAILED", f"git: {one_line(decode(errors), 500)}")
    return output


def decode(output: bytes) -> str:
    return output.decode(errors="replace").removesuffix("\n")


@dataclass(frozen=True)
class Entry:
    path: str
    mode: str
    object: str


@dataclass(frozen=True)
class Mirror:
    """A bare repository that only the host writes. Its git reads no config but its own."""

    path: Path

    @property
    def objects(self) -> Path:
        return self.path / "objects"

    async def git(
        self,
        *arguments: str | Path,
        cwd: Path | None = None,
        env: Mapping[str, str] = {},
        stdin: bytes | None = None,
    ) -> bytes:
        return await git(
            f"--git-dir={self.path}", *arguments, cwd=cwd, env={**_NO_CONFIG, **env}, stdin=stdin
        )

    async def create(self, object_format: str) -> None:
        ready = self.path / "info" / "attributes"
        if ready.exists():
            return
        self.path.mkdir(parents=True, exist_ok=True)
        await self.git(
            "init", "--bare", "--template=", "--shared=0644", f"--object-format={object_format}"
        )
        for key, value in _MIRROR_CONFIG.items():
            await self.git("config", key, value)
        ready.parent.mkdir(exist_ok=True)
        (ready.parent / "exclude").write_text("\n".join(CACHES) + "\n")
        ready.write_text(_ATTRIBUTES)

    async def entries(self, commit: str) -> list[Entry]:
        listing = os.fsdecode(await self.git("ls-tree", "-r", "-z", commit))
        rows = (row.partition("\t") for row in listing.split("\0") if row)
        return [Entry(path, facts[:6], facts.rpartition(" ")[2]) for facts, _, path in rows]

    async def paths(self, commit: str) -> list[str]:
        listing = await self.git("ls-tree", "-r", "-z", "--name-only", commit)
        return os.fsdecode(listing).split("\0")[:-1]

    async def read(self, commit: str, path: str) -> bytes | None:
        try:
            return await self.git("cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    async def on_folder(
        self, folder: Path, index: Path, *arguments: str, stdin: bytes | None = None
    ) -> bytes:
        """Run git on a folder with the host's own index, ignoring the `.git` in it."""
        env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(folder)}
        return await self.git(*arguments, cwd=folder, env=env, stdin=stdin)

    async def files(self, folder: Path, index: Path, *options: str) -> list[str]:
        listing = await self.on_folder(folder, index, "ls-files", "-z", *options)
        return os.fsdecode(listing).split("\0")[:-1]

    async def _fill(self, folder: Path, index: Path, commit: str) -> None:
        index.unlink(missing_ok=True)
        await self.on_folder(
            folder, index, "-c", "checkout.workers=0", "read-tree", "--reset", "-u", commit
        )

    async def check_out(
        self,
        commit: str,
        folder: Path,
        index: Path,
        tags: Mapping[str, str] = {},
        submodules: Mapping[str, str] = {},
    ) -> None:
        """Fill `folder` with a commit, and give it a `.git` of its own that borrows objects."""
        folder.mkdir(parents=True)
        index.parent.mkdir(parents=True, exist_ok=True)
        await self._fill(folder, index, commit)
        for path, pointed_at in sorted(submodules.items()):
            # Git leaves an empty folder for each submodule that this commit still has.
            place = folder.resolve() / path
            if place.is_dir() and place.resolve() == place and not any(place.iterdir()):
                await self._fill(place, spare := index.with_suffix(".submodule"), pointed_at)
                spare.unlink()
        config = "[core]\ncheckStat = minimal\ntrustctime = false\n"
        config += "[user]\nname = agent\nemail = agent@clawline.invalid\n"
        if len(commit) == 64:
            config += "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
        files = {
            "HEAD": b"ref: refs/heads/work\n",
            "refs/heads/work": f"{commit}\n".encode(),
            "objects/info/alternates": bytes(self.objects) + b"\n",
            "config": config.encode(),
            "index": index.read_bytes(),
            **{f"refs/tags/{name}": f"{tagged}\n".encode() for name, tagged in tags.items()},
        }
        for name in ("info/attributes", "info/exclude", "shallow"):
            if (self.path / name).exists():
                files[name] = (self.path / name).read_bytes()
        for name, content in files.items():
            target = folder / ".git" / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
