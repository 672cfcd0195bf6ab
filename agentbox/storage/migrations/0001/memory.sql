CREATE TABLE memory_namespaces (
    id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    writes INTEGER NOT NULL DEFAULT 0,  -- Numbers the entries, so that no id is used twice.
    entries INTEGER NOT NULL DEFAULT 0,
    words INTEGER NOT NULL DEFAULT 0,
    UNIQUE (owner, name)
) STRICT;

-- An entry is never updated: a new value is a new row.
CREATE TABLE memory_entries (
    id INTEGER PRIMARY KEY,  -- namespace << 36 | write, so a namespace is one range of any index.
    namespace INTEGER NOT NULL,
    key TEXT NOT NULL,
    stored_at TEXT NOT NULL,
    words INTEGER NOT NULL,
    terms TEXT NOT NULL,  -- The stems of key and value, each between two spaces of its own.
    value BLOB NOT NULL,  -- JSON.
    UNIQUE (namespace, key)
) STRICT;

CREATE VIRTUAL TABLE memory_index USING fts5 (
    terms, content = memory_entries, content_rowid = id,
    tokenize = ascii, detail = none, columnsize = 0
);

CREATE TRIGGER memory_stored AFTER INSERT ON memory_entries BEGIN
    INSERT INTO memory_index (rowid, terms) VALUES (new.id, new.terms);
    UPDATE memory_namespaces SET entries = entries + 1, words = words + new.words
    WHERE id = new.namespace;
END;

CREATE TRIGGER memory_deleted AFTER DELETE ON memory_entries BEGIN
    INSERT INTO memory_index (memory_index, rowid, terms) VALUES ('delete', old.id, old.terms);
    UPDATE memory_namespaces SET entries = entries - 1, words = words - old.words
    WHERE id = old.namespace;
END;

-- Derived data, made again when the model changes.
CREATE TABLE memory_vectors (
    id INTEGER PRIMARY KEY REFERENCES memory_entries ON DELETE CASCADE,
    model TEXT NOT NULL,
    signs BLOB NOT NULL,  -- One bit for each dimension, padded to 64.
    vector BLOB NOT NULL  -- Little-endian float16, of length 1.
) STRICT;
