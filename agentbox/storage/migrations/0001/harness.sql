-- Each `record` is the JSON that the API serves.

CREATE TABLE traces (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,  -- The last part of the URN.
    record BLOB NOT NULL
) STRICT;

CREATE TABLE submissions (
    urn TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT;

CREATE TABLE lessons (
    urn TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    scope TEXT NOT NULL,
    rule TEXT NOT NULL,
    record BLOB NOT NULL,
    UNIQUE (owner, scope, rule)
) STRICT;

CREATE TABLE lesson_contradictions (
    lesson TEXT NOT NULL REFERENCES lessons,
    trace TEXT NOT NULL,
    PRIMARY KEY (lesson, trace)
) STRICT, WITHOUT ROWID;

-- A skill's URN names no owner, so the versions of one name are counted across the box.
CREATE TABLE skills (
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    owner TEXT NOT NULL,
    uses INTEGER NOT NULL DEFAULT 0,
    record BLOB NOT NULL,
    PRIMARY KEY (name, version)
) STRICT;
