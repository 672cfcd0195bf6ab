-- Files under blobs/, with the number of rows anywhere that refer to each.
CREATE TABLE blobs (
    sha256 TEXT PRIMARY KEY,
    users INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE pods (
    id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL UNIQUE,
    used INTEGER NOT NULL DEFAULT 0  -- Bytes that count against the quota.
) STRICT;

-- Documents, containers and their sidecars. A resource's path is parent || name.
CREATE TABLE pod_resources (
    id INTEGER PRIMARY KEY,
    pod INTEGER NOT NULL,
    parent TEXT NOT NULL,
    name TEXT NOT NULL,
    version TEXT NOT NULL,  -- Random; a container's also changes with its members.
    modified INTEGER NOT NULL,
    content_type TEXT NOT NULL,
    size INTEGER NOT NULL,
    blob TEXT,  -- Where a large body is.
    bases TEXT NOT NULL,  -- The URLs that meant this box when the body, which has some, was written.
    rules BLOB,  -- What an ACL grants, as JSON.
    body BLOB NOT NULL  -- Last, so that reading the other columns never walks through it.
) STRICT;
CREATE UNIQUE INDEX pod_resources_by_path ON pod_resources (pod, parent, name);
CREATE INDEX pod_acls ON pod_resources (pod) WHERE rules IS NOT NULL;
