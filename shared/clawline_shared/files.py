"""Writing files so that a crash leaves the old content or the new, and reading an agent's."""

import os
import shutil
import stat
import tempfile
from pathlib import Path, PurePosixPath

from clawline_shared.errors import ClawlineError


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with a file of mode 0600 whose bytes and name are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".partial-", delete=False) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_tree(folder: Path) -> None:
    """Remove a folder, even one whose subfolders a sandboxed program made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for child in (Path(parent, name) for name in names):
                if not child.is_symlink():
                    child.chmod(0o700)
        shutil.rmtree(folder)


def read_untrusted(root: Path, name: str, limit: int) -> bytes:
    """Read a plain file that sandboxed code left under `root`, following no link on the way."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ClawlineError("PATH_ESCAPE", f"{name} is outside its folder.")
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in path.parts:
            mode = os.stat(part, dir_fd=descriptor, follow_symlinks=False).st_mode
            if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
                raise ClawlineError("UNSAFE_FILE", f"{name} is a link or pipe; write a plain file.")
            inner = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            raise ClawlineError(
                "UNSAFE_FILE", f"{name} is a folder or hard link; write a plain file."
            )
        if status.st_size > limit:
            raise ClawlineError("OUTPUT_TOO_LARGE", f"{name} is over the limit of {limit:,} bytes.")
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(limit)
    except (FileNotFoundError, NotADirectoryError):
        raise ClawlineError("MISSING_OUTPUT", f"{name} was not written.") from None
    except PermissionError:
        raise ClawlineError("UNSAFE_FILE", f"{name} is not readable.") from None
    finally:
        os.close(descriptor)
