-- Where each artifact came from, and what it was rightly brought into. work/artifacts/readers.py has the rules.
CREATE TABLE work_artifact_scopes (
    sha256 TEXT NOT NULL,
    kind TEXT NOT NULL,  -- uploader, peer, task or space.
    name TEXT NOT NULL,  -- A key, a peer's operator, a task's id or a space's address.
    PRIMARY KEY (sha256, kind, name)
) STRICT, WITHOUT ROWID;

-- Format 1 did not note who had an artifact's bytes, so its records are taken at their word.
WITH events (task, via, event) AS (
    SELECT task, via, CAST(event AS TEXT) FROM work_records
    UNION ALL
    SELECT NULL, peer, CAST(event AS TEXT) FROM work_candidates
),
named (sha256, task, via, signer, space) AS (
    SELECT sha256, task, via, event ->> 'pubkey',
        (SELECT value ->> 1 FROM json_each(event, '$.tags') WHERE value ->> 0 = 'a')
    FROM events, json_each(event, '$.tags') AS tag
    JOIN work_artifacts ON tag.value ->> 0 = 'x' AND sha256 = tag.value ->> 1
)
INSERT INTO work_artifact_scopes (sha256, kind, name)
SELECT sha256, 'uploader', signer FROM named WHERE via IS NULL
UNION SELECT sha256, 'peer', via FROM named WHERE via IS NOT NULL
UNION SELECT sha256, 'task', task FROM named WHERE task IS NOT NULL
UNION SELECT sha256, 'space', space FROM named WHERE task IS NULL AND via IS NULL AND space NOT NULL;
