-- Format 1 kept owed work in an outbox and an inbox. Each row becomes a job, in the same order.
CREATE TEMP VIEW parcels AS
SELECT seq, courier, destination, id, CAST(payload AS TEXT) AS body,
       substr(destination, 1, 64) AS sender, substr(destination, 66) AS target
FROM outbox
WHERE expires_at IS NULL OR expires_at > unixepoch();

CREATE TEMP VIEW copies AS
SELECT seq, destination AS owner, '/events/inbox' AS container,
       (body ->> 0) || '.json' AS name, body -> 1 AS text
FROM parcels WHERE courier = 'pod'
UNION ALL
SELECT seq, destination, '/events/code',
       substr(id, length('urn:agentbox:event:') + 66) || '.jsonld', body
FROM parcels WHERE courier = 'code-events';

INSERT OR IGNORE INTO jobs (kind, subject, lane, created_at, payload)
SELECT kind, subject, lane, unixepoch(), CAST(payload AS BLOB) FROM (
    SELECT seq, 'publish' AS kind, id AS subject, 'publish' AS lane,
           json_object('event', json(body)) AS payload
    FROM parcels WHERE courier = 'relay'
    UNION ALL
    SELECT seq, 'deliver-wrap', body ->> 'id', 'wraps ' || destination,
           json_object('event', json(body), 'author', sender, 'recipient', target)
    FROM parcels WHERE courier = 'mail'
    UNION ALL
    SELECT seq, 'forward', target || ' ' || id, 'forward ' || destination,
           json_object('event', json(body), 'url', target, 'as_key', sender)
    FROM parcels WHERE courier = 'link'
    UNION ALL
    SELECT seq, 'alert', id, 'alert ' || id, json_object('reason', id)
    FROM parcels WHERE courier = 'alert'
    UNION ALL
    SELECT seq, 'send-proposal', destination, 'send-proposal ' || destination,
           json_object('urn', destination)
    FROM parcels WHERE courier = 'proposal'
    UNION ALL
    SELECT seq, 'copy-record', id, 'records ' || destination,
           json_object('owner', destination, 'record', id)
    FROM parcels WHERE courier = 'work-copies'
    UNION ALL
    SELECT seq, 'copy-to-pod', owner || ' ' || container || '/' || name,
           'pod ' || owner || ' ' || container,
           json_object('owner', owner, 'path', container || '/' || name, 'text', text || '')
    FROM copies
) ORDER BY seq;

-- The operator and their devices now share one conversation with each agent. The latest of theirs
-- goes on as that one, and the others end after a day's silence, as any does.
CREATE TEMP TABLE owners AS SELECT key FROM grants WHERE role IN ('operator', 'device');
CREATE TEMP TABLE latest AS
SELECT agent, id, max(updated_at) FROM conversations WHERE party IN owners GROUP BY agent;
UPDATE conversations SET party = 'earlier:' || id WHERE party IN owners;
UPDATE conversations SET party = (SELECT key FROM grants WHERE role = 'operator')
WHERE (agent, id) IN (SELECT agent, id FROM latest);

INSERT INTO jobs (kind, subject, lane, created_at, due_at, payload)
SELECT 'end-conversation', agent || ' ' || party, 'conversation ' || agent || ' ' || party,
       updated_at, updated_at + 86400, CAST(json_object('agent', agent, 'key', party) AS BLOB)
FROM conversations;

CREATE TEMP VIEW unhandled AS
SELECT seq, id, recipient, arrived_at, acted, body, body ->> 'sender' AS sender,
       coalesce(body ->> 'kind', 'chat') AS kind
FROM (SELECT *, CAST(mail AS TEXT) AS body FROM inbox WHERE mail IS NOT NULL);

INSERT INTO jobs (kind, subject, lane, created_at, acted, payload)
SELECT 'handle-mail', recipient || ' ' || id, 'mail ' || kind || ' ' || sender || ' ' || recipient,
       arrived_at, acted, CAST(json_object('mail', json(body)) AS BLOB)
FROM unhandled WHERE kind NOT IN ('chat', 'silence') ORDER BY seq;

-- Chat becomes a turn, under the grant by which its sender may still wake the agent. A task's own
-- turn is left out, since the task's step starts it afresh.
CREATE TEMP VIEW turns AS
SELECT unhandled.*, iif(body ->> 'local', id, substr(id, 1, 48) || substr(recipient, 1, 16)) AS turn,
       CAST(record AS TEXT) ->> 'term' AS term, role != 'caller' AS is_owner,
       CASE WHEN body ->> 'conversation' IS NOT NULL THEN NULL
            WHEN role = 'caller' THEN sender
            ELSE (SELECT key FROM grants WHERE role = 'operator') END AS conversation
FROM unhandled JOIN grants ON grants.key = sender
WHERE kind = 'chat' AND body ->> 'notice' IS NULL AND body ->> 'workspace' IS NULL
  AND CAST(record AS TEXT) ->> 'revoked_at' IS NULL
  AND (role IN ('operator', 'device') OR role = 'caller' AND scope IN (
      SELECT scope FROM grants WHERE key = recipient AND role = 'agent'))
  AND sender NOT IN (
      SELECT key FROM grants WHERE role = 'banned' AND CAST(record AS TEXT) ->> 'revoked_at' IS NULL);

INSERT OR IGNORE INTO jobs (kind, subject, lane, created_at, acted, payload)
SELECT 'turn', turn, 'conversation ' || recipient || ' ' || coalesce(conversation, 'task:' || turn),
       arrived_at, acted,
       CAST(json_object(
           'id', turn, 'agent', recipient, 'sender', sender, 'sources', json_array(term),
           'content', json_array(json_object('type', 'text', 'text', body ->> 'text')),
           'conversation', conversation,
           'may_command', json(iif(is_owner AND conversation IS NOT NULL, 'true', 'false')),
           'goes_stale', json(iif(is_owner AND body ->> '$.envelope.ttl' IS NULL, 'true', 'false')),
           'arrived_at', arrived_at,
           'reply_to', json(iif(body ->> 'local', 'null', json_object(
               'id', id, 'sent_at', body ->> 'sent_at', 'hops', coalesce(body ->> 'hops', 0),
               'in_envelope', json(iif(body -> 'envelope' IS NULL, 'false', 'true')),
               'numbered', json(iif(body ->> 'numbered', 'true', 'false')))))
       ) AS BLOB)
FROM turns ORDER BY seq, is_owner DESC;

DROP VIEW turns;
DROP VIEW unhandled;
DROP VIEW copies;
DROP VIEW parcels;
DROP TABLE latest;
DROP TABLE owners;
DROP TABLE outbox;
DROP INDEX inbox_unhandled;
ALTER TABLE inbox DROP COLUMN mail;
ALTER TABLE inbox DROP COLUMN acted;
ALTER TABLE mesh_received DROP COLUMN parcel;
