-- What the operator calls each paired device and signed-in browser, and when it was last used.
CREATE TABLE devices (
    id TEXT PRIMARY KEY,  -- A device's key, or the id of a session's token.
    name TEXT NOT NULL DEFAULT '',
    used_at INTEGER
) STRICT, WITHOUT ROWID;
