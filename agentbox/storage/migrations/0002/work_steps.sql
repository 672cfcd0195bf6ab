-- Each open step that the box takes by itself becomes a job, and one that was set aside a failed
-- job. Those of agents are queued at each start, for the agents that then have a runtime.
INSERT INTO jobs (kind, subject, lane, created_at, due_at, failed, error, payload)
SELECT 'task-step', subject, 'task-step ' || subject, unixepoch(),
       -- A first ranking waits for the workers who have yet to bid.
       iif(move = 'rank' AND cue GLOB '1:[1-9]*', unixepoch() + bid_seconds, 0),
       set_aside IS NOT NULL, set_aside,
       CAST(json_object('seq', seq, 'task', task, 'move', move) AS BLOB)
FROM (
    SELECT h.seq, h.task, move, cue, set_aside, move || ' ' || h.task || ' ' || h.seq AS subject,
           coalesce(CAST(event AS TEXT) ->> 'content' ->> '$.policy.bid_seconds', 30) AS bid_seconds
    FROM work_handlings h JOIN work_records ON id = h.task
)
WHERE set_aside != '' OR set_aside IS NULL AND move NOT IN ('bid', 'work', 'review')
ORDER BY seq;
