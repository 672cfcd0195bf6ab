-- A record that waits to be copied to a pod becomes the copies of its document and its artifacts.
CREATE TEMP TABLE owed AS
SELECT jobs.id AS seq, CAST(payload AS TEXT) ->> 'owner' AS owner, r.id, r.kind, task,
       CAST(event AS TEXT) AS event
FROM jobs JOIN work_records r ON r.id = subject WHERE jobs.kind = 'copy-record';

WITH types (kind, name) AS (
    SELECT 8640 + key, value FROM json_each('["Task", "Link", "Bid", "Recommendation", "Assignment",
        "Note", "Result", "Verification", "Decision", "Stamp", "Reference", "Delegation",
        "PeerReceipt", "Settlement", "PublishedTrace", "Retraction"]')
    UNION ALL VALUES (1985, 'Label'), (38640, 'Participant'), (38641, 'Space')
),
tags (record, name, value) AS (
    SELECT owed.id, value ->> 0, value ->> 1 FROM owed, json_each(event, '$.tags')
),
copies (seq, owner, container, name, blob, text) AS (
    SELECT seq, owner, '/work/artifacts', value, value, ''
    FROM owed JOIN tags ON record = id AND tags.name = 'x'
    UNION ALL
    SELECT seq, owner, '/work/records', id || '.jsonld', NULL, '' || json_object(
        '@context', json('{
            "@vocab": "https://urn.agentbox.dev/meta/terms#", "prov": "http://www.w3.org/ns/prov#",
            "xsd": "http://www.w3.org/2001/XMLSchema#", "owner_did": {"@type": "@id"},
            "signer": {"@id": "prov:wasAttributedTo", "@type": "@id"},
            "causes": {"@id": "prov:wasDerivedFrom", "@type": "@id"},
            "created": {"@id": "prov:generatedAtTime", "@type": "xsd:dateTime"},
            "task": {"@type": "@id"}, "artifacts": {"@type": "@id"}, "says": {"@type": "@json"}}'),
        '@id', 'urn:nostr:event:' || id, '@type', json_array('prov:Entity', types.name),
        'owner_did', 'did:nostr:' || owner, 'signer', 'did:nostr:' || (event ->> 'pubkey'),
        'created', strftime('%Y-%m-%dT%H:%M:%SZ', event ->> 'created_at', 'unixepoch'),
        'task', 'urn:nostr:event:' || task,
        'causes', json((SELECT json_group_array('urn:nostr:event:' || value)
                        FROM tags WHERE record = id AND tags.name = 'e')),
        'artifacts', json((SELECT json_group_array('../artifacts/' || value)
                           FROM tags WHERE record = id AND tags.name = 'x')),
        'says', json(event ->> 'content'), 'event', event)
    FROM owed JOIN types USING (kind)
)
INSERT OR IGNORE INTO jobs (kind, subject, lane, created_at, payload)
SELECT 'copy-to-pod', owner || ' ' || container || '/' || name, 'pod ' || owner || ' ' || container,
       unixepoch(), CAST(json_object(
           'owner', owner, 'path', container || '/' || name, 'text', text, 'blob', blob) AS BLOB)
FROM copies ORDER BY seq;

DELETE FROM jobs WHERE kind = 'copy-record';
DROP TABLE owed;
