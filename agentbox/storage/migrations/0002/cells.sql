-- What a trace leaves out, for the operator alone. agentbox/harness/kernels/cells.py explains it.
CREATE TABLE cells (
    trace INTEGER PRIMARY KEY REFERENCES traces (id),
    code TEXT NOT NULL,  -- Its start.
    result TEXT NOT NULL,  -- Its start.
    pictures INTEGER NOT NULL,
    is_cut INTEGER NOT NULL,
    message TEXT,  -- The IRI of the message whose turn ran it.
    whole TEXT,  -- The blob that holds the rest, while that is kept.
    bytes_so_far INTEGER  -- Of that blob, and of all those before it.
) STRICT;
CREATE INDEX cells_kept_whole ON cells (bytes_so_far) WHERE whole IS NOT NULL;
CREATE INDEX cells_by_message ON cells (message) WHERE message IS NOT NULL;
