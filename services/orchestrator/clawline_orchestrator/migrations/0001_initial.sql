-- Each business record is JSON in `body`. The other columns are what it is looked up by.
CREATE TABLE workflow (
    number    INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    revision  INTEGER NOT NULL,
    condition TEXT NOT NULL,
    body      TEXT NOT NULL
);
CREATE INDEX workflow_active ON workflow (id) WHERE condition = 'ACTIVE';

CREATE TABLE task (
    number   INTEGER PRIMARY KEY,
    workflow TEXT NOT NULL REFERENCES workflow (id),
    id       TEXT NOT NULL,
    body     TEXT NOT NULL,
    UNIQUE (workflow, id)
);

CREATE TABLE run (
    number   INTEGER PRIMARY KEY,
    workflow TEXT NOT NULL REFERENCES workflow (id),
    id       TEXT NOT NULL,
    body     TEXT NOT NULL,
    UNIQUE (workflow, id)
);

CREATE TABLE dispatch (
    number   INTEGER PRIMARY KEY,
    workflow TEXT NOT NULL REFERENCES workflow (id),
    id       TEXT NOT NULL,
    body     TEXT NOT NULL,
    UNIQUE (workflow, id)
);

CREATE TABLE approval (
    number   INTEGER PRIMARY KEY,
    workflow TEXT NOT NULL REFERENCES workflow (id),
    id       TEXT NOT NULL,
    body     TEXT NOT NULL,
    UNIQUE (workflow, id)
);

-- Commands already carried out, so that a repeat has no second effect.
CREATE TABLE command (
    id       TEXT PRIMARY KEY,
    workflow TEXT NOT NULL REFERENCES workflow (id)
) WITHOUT ROWID;

-- `seal` chains a workflow's events: the SHA-256 of the seal before it and of `body`.
CREATE TABLE event (
    position INTEGER PRIMARY KEY,
    workflow TEXT NOT NULL REFERENCES workflow (id),
    sequence INTEGER NOT NULL,
    name     TEXT NOT NULL,
    body     TEXT NOT NULL,
    seal     TEXT NOT NULL,
    UNIQUE (workflow, sequence)
);
CREATE TRIGGER event_no_update BEFORE UPDATE ON event
BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END;
CREATE TRIGGER event_no_delete BEFORE DELETE ON event
BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END;

-- A job stays here until its result is recorded. JetStream's acknowledgement settles nothing.
-- A revoked job stays until its holder reports, so that a late result can be recorded.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id       TEXT NOT NULL UNIQUE,
    subject  TEXT NOT NULL,
    body     TEXT NOT NULL,
    status   TEXT NOT NULL DEFAULT 'QUEUED' CHECK (status IN ('QUEUED', 'CLAIMED', 'REVOKED')),
    holder   TEXT,
    deadline REAL,
    sends    INTEGER NOT NULL DEFAULT 1
);

-- Workflows whose logs, briefs and public events have passed their retention.
CREATE TABLE pruned (workflow TEXT PRIMARY KEY REFERENCES workflow (id)) WITHOUT ROWID;
