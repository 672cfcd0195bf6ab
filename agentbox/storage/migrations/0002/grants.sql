-- Each grant gets a term, by which whatever comes from it names it.
UPDATE grants
SET record = CAST(json_set(CAST(record AS TEXT), '$.term', lower(hex(randomblob(8)))) AS BLOB);

-- A token comes from the grant that made its key one of the box's own.
UPDATE grants AS token
SET record = CAST(json_set(CAST(record AS TEXT), '$.sources', json((
    SELECT json_array(CAST(holder.record AS TEXT) ->> 'term')
    FROM grants AS holder
    WHERE holder.key = token.key AND holder.role IN ('operator', 'agent', 'device')
    ORDER BY CAST(holder.record AS TEXT) ->> 'revoked_at' NULLS FIRST
))) AS BLOB)
WHERE role = 'token' AND key IN (SELECT key FROM grants WHERE role IN ('operator', 'agent', 'device'));

-- Format 1 let a token work again after a ban or a new pairing, and kept a removed peer's space.
UPDATE grants AS stale
SET record = CAST(json_insert(CAST(record AS TEXT), '$.revoked_at', unixepoch()) AS BLOB)
WHERE (role = 'space' AND key NOT IN (SELECT operator FROM peers))
   OR (role = 'token' AND EXISTS (
    SELECT 1 FROM grants AS later
    WHERE later.key = stale.key
      AND later.role IN ('device', 'banned')
      AND CAST(later.record AS TEXT) ->> 'issued_at' > CAST(stale.record AS TEXT) ->> 'issued_at'
));
