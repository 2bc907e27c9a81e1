"""The probe's own store: masked snapshots by content hash, and when each was seen."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal

from clawline_probe.snapshots import Difference, Snapshot, compare, content_hash, decode, encode
from clawline_shared.errors import ClawlineError

# `files` is what the workspace would give, whenever the probe looked. `runs` is what a run got.
Series = Literal["files", "runs"]

FORMAT = 1
_KEPT_PER_SERIES = 200
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS snapshots (id TEXT PRIMARY KEY, pieces TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sightings (
    scope TEXT NOT NULL, series TEXT NOT NULL, at_ms INTEGER NOT NULL, snapshot TEXT NOT NULL,
    PRIMARY KEY (scope, series, at_ms)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Sighting:
    series: Series
    at_ms: int
    snapshot: str


@dataclass(frozen=True)
class Step:
    before: Sighting
    after: Sighting
    difference: Difference


@dataclass(frozen=True)
class History:
    """`scope` names one kind of session of one agent of one install."""

    folder: Path
    scope: str

    @property
    def path(self) -> Path:
        return self.folder / "history.db"

    def record(self, series: Series, at_ms: int, snapshot: Snapshot) -> None:
        snapshot_id = content_hash(snapshot)
        with self._connect() as db:
            latest = db.execute(
                "SELECT snapshot, at_ms FROM sightings WHERE scope = ? AND series = ? "
                "AND at_ms <= ? ORDER BY at_ms DESC LIMIT 1",
                (self.scope, series, at_ms),
            ).fetchone()
            if latest and (latest[0] == snapshot_id or latest[1] == at_ms):
                return
            db.execute(
                "INSERT OR IGNORE INTO snapshots VALUES (?, ?)", (snapshot_id, encode(snapshot))
            )
            db.execute(
                "INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?)",
                (self.scope, series, at_ms, snapshot_id),
            )
            db.execute(
                "DELETE FROM sightings WHERE rowid IN (SELECT rowid FROM sightings "
                "WHERE scope = ? AND series = ? ORDER BY at_ms DESC LIMIT -1 OFFSET ?)",
                (self.scope, series, _KEPT_PER_SERIES),
            )
            db.execute("DELETE FROM snapshots WHERE id NOT IN (SELECT snapshot FROM sightings)")

    def sightings(self, series: Series) -> list[Sighting]:
        """Oldest first, and of each unchanged stretch only the first."""
        with self._connect() as db:
            rows = db.execute(
                "SELECT at_ms, snapshot FROM sightings WHERE scope = ? AND series = ? "
                "ORDER BY at_ms",
                (self.scope, series),
            ).fetchall()
        return [Sighting(series, *next(same)) for _, same in groupby(rows, lambda row: row[1])]

    def steps(self, most: int) -> list[Step]:
        """The last `most` changes of each series, newest first."""
        pairs = [*pairwise(self.sightings("files"))][-most:]
        pairs += [*pairwise(self.sightings("runs"))][-most:]
        steps = (self._step(*pair) for pair in pairs)
        changed = (step for step in steps if step.difference.changes)
        return sorted(changed, key=lambda step: -step.after.at_ms)

    def between(self, first: str, second: str | None) -> Step:
        """Two snapshots by the starts of their ids. With one, from it to its series' newest."""
        known = [*self.sightings("files"), *self.sightings("runs")]

        def find(start: str) -> Sighting:
            matches = {one.snapshot: one for one in known if one.snapshot.startswith(start.lower())}
            if len(matches) != 1:
                raise ClawlineError(
                    "UNKNOWN_SNAPSHOT",
                    f"{start} names {len(matches)} snapshots. See: clawline probe diff --last 20",
                )
            return matches.popitem()[1]

        before = find(first)
        return self._step(before, find(second) if second else self.sightings(before.series)[-1])

    def _step(self, before: Sighting, after: Sighting) -> Step:
        with self._connect() as db:
            query = "SELECT id, pieces FROM snapshots WHERE id IN (?, ?)"
            stored = dict(db.execute(query, (before.snapshot, after.snapshot)))
        old, new = (decode(stored.get(one.snapshot, "[]")) for one in (before, after))
        return Step(before, after, compare(old, new))

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path)) as db, db:
                (written,) = db.execute("PRAGMA user_version").fetchone()
                if written > FORMAT:
                    raise sqlite3.DatabaseError("a newer Clawline wrote it")
                if written < FORMAT:
                    db.executescript(_SCHEMA)
                yield db
        except (sqlite3.Error, OSError) as error:
            raise ClawlineError("HISTORY_UNAVAILABLE", f"{self.path}: {error}") from None
