-- How far the activity log has been copied to each back end.
CREATE TABLE event_copies (
    url TEXT PRIMARY KEY,
    seq INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The events that a tenant has sent, so that a repeat is dropped, and the runs that it started.
CREATE TABLE tenant_items (
    tenant TEXT NOT NULL,
    slot TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (tenant, slot, id)
) STRICT, WITHOUT ROWID;
