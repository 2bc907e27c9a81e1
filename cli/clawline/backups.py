"""A backup: one tar of the records and all that they name. It holds no key or credential."""

import contextlib
import gzip
import io
import shutil
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from dotenv.parser import parse_stream

from clawline.home import make_runtime_root
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.public_text import Masker
from clawline_shared.settings import Settings

_DATABASE = "control.db"
_OF_HOME = ("roles", "repos")
_OF_RUNTIME = ("artifacts", "mirrors", "conversations", "probe")


def write_backup(settings: Settings, database: Path, output: IO[bytes]) -> None:
    """Files are written before their records, so those read after the database's copy cover it."""
    root = settings.layout.root
    with (
        # tarfile's own gzip is fixed at level 9, which is slow and saves little more.
        gzip.GzipFile("", "wb", compresslevel=3, fileobj=output) as packed,
        tarfile.open(fileobj=packed, mode="w|", bufsize=1 << 16, dereference=True) as archive,
        tempfile.TemporaryDirectory(dir=root, prefix=".backup-") as scratch,
    ):
        archive.add(database, _DATABASE)
        write_atomically(env := Path(scratch, "env"), _without_secrets(settings).encode())
        archive.add(env, "home/.env")
        for prefix, base, names in (
            ("home", settings.home, _OF_HOME),
            ("runtime", root, _OF_RUNTIME),
        ):
            for path in (path for name in names for path in _walk(base / name)):
                # A run that ends meanwhile takes its working files with it.
                with contextlib.suppress(FileNotFoundError):
                    source = _copy_of(path, Path(scratch)) if _is_database(path, root) else path
                    archive.add(source, f"{prefix}/{path.relative_to(base)}", recursive=False)


def restore_backup(settings: Settings, source: IO[bytes]) -> None:
    """Only into a home with no records. The database goes in last, so a failure can be retried."""
    layout = settings.layout
    if layout.database.exists():
        raise ClawlineError("NOT_EMPTY", f"{layout.database} exists. Restore into an empty home.")
    make_runtime_root(settings)
    layout.database.parent.mkdir(parents=True, exist_ok=True)
    places = {"home": settings.home, "runtime": layout.root}
    with tempfile.TemporaryDirectory(dir=layout.database.parent) as scratch:
        try:
            with tarfile.open(fileobj=source, mode="r|gz") as archive:
                for member in archive:
                    prefix, _, name = member.name.partition("/")
                    place = places.get(prefix, Path(scratch))
                    if not (prefix == "home" and (place / name).exists()):
                        _extract(archive, member, place, name or prefix)
            Path(scratch, _DATABASE).replace(layout.database)
        except (tarfile.TarError, EOFError, FileNotFoundError) as error:
            raise ClawlineError("BAD_BACKUP", f"That is no whole backup: {error}.") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, place: Path, name: str) -> None:
    """Plain files and folders only. Debian 12's Python has no `filter` for tarfile's own way."""
    path = (place / name).resolve()
    if not (path.is_relative_to(place.resolve()) and (member.isfile() or member.isdir())):
        raise tarfile.TarError(f"{member.name} does not belong in one")
    (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
    if content := archive.extractfile(member):
        path.unlink(missing_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(member.mode & 0o755)


def _walk(folder: Path) -> Iterator[Path]:
    """In a mirror, refs come before objects, so that no ref names an object that was missed."""
    with contextlib.suppress(FileNotFoundError):
        for path in sorted(folder.iterdir(), key=lambda each: each.name == "objects"):
            passing = path.name.startswith((".partial-", "tmp")) or path.suffix == ".lock"
            if not (passing or path.name.endswith(("-wal", "-shm"))):
                yield path
                yield from _walk(path) if path.is_dir() and not path.is_symlink() else ()


def _is_database(path: Path, root: Path) -> bool:
    return path.suffix in (".db", ".sqlite") and not path.is_relative_to(root / "artifacts")


def _copy_of(database: Path, scratch: Path) -> Path:
    (copy := scratch / "copy.db").unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as source:
        source.execute("VACUUM INTO ?", [str(copy)])
    return copy


def _without_secrets(settings: Settings) -> str:
    """No comment is kept, since a key that is switched off is still a key."""
    env_file, mask = settings.home / ".env", Masker(settings)
    text = env_file.read_text("utf-8-sig") if env_file.exists() else ""
    return "".join(
        f"#{each.key}=\n"
        if mask.is_secret(each.key, each.value)
        else f"{each.key}={each.value!r}\n"
        for each in parse_stream(io.StringIO(text))
        if each.key and each.value
    )
