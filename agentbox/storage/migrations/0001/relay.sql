-- The relay's events. docs/adr/relay-storage.md explains places, terms and watermarks.

CREATE TABLE relay_state (
    salt BLOB NOT NULL,        -- keys the hash that makes terms
    indexed INTEGER NOT NULL,  -- events up to this seq are in relay_terms
    searched INTEGER NOT NULL  -- events up to this seq are in relay_search
) STRICT;
INSERT INTO relay_state VALUES (randomblob(16), 0, 0);

CREATE TABLE relay_events (
    seq INTEGER PRIMARY KEY,   -- arrival order; never reused
    id BLOB NOT NULL,
    place INTEGER NOT NULL,    -- created_at, then the start of the id; higher is served first
    kind INTEGER NOT NULL,
    author INTEGER NOT NULL,   -- the author's term
    audience INTEGER NOT NULL, -- 0 every reader, 1 its parties, 2 its recipients
    expires_at INTEGER,
    address INTEGER,           -- hash of kind:pubkey:d, for events that replace one another
    arrived_at INTEGER NOT NULL,
    delivered_at INTEGER,      -- when a gift wrap first went to its recipient
    terms TEXT NOT NULL,       -- JSON array
    body BLOB NOT NULL         -- the JSON that is sent
) STRICT;
-- The end of the id, because proof of work zeroes the start. Every look-up also compares it whole.
CREATE INDEX relay_events_by_id ON relay_events (substr(id, 27));
CREATE UNIQUE INDEX relay_events_by_address ON relay_events (address) WHERE address IS NOT NULL;
CREATE INDEX relay_events_by_expiry ON relay_events (expires_at) WHERE expires_at IS NOT NULL;

-- The one index behind every filter. It repeats what is checked most, so a query reads no event.
CREATE TABLE relay_terms (
    term INTEGER NOT NULL,
    place INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    author INTEGER NOT NULL,
    audience INTEGER NOT NULL,
    expires_at INTEGER,
    PRIMARY KEY (term, place, seq)
) STRICT, WITHOUT ROWID;

-- Words arrive already split and folded, so the tokenizer only has to cut at spaces.
CREATE VIRTUAL TABLE relay_search USING fts5 (
    words, content = '', contentless_delete = 1, tokenize = 'ascii'
);

CREATE TRIGGER relay_unindex AFTER DELETE ON relay_events BEGIN
    DELETE FROM relay_terms
    WHERE term IN (SELECT value FROM json_each(old.terms)) AND place = old.place AND seq = old.seq;
END;

CREATE TRIGGER relay_unsearch AFTER DELETE ON relay_events
WHEN old.seq <= (SELECT searched FROM relay_state) BEGIN
    DELETE FROM relay_search WHERE rowid = old.seq;
END;

-- What may not come back: an id, an address up to a time, or an author's term up to a time.
CREATE TABLE relay_tombstones (
    target ANY NOT NULL,
    requester INTEGER NOT NULL,  -- the author term of the key that asked
    last_place INTEGER NOT NULL,
    PRIMARY KEY (target, requester)
) STRICT, WITHOUT ROWID;

-- The operator's NIP-86 choices: banned event ids, refused kinds, and the relay's own description.
CREATE TABLE relay_moderation (
    topic TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (topic, name)
) STRICT, WITHOUT ROWID;
