"""Reading files, and remembering which, so that a result holds until one of them changes."""

import errno
import os
import shutil
import stat
from pathlib import Path

_Stamp = tuple[int, int, int, int] | None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 - a Path for each of a thousand stamps is slow
    except (OSError, ValueError):
        return None


def _stamp(status: os.stat_result | None) -> _Stamp:
    return status and (status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode)


class Disk:
    def __init__(self) -> None:
        self._stamps: dict[str, _Stamp] = {}
        self._programs: dict[tuple[str, str], str | None] = {}

    def unchanged(self) -> bool:
        return all(_stamp(_status(path)) == stamp for path, stamp in self._stamps.items())

    def status(self, path: Path) -> os.stat_result | None:
        status = _status(str(path))
        self._stamps.setdefault(str(path), _stamp(status))
        return status

    def is_file(self, path: Path) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def is_folder(self, path: Path) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def saved_ms(self, path: Path) -> int | None:
        status = self.status(path)
        return status.st_mtime_ns // 1_000_000 if status else None

    def names(self, folder: Path) -> list[str]:
        try:
            return sorted(os.listdir(folder)) if self.is_folder(folder) else []  # noqa: PTH208
        except OSError:
            return []

    def read(self, path: Path, limit: int) -> bytes:
        """A plain file of at most `limit` bytes. A pipe would block for ever, so it is refused."""
        status = self.status(path)
        if status and not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a plain file")
        if status and status.st_size > limit:
            raise OSError(errno.EFBIG, f"Larger than {limit:,} bytes")
        return path.read_bytes()

    def last_lines(self, path: Path, limit: int) -> list[bytes]:
        """The lines in the last `limit` bytes of a log, or none if it cannot be read."""
        if not self.is_file(path):
            return []
        try:
            with path.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - limit))
                return file.readlines()
        except OSError:
            return []

    def program(self, name: str, search_path: str) -> str | None:
        if (name, search_path) not in self._programs:
            for folder in search_path.split(os.pathsep):
                self.status(Path(folder))
            self._programs[name, search_path] = shutil.which(name, path=search_path)
        return self._programs[name, search_path]
