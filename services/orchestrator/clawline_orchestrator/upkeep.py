"""Retention, and the copy for a backup. Records, accepted outputs and commits are kept for good."""

import asyncio
import contextlib
import re
import secrets
import sqlite3
from datetime import UTC, datetime, timedelta

from clawline_orchestrator.engine import Engine
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts.conversations import session_of_run
from clawline_shared.contracts.jobs import Done
from clawline_shared.contracts.upkeep import Copied, Tidied
from clawline_shared.errors import ClawlineError
from clawline_shared.files import remove_tree
from clawline_shared.upkeep import PAST_ANY_RUN_DAYS, older_than

_HASH = re.compile(r'"sha256":"([0-9a-f]{64})"')
_BULKY = re.compile(r'"(log|first_log|prompt_report)":\{[^}]*\}')
_ENDED = "SELECT id FROM workflow WHERE condition = 'TERMINAL'"
_PRUNED = "SELECT workflow FROM pruned"


class Upkeep:
    def __init__(self, bus: Bus, connection: sqlite3.Connection, engine: Engine) -> None:
        self._bus = bus
        self._settings = bus.settings
        self._execute = connection.execute
        self._engine = engine
        self._tidying = asyncio.Lock()

    def is_pruned(self, workflow: str) -> bool:
        return bool(self._execute(f"{_PRUNED} WHERE workflow = ?", [workflow]).fetchone())

    async def tidy_everywhere(self, asked: Done) -> Tidied:
        removed = (await self.tidy(asked)).removed
        for service in (subjects.User.AGENT_RUNNER, subjects.User.TEST_RUNNER):
            with contextlib.suppress(ClawlineError):  # One that is stopped does it when it starts.
                subject = subjects.tidy(service, self._bus.node)
                removed |= (await self._bus.ask(subject, asked, Tidied, timeout=40)).removed
        return Tidied(removed=removed)

    async def tidy(self, asked: Done) -> Tidied:
        async with self._tidying:
            with self._engine.store.writing():
                self._execute(f"DELETE FROM writes WHERE thread_id IN ({_ENDED})")
                gone = self._execute(f"DELETE FROM checkpoints WHERE thread_id IN ({_ENDED})")
            limit = datetime.now(UTC) - timedelta(days=self._settings.keep_days)
            query = f"{_ENDED} AND id NOT IN ({_PRUNED}) AND json_extract(body, '$.updated_at') < ?"
            expired = [row[0] for row in self._execute(query, [limit.isoformat()])]
            for workflow in expired:
                await self._prune(workflow)
            removed = {"checkpoints": gone.rowcount, "workflows' logs": len(expired)}
            if expired:
                await self._purge_events()
            return Tidied(removed=removed | {"blobs": await asyncio.to_thread(self._sweep_blobs)})

    async def copy(self, asked: Done) -> Copied:
        name = f".backup-{secrets.token_hex(6)}.db"

        def write() -> None:
            with contextlib.closing(self._reader()) as source:
                source.execute("VACUUM INTO ?", [str(self._settings.layout.root / name)])

        await asyncio.to_thread(write)
        return Copied(name=name)

    async def _prune(self, workflow: str) -> None:
        """Marked first, so that no audit takes the missing files for altered ones."""
        state = self._engine.store.load(workflow)
        for agent, run in {(each.agent, each.run) for each in state.dispatches.values()}:
            session = subjects.conversation(agent, session_of_run(workflow, run), "*")
            await self._bus.streams.purge_stream(subjects.CONVERSATION_STREAM, subject=session)
        with self._engine.store.writing():
            self._execute("INSERT INTO pruned VALUES (?)", [workflow])
        await asyncio.to_thread(remove_tree, self._settings.layout.blobs.parent / workflow)

    async def _purge_events(self) -> None:
        """Up to the first workflow that is kept. The last event stays, as the relay's cursor."""
        query = f"SELECT id FROM workflow WHERE id NOT IN ({_PRUNED}) ORDER BY number LIMIT 1"
        stream, streams = subjects.EVENT_STREAM, self._bus.streams
        if kept := self._execute(query).fetchone():
            first = await streams.get_last_msg(
                stream, subjects.event(kept[0], "workflow.submitted")
            )
            await streams.purge_stream(stream, seq=first.seq)
        else:
            await streams.purge_stream(stream, keep=1)

    def _sweep_blobs(self) -> int:
        """A blob is written before its record, so a new one is never taken for unused."""
        old = {
            path.name: path
            for path in older_than(PAST_ANY_RUN_DAYS, self._settings.layout.blobs.glob("*/*"))
        }
        with contextlib.closing(self._reader()) as database:
            for table in ("task", "run", "dispatch") if old else ():
                rows = database.execute(f"SELECT body, workflow IN ({_PRUNED}) FROM {table}")
                for body, pruned in rows:
                    for name in _HASH.findall(_BULKY.sub("", body) if pruned else body):
                        old.pop(name, None)
        unused = older_than(PAST_ANY_RUN_DAYS, old.values())
        for path in unused:
            path.unlink()
        return len(unused)

    def _reader(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._settings.layout.database.as_uri()}?mode=ro", uri=True)
