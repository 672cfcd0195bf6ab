CREATE TABLE notices (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    agent TEXT NOT NULL,  -- Its name.
    reason TEXT NOT NULL,
    text TEXT NOT NULL,
    sent INTEGER NOT NULL
) STRICT;
CREATE INDEX notices_waiting ON notices (agent, reason) WHERE NOT sent;
