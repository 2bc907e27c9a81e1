"""Reading one of OpenClaw's SQLite databases, live or not, and leaving no trace beside it."""

import shutil
import sqlite3
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from clawline_probe.disk import Disk
from clawline_shared.errors import ClawlineError

_LOCK_WAIT_SECONDS = 1

# The same files hold keys and auth profiles, so SQLite itself is told what may be read.
_READABLE: dict[str, set[str] | None] = {
    "sqlite_master": None,
    "schema_meta": None,
    "session_nodes": None,
    "transcript_events": None,
    "trajectory_runtime_events": None,
    "workspace_setup_state": None,
    "exec_approvals_config": {"default_security", "default_ask", "allowlist_count"},
}


def _authorize(action: int, table: str | None, column: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_READ and table in _READABLE:
        columns = _READABLE[table]
        allowed = columns is None or column in columns
    else:
        allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


class Database:
    def __init__(self, path: Path, disk: Disk, cleanup: ExitStack) -> None:
        self.path = path
        try:
            uri = _read_only_uri(path, disk, cleanup)
            self._connection = sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT_SECONDS)
        except (sqlite3.Error, OSError) as error:
            raise ClawlineError("STORE_UNREADABLE", str(error)) from None
        cleanup.callback(self._connection.close)
        self._connection.set_authorizer(_authorize)
        self.tables = {name for (name,) in self._query("SELECT name FROM sqlite_master")}

    def rows(self, table: str, columns: str, rest: str = "", *values: object) -> list[Any]:
        """A table that this version does not have is empty."""
        if table not in self.tables:
            return []
        return self._query(f"SELECT {columns} FROM {table} {rest}", *values)

    def _query(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise ClawlineError("STORE_UNREADABLE", str(error)) from None


def _read_only_uri(path: Path, disk: Disk, cleanup: ExitStack) -> str:
    """Even `mode=ro` makes and changes `-wal` and `-shm` files, so each case has its own way."""
    log_path, index_path = Path(f"{path}-wal"), Path(f"{path}-shm")
    disk.status(path)
    log = disk.status(log_path)
    if log and index_path.exists():
        return f"{path.absolute().as_uri()}?mode=ro&readonly_shm=1"
    if not log or not log.st_size:
        return f"{path.absolute().as_uri()}?immutable=1"
    # A backup with a log but no index: SQLite must write one to see the newest rows.
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for source in (path, log_path):
        shutil.copyfile(source, scratch / source.name)
    return f"{(scratch / path.name).as_uri()}?mode=ro"
