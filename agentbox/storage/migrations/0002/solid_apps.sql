-- A profile from before the box was an identity provider does not name it as its issuer.
INSERT INTO jobs (kind, subject, lane, created_at, payload)
SELECT 'name-issuer', '', 'name-issuer ', unixepoch(), CAST('{}' AS BLOB)
WHERE EXISTS (SELECT 1 FROM pods);
