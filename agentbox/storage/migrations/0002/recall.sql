-- The index behind recall. It is derived from the pod and the memory slot. Its texts and terms are
-- entries of memory_entries, in namespaces whose owner is 'recall'.

-- A document of the operator's pod, or a memory.
CREATE TABLE recall_sources (
    id INTEGER PRIMARY KEY,
    shelf INTEGER NOT NULL,  -- Its id in memory_namespaces.
    namespace TEXT NOT NULL,  -- Empty for a document.
    name TEXT NOT NULL,  -- A path, or a memory's key.
    version TEXT NOT NULL,  -- Of what was read.
    listed TEXT NOT NULL,  -- What the last listing said of it.
    UNIQUE (shelf, namespace, name)
) STRICT;

CREATE TABLE recall_passages (
    id INTEGER PRIMARY KEY REFERENCES memory_entries ON DELETE CASCADE,
    source INTEGER NOT NULL,
    kind TEXT NOT NULL,
    speaker TEXT NOT NULL,
    message TEXT NOT NULL,  -- Names a message within its page.
    piece INTEGER NOT NULL  -- Counts the passages of a long text, from 0.
) STRICT;
CREATE INDEX recall_passages_by_source ON recall_passages (source);
CREATE INDEX recall_passages_by_kind ON recall_passages (kind) WHERE piece = 0;

-- For whom the cell ran, if not for the operator.
ALTER TABLE traces ADD COLUMN guest TEXT NOT NULL DEFAULT '';
