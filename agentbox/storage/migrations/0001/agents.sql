-- The conversations that have not ended. What was said is in the operator's pod, and only there.
CREATE TABLE conversations (
    agent TEXT NOT NULL,
    party TEXT NOT NULL,  -- The other key, or the name of a conversation apart.
    sender TEXT NOT NULL,
    id TEXT NOT NULL,
    page INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    PRIMARY KEY (agent, party)
) STRICT, WITHOUT ROWID;

-- Each turn that a runtime took, under the id of the message that began it.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    record BLOB NOT NULL  -- Its state, as JSON.
) STRICT;
