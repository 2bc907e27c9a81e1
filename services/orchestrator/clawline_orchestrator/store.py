"""All the SQL. A state's records, events and jobs commit in one transaction."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from clawline_orchestrator.records import Approval, Dispatch, Run, Task, Workflow
from clawline_orchestrator.state import Child, State
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import CANNOT_STORE
from clawline_shared.contracts.core import Condition, Scope
from clawline_shared.contracts.events import TYPE_PREFIX, Event
from clawline_shared.contracts.jobs import Job
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

_TABLES: dict[type[Child], str] = {
    Task: "task",
    Run: "run",
    Dispatch: "dispatch",
    Approval: "approval",
}


@dataclass(frozen=True)
class OutboxRow:
    job: Job
    status: str
    holder: str | None
    deadline: float
    sends: int


class QueuedJob(NamedTuple):
    position: int
    id: str
    subject: str
    body: str


class LoggedEvent(NamedTuple):
    position: int
    workflow: str
    sequence: int
    name: str
    body: str
    seal: str


class CannotStoreError(ClawlineError):
    """Nothing of the transaction was kept, so it can be tried again."""

    def __init__(self, cause: Exception) -> None:
        told = f"control.db cannot be written ({cause}). Work goes on once its disk has room."
        super().__init__(CANNOT_STORE, str(cause) if isinstance(cause, ClawlineError) else told)


def chain(seal: str, body: str) -> str:
    return hashlib.sha256((seal + body).encode()).hexdigest()


class Store:
    """Methods that write do not commit. Their caller holds `with store.writing():`."""

    def __init__(self, connection: sqlite3.Connection, settings: Settings) -> None:
        self._connection = connection
        self._execute = connection.execute
        self._settings = settings
        # Each active workflow as it was last saved, since parsing it again is most of a change.
        self._saved: dict[str, State] = {}

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing. Inside another, it can fail alone, and is on disk with the outermost."""
        try:
            if self._connection.in_transaction:
                with self._savepoint():
                    yield
            else:
                with self._connection:
                    self._execute("BEGIN")
                    yield
        except sqlite3.OperationalError as error:
            raise CannotStoreError(error) from None

    @contextlib.contextmanager
    def _savepoint(self) -> Iterator[None]:
        self._execute("SAVEPOINT change")
        try:
            yield
        except sqlite3.OperationalError:
            raise  # The outermost gives up, and SQLite may have rolled it back already.
        except Exception:
            self._execute("ROLLBACK TO change")
            raise
        self._execute("RELEASE change")

    def load(self, workflow: str) -> State:
        if saved := self._saved.get(workflow):
            query = "SELECT 1 FROM workflow WHERE id = ? AND revision = ?"
            if self._execute(query, (workflow, saved.workflow.revision)).fetchone():
                return saved.draft(datetime.now(UTC))
        return self.read(workflow)

    def read(self, workflow: str) -> State:
        """From the tables, whoever has changed them."""
        (body,) = self._execute("SELECT body FROM workflow WHERE id = ?", [workflow]).fetchone()
        state = State(Workflow.model_validate_json(body), self._settings, datetime.now(UTC))
        for model, table in _TABLES.items():
            query = f"SELECT body FROM {table} WHERE workflow = ? ORDER BY number"
            for (body,) in self._execute(query, [workflow]):
                state.add(model.model_validate_json(body))
        return state

    def save(self, state: State) -> None:
        """Write the state's changes, unless the workflow has changed since it was loaded."""
        if not state.has_changes:
            return
        before = state.workflow
        after = state.workflow = before.but(
            revision=before.revision + 1,
            events=before.events + len(state.events),
            updated_at=state.now,
        )
        written = self._execute(
            """INSERT INTO workflow (id, revision, condition, body) VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (id) DO UPDATE SET revision = ?2, condition = ?3, body = ?4
            WHERE revision = ?2 - 1""",
            (after.id, after.revision, after.condition, after.model_dump_json()),
        )
        if not written.rowcount:
            raise ClawlineError("STALE_REVISION", f"{after.id} changed meanwhile. Try again.")
        for record in state.changed.values():
            self._execute(
                f"""INSERT INTO {_TABLES[type(record)]} (workflow, id, body) VALUES (?, ?, ?)
                ON CONFLICT (workflow, id) DO UPDATE SET body = excluded.body""",
                (after.id, record.id, record.model_dump_json()),
            )
        self._append_events(state, before.events)
        for job_id in state.revoked:
            self._execute("DELETE FROM outbox WHERE id = ? AND status = 'QUEUED'", [job_id])
            self._execute("UPDATE outbox SET status = 'REVOKED' WHERE id = ?", [job_id])
        for job in state.jobs:
            self.enqueue(job)
        if after.condition is Condition.ACTIVE:
            self._saved[after.id] = state.draft(state.now)
        else:
            self._saved.pop(after.id, None)

    def _append_events(self, state: State, last: int) -> None:
        workflow = state.workflow.id
        query = "SELECT seal FROM event WHERE workflow = ? AND sequence = ?"
        (seal,) = self._execute(query, (workflow, last)).fetchone() or ("",)
        for sequence, (name, data) in enumerate(state.events, last + 1):
            body = Event(
                id=f"{workflow}-{sequence}",
                type=TYPE_PREFIX + name,
                subject=workflow,
                time=state.now,
                workflowseq=sequence,
                data=data.model_dump(mode="json"),
            ).model_dump_json()
            seal = chain(seal, body)
            self._execute(
                "INSERT INTO event (workflow, sequence, name, body, seal) VALUES (?, ?, ?, ?, ?)",
                (workflow, sequence, name, body, seal),
            )

    def find(self, start: str) -> str:
        """The one workflow whose id starts like this, with or without its `wf-`."""
        prefix = f"wf-{start.strip().lower().removeprefix('wf-')}"
        query = "SELECT id FROM workflow WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2"
        found = [row[0] for row in self._execute(query, [prefix])]
        if len(found) == 1 and prefix != "wf-":
            return str(found[0])
        if found:
            raise ClawlineError("AMBIGUOUS_ID", f"{start!r} is too short. Give more of the id.")
        raise ClawlineError("NO_WORKFLOW", f"No workflow {start!r}. `clawline status` lists them.")

    def newest(self, before: str | None, limit: int) -> list[str]:
        query = """SELECT id FROM workflow
            WHERE number < coalesce((SELECT number FROM workflow WHERE id = ?), 1 << 62)
            ORDER BY number DESC LIMIT ?"""
        return [row[0] for row in self._execute(query, (before, limit))]

    def active(self) -> list[str]:
        return [
            row[0] for row in self._execute("SELECT id FROM workflow WHERE condition = 'ACTIVE'")
        ]

    def workflow_of_command(self, command: str) -> str | None:
        row = self._execute("SELECT workflow FROM command WHERE id = ?", [command]).fetchone()
        return row[0] if row else None

    def remember_command(self, command: str, workflow: str) -> None:
        self._execute("INSERT INTO command VALUES (?, ?)", (command, workflow))

    def events_after(self, position: int, limit: int) -> list[LoggedEvent]:
        query = """SELECT * FROM event WHERE position > ?
            AND workflow NOT IN (SELECT workflow FROM pruned) ORDER BY position LIMIT ?"""
        return list(map(LoggedEvent._make, self._execute(query, (position, limit))))

    def events_of(self, workflow: str) -> list[LoggedEvent]:
        query = "SELECT * FROM event WHERE workflow = ? ORDER BY sequence"
        return list(map(LoggedEvent._make, self._execute(query, [workflow])))

    def enqueue(self, job: Job, sends: int = 1) -> None:
        self._execute(
            "INSERT OR REPLACE INTO outbox (id, subject, body, sends) VALUES (?, ?, ?, ?)",
            (job.id, subjects.work(job.work.kind, job.node), job.model_dump_json(), sends),
        )

    def queued_after(self, position: int) -> list[QueuedJob]:
        query = """SELECT position, id, subject, body FROM outbox
            WHERE position > ? AND status = 'QUEUED' ORDER BY position LIMIT 200"""
        return list(map(QueuedJob._make, self._execute(query, [position])))

    def has_job(self, scope: Scope) -> bool:
        query = "SELECT 1 FROM outbox WHERE id > ?1 AND id < ?1 || '~' AND status != 'REVOKED'"
        return bool(self._execute(query, [f"{scope.workflow}-{scope.run}-"]).fetchone())

    def queued_for(self, subject: str) -> list[str]:
        query = "SELECT id FROM outbox WHERE subject = ? AND status = 'QUEUED'"
        return [row[0] for row in self._execute(query, [subject])]

    def queued_subjects(self) -> list[str]:
        query = "SELECT DISTINCT subject FROM outbox WHERE status = 'QUEUED'"
        return [row[0] for row in self._execute(query)]

    def claimed(self) -> list[str]:
        return [row[0] for row in self._execute("SELECT id FROM outbox WHERE status = 'CLAIMED'")]

    def outbox_row(self, job: str) -> OutboxRow | None:
        query = "SELECT body, status, holder, deadline, sends FROM outbox WHERE id = ?"
        row = self._execute(query, [job]).fetchone()
        return OutboxRow(Job.model_validate_json(row[0]), *row[1:]) if row else None

    def mark_claimed(self, job: str, holder: str, deadline: float) -> None:
        self._execute(
            "UPDATE outbox SET status = 'CLAIMED', holder = ?, deadline = ? WHERE id = ?",
            (holder, deadline, job),
        )

    def mark_settled(self, job: str) -> None:
        self._execute("DELETE FROM outbox WHERE id = ?", [job])
