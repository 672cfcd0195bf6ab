-- The URLs that an agent has met and did not compose.
CREATE TABLE known_urls (
    seq INTEGER PRIMARY KEY,
    agent TEXT NOT NULL,
    guest TEXT NOT NULL,  -- Whom it worked for. Empty for the operator.
    written INTEGER NOT NULL,  -- By the operator, or else found in a page or a search.
    digest BLOB NOT NULL,  -- A URL may hold a secret, so it is not kept.
    sources TEXT NOT NULL,  -- The terms of the grants with which it ends, with spaces between.
    UNIQUE (agent, guest, digest, written)
) STRICT;

CREATE INDEX known_urls_by_age ON known_urls (agent, guest, written, seq);
