-- The requests that came with a key, so that a repeat does nothing.
CREATE TABLE keyed_requests (
    digest TEXT PRIMARY KEY,  -- The SHA-256 of the caller, the operation and all its fields.
    made ANY NOT NULL,  -- The id of what it made.
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX keyed_requests_by_result ON keyed_requests (made);
