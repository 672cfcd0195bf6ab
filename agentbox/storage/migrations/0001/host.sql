-- The two names of each thing that has crossed to the host. Neither can stand for a second thing.
CREATE TABLE urn_mappings (
    agentbox_urn TEXT PRIMARY KEY,
    visionclaw_urn TEXT NOT NULL UNIQUE
) STRICT, WITHOUT ROWID;

-- The last entry of the activity log that the linked host has had.
CREATE TABLE host_cursors (
    url TEXT PRIMARY KEY,
    seq INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
