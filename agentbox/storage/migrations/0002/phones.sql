-- The files that the box serves by Blossom: members' uploads, and what agents sent in a chat.
CREATE TABLE shared_files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    holder TEXT NOT NULL,  -- The key that uploaded it, or that it was sent to.
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    media_type TEXT NOT NULL,
    answers TEXT NOT NULL,  -- The message with whose answer the box sent it. Empty for an upload.
    secret TEXT NOT NULL UNIQUE,  -- The part of its link that opens it.
    sources TEXT NOT NULL,  -- The grants with which the link ends, with spaces between them.
    stored_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    UNIQUE (holder, sha256)
) STRICT;
CREATE INDEX shared_files_by_expiry ON shared_files (expires_at);

-- What an app and an agent said to each other, by the ids that replies, reactions and deletions name.
CREATE TABLE chat_messages (
    id TEXT NOT NULL,
    party TEXT NOT NULL,  -- The app's key.
    agent TEXT NOT NULL,
    by_agent INTEGER NOT NULL,
    about TEXT,  -- The message that it answers or reacts to.
    is_reaction INTEGER NOT NULL,
    excerpt TEXT,  -- Until it is too old to be quoted.
    page TEXT,  -- The path in the operator's pod of the transcript that has it.
    said_at INTEGER NOT NULL,
    PRIMARY KEY (id, party, agent)
) STRICT;
CREATE INDEX chat_messages_quotable ON chat_messages (said_at) WHERE excerpt IS NOT NULL;
CREATE INDEX chat_messages_by_subject ON chat_messages (about) WHERE about IS NOT NULL;
CREATE INDEX chat_reactions ON chat_messages (party, agent) WHERE is_reaction;
