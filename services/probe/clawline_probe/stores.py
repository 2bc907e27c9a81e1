"""Where sessions are kept: `sessions.json` in 2026.3, SQLite in 2026.9."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from clawline_probe.database import Database
from clawline_probe.disk import Disk
from clawline_probe.loose import at, count_at, record, table_at, text_at
from clawline_probe.relocation import recorded_path
from clawline_shared.errors import ClawlineError

Entry = dict[str, Any]

_TRANSCRIPT_TAIL_BYTES = 512 * 1024
_LARGEST_EVENT_BYTES = 4 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024
_ENTRY_START = re.compile(rb'[{,]\r?\n  ("(?:[^"\\\n]|\\.)*"): (?=\{\r?\n)')
_ENTRY_END = re.compile(rb"\n  \}")
_UPDATED_AT = re.compile(rb'\n    "updatedAt": (\d{1,16})')


class SessionStore(Protocol):
    def session_keys(self) -> list[str]:
        """Newest first."""

    def entry(self, key: str) -> Entry: ...

    def last_reply(self, entry: Entry) -> dict[str, Any]:
        """The newest assistant message, which tells how the last run ended."""

    def compiled_prompts(self, session_id: str) -> list[dict[str, Any]]:
        """The newest trajectory events that hold a system prompt."""


@dataclass
class ListedSessions:
    """Entries that are already in memory: a Gateway's answer, or none at all."""

    entries: dict[str, Entry] = field(default_factory=dict)

    def session_keys(self) -> list[str]:
        return sorted(
            self.entries, key=lambda key: -(count_at(self.entries, key, "updatedAt") or 0)
        )

    def entry(self, key: str) -> Entry:
        return table_at(self.entries, key)

    def last_reply(self, entry: Entry) -> dict[str, Any]:
        return {}

    def compiled_prompts(self, session_id: str) -> list[dict[str, Any]]:
        return []


class JsonSessions(ListedSessions):
    """Each entry repeats the skills list, so the file can reach hundreds of megabytes.

    OpenClaw indents it by two spaces. That allows an index of offsets without parsing it.
    """

    def __init__(self, path: Path, disk: Disk, cleanup: ExitStack) -> None:
        super().__init__()
        self._folder, self._disk = path.parent, disk
        try:
            self._file = cleanup.enter_context(path.open("rb"))
            self._index = _index_entries(self._file)
            if not self._index:
                self._file.seek(0)
                self.entries = table_at(json.load(self._file))
        except (OSError, ValueError, RecursionError) as error:
            raise ClawlineError("STORE_UNREADABLE", str(error)) from None

    def session_keys(self) -> list[str]:
        return sorted(self._index, key=self._index.__getitem__)[::-1] or super().session_keys()

    def entry(self, key: str) -> Entry:
        if key not in self._index:
            return super().entry(key)
        _, start, end = self._index[key]
        self._file.seek(start)
        try:
            return table_at(json.loads(self._file.read(end - start)))
        except (ValueError, RecursionError) as error:
            raise ClawlineError("STORE_UNREADABLE", f"the entry of {key}: {error}") from None

    def last_reply(self, entry: Entry) -> dict[str, Any]:
        named = text_at(entry, "sessionFile") or f"{text_at(entry, 'sessionId')}.jsonl"
        transcript = self._folder / recorded_path(named).name
        return _first_reply(reversed(self._disk.last_lines(transcript, _TRANSCRIPT_TAIL_BYTES)))


def _index_entries(file: BinaryIO) -> dict[str, tuple[int, int, int]]:
    """Each key's time and span in bytes. Empty if the file is laid out in any other way."""
    index = {}
    pending, offset = b"", 0
    while chunk := file.read(max(_CHUNK_BYTES, len(pending))):
        pending += chunk
        done = 0
        for end in _ENTRY_END.finditer(pending):
            start = _ENTRY_START.match(pending, done)
            if not start:
                return {}
            updated = _UPDATED_AT.search(pending, done, end.start())
            span = (offset + start.end(), offset + end.end())
            index[json.loads(start[1])] = (int(updated[1]) if updated else 0, *span)
            done = end.end()
        pending, offset = pending[done:], offset + done
    return index if pending.strip() == b"}" else {}


@dataclass
class SqliteSessions:
    database: Database

    def session_keys(self) -> list[str]:
        rows = self.database.rows("session_nodes", "session_key", "ORDER BY updated_at DESC")
        return [key for (key,) in rows]

    def entry(self, key: str) -> Entry:
        rows = self.database.rows("session_nodes", "entry_json", "WHERE session_key = ?", key)
        return record(rows[0][0]) if rows else {}

    def last_reply(self, entry: Entry) -> dict[str, Any]:
        rows = self.database.rows(
            "transcript_events",
            "event_json, event_zstd",
            "WHERE session_id = ? ORDER BY seq DESC LIMIT 12",
            text_at(entry, "sessionId"),
        )
        return _first_reply(plain or _decompress(packed) for plain, packed in rows)

    def compiled_prompts(self, session_id: str) -> list[dict[str, Any]]:
        rows = self.database.rows(
            "trajectory_runtime_events",
            "event_json",
            "WHERE session_id = ? AND instr(substr(event_json, 1, 400), '\"context.compiled\"') "
            "ORDER BY seq DESC LIMIT 8",
            session_id,
        )
        return [record(event) for (event,) in rows]


def _decompress(packed: bytes | None) -> bytes:
    import zstandard  # Few events are compressed, and a cold start counts every import.

    try:
        with zstandard.ZstdDecompressor().stream_reader(packed or b"") as reader:
            return reader.read(_LARGEST_EVENT_BYTES)
    except zstandard.ZstdError:
        return b""


def _first_reply(events: Iterable[str | bytes]) -> dict[str, Any]:
    messages: Iterator[dict[str, Any]] = (table_at(record(event), "message") for event in events)
    return next((message for message in messages if at(message, "role") == "assistant"), {})
