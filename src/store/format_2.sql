-- From format 1 to 2. Stores in use were made by this text, so a change needs a new migration.

ALTER TABLE sessions ADD erasures INTEGER NOT NULL DEFAULT 0;

ALTER TABLE messages ADD pinned_alone INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD spans TEXT;
ALTER TABLE messages ADD summary TEXT;
CREATE INDEX messages_with_spans ON messages (key) WHERE spans IS NOT NULL;
CREATE INDEX messages_with_summaries ON messages (key) WHERE summary IS NOT NULL;

CREATE TABLE draft_pieces (
    key     INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    text    TEXT NOT NULL
) STRICT;
CREATE INDEX draft_pieces_by_session ON draft_pieces (session);

CREATE TABLE blobs (
    digest TEXT NOT NULL UNIQUE,
    bytes  BLOB NOT NULL
) STRICT;

CREATE TABLE blob_uses (
    digest  TEXT NOT NULL,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    message INTEGER REFERENCES messages ON DELETE CASCADE
) STRICT;
CREATE INDEX blob_uses_by_digest ON blob_uses (digest);
CREATE INDEX blob_uses_by_session ON blob_uses (session, message);
CREATE INDEX blob_uses_by_message ON blob_uses (message);

CREATE TRIGGER erase_unused_blob AFTER DELETE ON blob_uses
WHEN NOT EXISTS (SELECT 1 FROM blob_uses WHERE digest = old.digest)
BEGIN
    DELETE FROM blobs WHERE digest = old.digest;
END;
