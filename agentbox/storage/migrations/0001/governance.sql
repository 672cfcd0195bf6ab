-- Each request for approval, under the id of its kind 31402 event.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    code TEXT NOT NULL UNIQUE,
    agent TEXT NOT NULL,
    digest TEXT NOT NULL,
    status TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    record BLOB NOT NULL  -- The approval, as JSON.
) STRICT;
CREATE INDEX approvals_open ON approvals (agent, digest) WHERE status IN ('pending', 'approved');
CREATE INDEX approvals_pending ON approvals (expires_at) WHERE status = 'pending';
CREATE INDEX approvals_by_agent ON approvals (agent);
