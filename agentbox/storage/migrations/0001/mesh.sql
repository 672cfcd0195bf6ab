-- Mail for the box's own keys. A row outlives its body, so that a repeat is known for one.
CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY,
    recipient TEXT NOT NULL,
    id TEXT NOT NULL,  -- The inner message's id; every new wrap of it has another.
    arrived_at INTEGER NOT NULL,
    acted INTEGER NOT NULL DEFAULT 0,  -- Whether handling began to have effects that cannot be undone.
    mail BLOB,  -- As JSON, until it is handled.
    refusal TEXT,  -- Why a peer's numbered mail was refused, so that a repeat is told the same.
    UNIQUE (recipient, id)
) STRICT;
CREATE INDEX inbox_unhandled ON inbox (seq) WHERE mail IS NOT NULL;

CREATE TABLE inbox_state (restored_at INTEGER NOT NULL) STRICT;
INSERT INTO inbox_state VALUES (0);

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

-- Numbered mail to peers and to the box's own keys. docs/adr/mesh-delivery.md explains it.
CREATE TABLE mesh_sent (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    peer TEXT NOT NULL,  -- The operator of the recipient's box.
    stream TEXT NOT NULL,
    number INTEGER NOT NULL,
    sent_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    rumor BLOB  -- Until it is admitted, refused or expired.
) STRICT;
CREATE INDEX mesh_sent_open ON mesh_sent (peer, state, seq) WHERE rumor IS NOT NULL;
CREATE INDEX mesh_sent_by_expiry ON mesh_sent (expires_at) WHERE rumor IS NOT NULL;
CREATE INDEX mesh_sent_by_sender ON mesh_sent (sender, seq);

CREATE TABLE mesh_streams_out (
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    stream TEXT NOT NULL,  -- Random, so that a box that starts over is not taken for a repeat.
    last INTEGER NOT NULL,
    PRIMARY KEY (sender, recipient)
) STRICT, WITHOUT ROWID;

CREATE TABLE mesh_streams_in (
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    stream TEXT NOT NULL,
    next INTEGER NOT NULL,
    PRIMARY KEY (sender, recipient, stream)
) STRICT, WITHOUT ROWID;

-- Mail that came before its turn.
CREATE TABLE mesh_held (
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    stream TEXT NOT NULL,
    number INTEGER NOT NULL,
    rumor BLOB NOT NULL,
    wrap BLOB NOT NULL,
    UNIQUE (sender, recipient, stream, number)
) STRICT;

-- Where admitted mail is filed. What it says is only in the pod.
CREATE TABLE mesh_received (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    arrived_at INTEGER NOT NULL,
    thread TEXT,
    name TEXT NOT NULL,  -- Of the notification.
    continued INTEGER NOT NULL,  -- Whether another part of the same text follows.
    parcel INTEGER NOT NULL  -- The outbox's seq, where the notification waits for the pod.
) STRICT;
CREATE INDEX mesh_received_by_recipient ON mesh_received (recipient, seq);
CREATE INDEX mesh_received_by_thread ON mesh_received (thread) WHERE thread IS NOT NULL;

-- Files in a pod's outbox that have been sent, and not yet renamed.
CREATE TABLE mesh_posted (
    etag TEXT PRIMARY KEY,
    outcome BLOB NOT NULL
) STRICT;

-- How far each link has come: a time for what it fetches, and a relay seq for what it uploads.
CREATE TABLE mesh_checkpoints (
    url TEXT NOT NULL,
    name TEXT NOT NULL,
    value INTEGER NOT NULL,
    PRIMARY KEY (url, name)
) STRICT, WITHOUT ROWID;

-- The kinds replicated with each of federation.relays. A peer's are in its grants.
CREATE TABLE mesh_replicated (
    url TEXT PRIMARY KEY,
    kinds BLOB NOT NULL
) STRICT, WITHOUT ROWID;
