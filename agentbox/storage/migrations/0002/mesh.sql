-- The warning that a pairing ends soon is a timed job, for each device that has not had it yet.
WITH devices AS (
    SELECT key, CAST(record AS TEXT) ->> 'issued_at' AS issued_at,
           CAST(record AS TEXT) ->> 'expires_at' AS expires_at
    FROM grants WHERE role = 'device' AND CAST(record AS TEXT) ->> 'revoked_at' IS NULL
)
INSERT INTO jobs (kind, subject, lane, created_at, due_at, payload)
SELECT 'warn-of-expiry', key, 'warn-of-expiry ' || key, unixepoch(),
       expires_at - min(86400, (expires_at - issued_at) / 4),
       CAST(json_object('device', key) AS BLOB)
FROM devices
WHERE expires_at > unixepoch()
  AND (key, expires_at) NOT IN (SELECT device, expires_at FROM pairing_warnings);

DROP TABLE pairing_warnings;
