-- Mail for the box's own keys. A row outlives its body, so that a repeat is known for one.
CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY,
    recipient TEXT NOT NULL,
    id TEXT NOT NULL,  -- The inner message's id; every new wrap of it has another.
    arrived_at INTEGER NOT NULL,
    acted INTEGER NOT NULL DEFAULT 0,  -- Whether handling began to have effects that cannot be undone.
    mail BLOB,  -- As JSON, until it is handled.
    UNIQUE (recipient, id)
) STRICT;
CREATE INDEX inbox_unhandled ON inbox (seq) WHERE mail IS NOT NULL;

-- What the box owes others, in order for each destination.
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    courier TEXT NOT NULL,
    destination TEXT NOT NULL,
    id TEXT NOT NULL,
    expires_at INTEGER,
    payload BLOB NOT NULL
) STRICT;
CREATE INDEX outbox_by_destination ON outbox (courier, destination, seq);

-- The pairings whose device has been told that they end soon.
CREATE TABLE pairing_warnings (
    device TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE peers (
    alias TEXT PRIMARY KEY,
    operator TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,  -- Of the card that last changed the record.
    record BLOB NOT NULL
) STRICT;
