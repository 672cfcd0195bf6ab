-- The unfinished tasks in which somebody could go silent. work/automation/watch.py keeps it.
CREATE TABLE work_watches (
    task TEXT PRIMARY KEY,
    since INTEGER NOT NULL,  -- Silence is counted from no earlier than this.
    told_at INTEGER  -- When the operator last heard that it is stalled.
) STRICT, WITHOUT ROWID;

INSERT INTO work_watches (task, since)
SELECT t.id, unixepoch() FROM work_tasks t JOIN work_records r ON r.id = t.id
WHERE status IN ('assigned', 'completed', 'conflict', 'exhausted') OR ready AND (
    SELECT coalesce(says ->> '$.policy.workers', says ->> '$.policy.checks', says ->> 'artifacts')
    FROM (SELECT CAST(event AS TEXT) ->> 'content' AS says)
) IS NOT NULL;

INSERT INTO jobs (kind, subject, lane, created_at, due_at, payload)
SELECT 'task-watch', task, 'task-watch ' || task, unixepoch(), 0,
       CAST(json_object('task', task) AS BLOB)
FROM work_watches;

-- The keys of this box that a peer's tasks have asked for, though its space may not name them.
CREATE TABLE work_invitations (
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    task TEXT NOT NULL,  -- The latest that did.
    PRIMARY KEY (space, key)
) STRICT, WITHOUT ROWID;

-- The words of each task's title and description, under the seq of its record.
CREATE VIRTUAL TABLE work_search USING fts5 (
    terms, content = '', contentless_delete = 1, tokenize = 'ascii'
);
INSERT INTO work_search (rowid, terms)
SELECT seq, memory_terms(says ->> 'title', CAST(coalesce(says -> 'description', '""') AS BLOB))
FROM (SELECT seq, CAST(event AS TEXT) ->> 'content' AS says FROM work_records WHERE kind = 8640);
