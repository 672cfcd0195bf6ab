-- Who a key is and what it may do. A revoked grant stays, so that a refusal can say why.
CREATE TABLE grants (
    key TEXT NOT NULL,
    role TEXT NOT NULL,
    scope TEXT NOT NULL,
    record BLOB NOT NULL,  -- The grant, as JSON.
    PRIMARY KEY (key, role, scope)
) STRICT, WITHOUT ROWID;

-- Single-use tokens, kept until they would be refused for their age anyway.
CREATE TABLE spent_tokens (
    stale_at INTEGER NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (stale_at, id)
) STRICT, WITHOUT ROWID;

-- The hash-chained activity log.
CREATE TABLE activity (
    seq INTEGER PRIMARY KEY,
    address INTEGER NOT NULL,  -- The 48 bits of content address that end the activity's URN.
    hash TEXT NOT NULL,
    entry BLOB NOT NULL  -- The JSON that was hashed.
) STRICT;
CREATE INDEX activity_by_address ON activity (address);
