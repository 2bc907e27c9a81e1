"""Filtered conversations on disk. It is also their outbox, and fills a lost stream again."""

import sqlite3
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from clawline_agent_runner.conversations.allow_list import Said
from clawline_shared.bus import subjects
from clawline_shared.contracts.conversations import Message, SessionOpened

# No fsync for each row: after a power cut, the Gateway's history gives the last rows again.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS session (
    key TEXT PRIMARY KEY,  -- the Gateway's
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    messages INTEGER NOT NULL DEFAULT 0,
    last_row TEXT          -- the newest row of the Gateway's history that was looked at
) STRICT;
CREATE TABLE IF NOT EXISTS record (
    position INTEGER PRIMARY KEY,
    origin TEXT NOT NULL UNIQUE,
    subject TEXT NOT NULL,
    body TEXT NOT NULL,
    sequence INTEGER       -- in the stream, once it is published
) STRICT;
CREATE INDEX IF NOT EXISTS unpublished ON record (position) WHERE sequence IS NULL;
CREATE TABLE IF NOT EXISTS clock (name TEXT PRIMARY KEY, time REAL NOT NULL) STRICT;
"""


class Session(NamedTuple):
    id: str
    agent: str
    messages: int
    last_row: str | None


class Kept(NamedTuple):
    position: int
    origin: str
    subject: str
    body: str
    sequence: int | None


class Archive:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._connection = sqlite3.connect(path)
        self._connection.executescript(_SCHEMA)
        self._execute = self._connection.execute

    def close(self) -> None:
        self._connection.close()

    def session(self, key: str) -> Session | None:
        query = "SELECT id, agent, messages, last_row FROM session WHERE key = ?"
        row = self._execute(query, [key]).fetchone()
        return Session(*row) if row else None

    def open(self, key: str, opened: SessionOpened) -> None:
        with self._connection:
            query = "INSERT OR IGNORE INTO session (key, id, agent) VALUES (?, ?, ?)"
            self._execute(query, (key, opened.id, opened.agent))
            subject = subjects.conversation(opened.agent, opened.id, "opened")
            self._keep(opened.id, subject, opened.model_dump_json())

    def add(self, key: str, origin: str, said: Said, time: datetime) -> None:
        """Append a message, unless the session has one of that origin."""
        session = self.session(key)
        assert session
        message = Message(session=session.id, number=session.messages + 1, time=time, **vars(said))
        subject = subjects.conversation(session.agent, session.id, "message")
        with self._connection:
            if self._keep(f"{session.id}/{origin}", subject, message.model_dump_json()):
                self._execute("UPDATE session SET messages = messages + 1 WHERE key = ?", [key])

    def read_up_to(self, key: str, row: str) -> None:
        with self._connection:
            self._execute("UPDATE session SET last_row = ? WHERE key = ?", (row, key))

    @property
    def complete_until(self) -> float:
        """A time until which nothing that the Gateway had was missed."""
        row = self._execute("SELECT time FROM clock WHERE name = 'complete'").fetchone()
        return float(row[0]) if row else 0

    @complete_until.setter
    def complete_until(self, time: float) -> None:
        with self._connection:
            self._execute("REPLACE INTO clock VALUES ('complete', ?)", [time])

    def unpublished(self) -> list[Kept]:
        query = "SELECT * FROM record WHERE sequence IS NULL ORDER BY position LIMIT 100"
        return [Kept(*row) for row in self._execute(query)]

    def published(self, up_to: int = 2**62) -> Kept | None:
        """The newest published record, at this position or before it."""
        query = "SELECT * FROM record WHERE position <= ? AND sequence ORDER BY position DESC"
        row = self._execute(query + " LIMIT 1", [up_to]).fetchone()
        return Kept(*row) if row else None

    def mark_published(self, position: int, sequence: int) -> None:
        with self._connection:
            self._execute("UPDATE record SET sequence = ? WHERE position = ?", (sequence, position))

    def mark_lost_after(self, position: int) -> None:
        with self._connection:
            self._execute("UPDATE record SET sequence = NULL WHERE position > ?", [position])

    def forget_runs_before(self, time: datetime) -> int:
        """Chats with the Manager are kept."""
        query = """DELETE FROM record WHERE origin NOT LIKE 'chat-%'
            AND json_extract(body, '$.time') < ?"""
        with self._connection:
            return self._execute(query, [time.isoformat()]).rowcount

    def _keep(self, origin: str, subject: str, body: str) -> bool:
        query = "INSERT OR IGNORE INTO record (origin, subject, body) VALUES (?, ?, ?)"
        return self._execute(query, (origin, subject, body)).rowcount == 1
