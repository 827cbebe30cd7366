-- Format 1. A later release adds a step to MIGRATIONS in connect.rs, and never changes this one.

-- An index entry holds less than a key may, so a long key is indexed by its start and a hash of it all.
CREATE TABLE toolcell_rows (
    start bytea NOT NULL,
    rest bytea NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (start, rest)
);

-- Records are committed here with their transaction, and chained into the log a moment later.
CREATE TABLE toolcell_inbox (
    n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    records text[] NOT NULL
);
CREATE TABLE toolcell_log (seq bigint PRIMARY KEY, line text NOT NULL);
-- One row: the ends of the log, as JSON.
CREATE TABLE toolcell_span (span text NOT NULL);

-- Transactions that have landed, so that sending one again is safe.
CREATE TABLE toolcell_applied (id text PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON toolcell_applied (at);

CREATE TABLE toolcell_processes (name text PRIMARY KEY, seen timestamptz NOT NULL);
