-- Format 1 promised never to delete a trace or an artifact. Those go only when the operator asks.
ALTER TABLE traces ADD COLUMN promised INTEGER NOT NULL DEFAULT 0;
UPDATE traces SET promised = 1;
ALTER TABLE work_artifacts ADD COLUMN promised INTEGER NOT NULL DEFAULT 0;

-- When it was last handed over, or named in a record.
ALTER TABLE work_artifacts ADD COLUMN used_at INTEGER NOT NULL DEFAULT 0;
UPDATE work_artifacts SET promised = 1, used_at = iif(
    sha256 IN (SELECT sha256 FROM work_artifact_scopes WHERE kind = 'task'), 0, unixepoch());

-- When its source last sent it, or counted on it.
ALTER TABLE work_pieces ADD COLUMN used_at INTEGER NOT NULL DEFAULT 0;
CREATE INDEX work_pieces_by_digest ON work_pieces (sha256);

-- The lists of removed artifacts, whose pieces are let go a few at a time.
CREATE TABLE work_dropped_lists (
    id INTEGER PRIMARY KEY,
    list TEXT NOT NULL,
    released INTEGER NOT NULL DEFAULT 0  -- How many of its distinct pieces.
) STRICT;

-- The first entry of the activity log that is still there, and the hash of the one before it.
CREATE TABLE activity_start (
    seq INTEGER NOT NULL,
    prev_hash TEXT NOT NULL
) STRICT;
INSERT INTO activity_start (seq, prev_hash) VALUES (0, hex(zeroblob(32)));
