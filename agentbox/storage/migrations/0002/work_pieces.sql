-- An artifact that is kept in pieces has no blob of its own. It holds its list's, and each piece's.
CREATE TABLE work_piece_lists (
    artifact TEXT PRIMARY KEY,
    list TEXT NOT NULL  -- A blob: the pieces' digests in order, 32 bytes each.
) STRICT, WITHOUT ROWID;

-- The pieces whose bytes a key of this box, or a peer, has handed over. Each row holds its blob.
CREATE TABLE work_pieces (
    source TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (source, sha256)
) STRICT, WITHOUT ROWID;

-- The message that last carried the record.
ALTER TABLE work_deliveries ADD COLUMN mail TEXT;
