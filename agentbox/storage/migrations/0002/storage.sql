-- Which database this is and how far it has come. agentbox.stamp says the same from outside.
CREATE TABLE stamp (
    id TEXT NOT NULL,
    commits INTEGER NOT NULL
) STRICT;
INSERT INTO stamp (id, commits) VALUES ('', 0);

-- Of `body`. A page of zeros passes SQLite's checksum, and may be the last one of a long body.
ALTER TABLE pod_resources ADD COLUMN crc INTEGER NOT NULL DEFAULT 0;
UPDATE pod_resources SET crc = crc32(body);
