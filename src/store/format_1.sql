-- Format 1. Stores in use were made by this text, so a change needs a new migration.

CREATE TABLE sessions (
    id       INTEGER PRIMARY KEY,
    name     TEXT,
    name_key TEXT UNIQUE,
    title    TEXT NOT NULL DEFAULT '',
    created  INTEGER NOT NULL,
    updated  INTEGER NOT NULL,
    model    TEXT,
    leaf     INTEGER,
    messages INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sessions_by_updated ON sessions (updated);

CREATE TABLE session_fields (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    field   TEXT NOT NULL,
    json    TEXT NOT NULL,
    UNIQUE (session, field)
) STRICT;

CREATE TABLE messages (
    key      INTEGER PRIMARY KEY,
    session  INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id       INTEGER NOT NULL,
    parent   INTEGER,
    role     TEXT NOT NULL,
    created  INTEGER NOT NULL,
    pinned   INTEGER NOT NULL,
    selected INTEGER,
    stamp    INTEGER NOT NULL,
    reply    TEXT,
    UNIQUE (session, id)
) STRICT;
CREATE INDEX messages_by_parent ON messages (session, parent);

CREATE TABLE passages (
    key      INTEGER PRIMARY KEY,
    message  INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    start    INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    overlap  TEXT NOT NULL,
    text     TEXT NOT NULL,
    UNIQUE (message, start)
) STRICT;
CREATE INDEX open_passages ON passages (message) WHERE NOT finished;

CREATE TABLE records (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    start   INTEGER NOT NULL,
    packed  BLOB NOT NULL,
    UNIQUE (message, start)
) STRICT;

CREATE VIRTUAL TABLE search USING fts5 (terms, tokenize = 'ascii', columnsize = 0);
INSERT INTO search (search, rank) VALUES ('secure-delete', 1);
