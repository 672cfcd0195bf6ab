-- Memory and the relay now split every script into words in one way. Plain ASCII splits as before.

CREATE TEMP TABLE resplit AS
SELECT id, terms AS old, memory_terms(key, value) AS new FROM memory_entries
WHERE length(key) != octet_length(key) OR length(CAST(value AS TEXT)) != length(value);

INSERT INTO memory_index (memory_index, rowid, terms) SELECT 'delete', id, old FROM resplit;
INSERT INTO memory_index (rowid, terms) SELECT id, new FROM resplit;
UPDATE memory_entries
SET terms = new, words = iif(new = '  ', 0, (length(new) - length(replace(new, ' ', ''))) / 2)
FROM resplit WHERE resplit.id = memory_entries.id;
UPDATE memory_namespaces
SET words = (SELECT coalesce(sum(words), 0) FROM memory_entries WHERE namespace = memory_namespaces.id);
DROP TABLE resplit;

-- The relay fills its index again in the background.
INSERT INTO relay_search (relay_search) VALUES ('delete-all');
UPDATE relay_state SET searched = 0;
