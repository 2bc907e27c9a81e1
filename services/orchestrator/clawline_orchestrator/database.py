"""Opening `control.db`: one writer, WAL, and versioned migrations."""

import contextlib
import sqlite3
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from clawline_shared.errors import ClawlineError
from clawline_shared.exclusive import only_one


def migrations() -> list[str]:
    """The script at index n takes the format from version n to n + 1."""
    folder = resources.files(__package__) / "migrations"
    return [file.read_text() for file in sorted(folder.iterdir(), key=lambda file: file.name)]


@contextlib.contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    lock = only_one(path.with_suffix(".lock"), "orchestrator")
    with lock, contextlib.closing(sqlite3.connect(path)) as connection:
        try:
            _migrate(connection, path)
        except sqlite3.DatabaseError as error:
            raise ClawlineError(
                "BAD_DATABASE", f"{path} cannot be opened: {error}. Restore it from a backup."
            ) from None
        yield connection


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    scripts = migrations()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(scripts):
        raise ClawlineError(
            "NEWER_DATABASE",
            f"{path} has format {version}, which this release does not know. Upgrade Clawline.",
        )
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    for reached, script in enumerate(scripts[version:], version + 1):
        connection.executescript(f"BEGIN;\n{script}\nPRAGMA user_version = {reached};\nCOMMIT;")
