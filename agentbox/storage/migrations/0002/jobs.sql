-- Work that the box owes. agentbox/jobs/job.py explains kind, subject and lane.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    lane TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    due_at REAL NOT NULL DEFAULT 0,  -- 0 is at once.
    attempts INTEGER NOT NULL DEFAULT 0,  -- Those that failed.
    acted INTEGER NOT NULL DEFAULT 0,  -- Whether it began to have effects that cannot be undone.
    failed INTEGER NOT NULL DEFAULT 0,  -- For good: it waits for the operator.
    error TEXT,  -- Of the last attempt.
    payload BLOB NOT NULL,  -- The job's fields, as JSON.
    UNIQUE (kind, subject)
) STRICT;
CREATE INDEX jobs_by_lane ON jobs (lane, due_at) WHERE NOT failed;
CREATE INDEX jobs_by_time ON jobs (due_at) WHERE NOT failed;
CREATE INDEX jobs_failed ON jobs (id) WHERE failed;
