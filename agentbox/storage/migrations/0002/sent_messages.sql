-- The ids that senders chose for their messages, so that one which is sent again is not taken twice.
CREATE TABLE sent_messages (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
