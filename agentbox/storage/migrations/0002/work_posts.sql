-- The tasks that were posted with a key, so that a repeat of the request posts nothing.
CREATE TABLE work_posts (
    request BLOB PRIMARY KEY,  -- The SHA-256 of the requester and the whole request.
    task TEXT NOT NULL
) STRICT, WITHOUT ROWID;
