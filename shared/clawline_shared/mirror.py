"""The private mirror that every run's folder comes from."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from clawline_shared.git import NO_CONFIG, GitError, git, nul_separated
from clawline_shared.path_kinds import CACHES

ABSENT, PLAIN, EXECUTABLE, SUBMODULE = "000000", "100644", "100755", "160000"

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


@dataclass(frozen=True)
class Entry:
    path: str
    mode: str
    object: str


@dataclass(frozen=True)
class Difference:
    """One path in git's raw diff format."""

    path: str
    old_mode: str
    mode: str
    old: str
    new: str

    @property
    def old_blob(self) -> str | None:
        return None if self.old_mode in (ABSENT, SUBMODULE) else self.old

    @property
    def new_blob(self) -> str | None:
        return None if self.mode in (ABSENT, SUBMODULE) else self.new


def as_text(path: str) -> str:
    """A path as a message can carry it, though its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def index_info(changes: Iterable[Difference]) -> bytes:
    """What `update-index -z --index-info` needs in order to take the new side of each."""
    deletions_first = sorted(changes, key=lambda change: change.mode)
    return os.fsencode("".join(f"{c.mode} {c.new}\t{c.path}\0" for c in deletions_first))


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
            f"--git-dir={self.path}", *arguments, cwd=cwd, env={**NO_CONFIG, **env}, stdin=stdin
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
        listing = nul_separated(await self.git("ls-tree", "-r", "-z", commit))
        rows = (row.partition("\t") for row in listing)
        return [Entry(path, facts[:6], facts.rpartition(" ")[2]) for facts, _, path in rows]

    async def paths(self, commit: str) -> list[str]:
        listing = await self.git("ls-tree", "-r", "-z", "--name-only", commit)
        return nul_separated(listing)

    async def differences(self, old: str, new: str) -> list[Difference]:
        fields = nul_separated(await self.git("diff-tree", "-r", "-z", old, new))
        pairs = zip(fields[::2], fields[1::2], strict=True)
        return [Difference(path, *raw[1:].split()[:4]) for raw, path in pairs]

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
        return nul_separated(listing)

    async def _fill(
        self, folder: Path, index: Path, commit: str, overlay: Sequence[Difference] = ()
    ) -> None:
        """An overlay goes into the index alone, so that the mirror gains no object."""
        index.unlink(missing_ok=True)
        run = functools.partial(self.on_folder, folder, index, "-c", "checkout.workers=0")
        if overlay:
            await run("read-tree", commit)
            await run("update-index", "-z", "--index-info", stdin=index_info(overlay))
            await run("checkout-index", "--all", "--index")
        else:
            await run("read-tree", "--reset", "-u", commit)

    async def check_out(
        self,
        commit: str,
        folder: Path,
        index: Path,
        tags: Mapping[str, str] = {},
        submodules: Mapping[str, str] = {},
        overlay: Sequence[Difference] = (),
    ) -> None:
        """Fill `folder` with a commit and `overlay`, and give it a `.git` that borrows objects."""
        folder.mkdir(parents=True)
        index.parent.mkdir(parents=True, exist_ok=True)
        await self._fill(folder, index, commit, overlay)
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
