-- The work log: signed records, never changed or removed.
CREATE TABLE work_records (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind INTEGER NOT NULL,
    task TEXT,
    about TEXT,  -- The key, space or record under which it is looked up.
    via TEXT,  -- The operator of the peer that sent it.
    arrived_at INTEGER NOT NULL,
    event BLOB NOT NULL
) STRICT;
CREATE INDEX work_records_by_task ON work_records (task) WHERE task IS NOT NULL;
CREATE INDEX work_records_by_subject ON work_records (about, kind) WHERE about IS NOT NULL;
CREATE INDEX work_records_by_peer ON work_records (via, arrived_at)
    WHERE via IS NOT NULL AND task IS NULL;

CREATE TABLE work_artifacts (
    sha256 TEXT PRIMARY KEY,
    size INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The next five tables are folds over the log, and can be rebuilt from it.

-- The latest version of each participant, space and reference.
CREATE TABLE work_heads (
    kind INTEGER NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE work_tasks (
    seq INTEGER PRIMARY KEY,  -- That of its record.
    id TEXT NOT NULL UNIQUE,
    space TEXT NOT NULL,
    status TEXT NOT NULL,
    ready INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    parent TEXT,
    worker TEXT,
    summary BLOB NOT NULL
) STRICT;
CREATE INDEX work_tasks_by_space ON work_tasks (space);
CREATE INDEX work_tasks_by_status ON work_tasks (status);
CREATE INDEX work_tasks_by_space_and_status ON work_tasks (space, status);
CREATE INDEX work_tasks_ready ON work_tasks (priority) WHERE ready;
CREATE INDEX work_tasks_ready_by_space ON work_tasks (space, priority) WHERE ready;
CREATE INDEX work_tasks_ready_by_parent ON work_tasks (parent, priority)
    WHERE ready AND parent IS NOT NULL;
CREATE INDEX work_tasks_held ON work_tasks (worker) WHERE status = 'assigned';

CREATE TABLE work_links (
    task TEXT NOT NULL,
    relation TEXT NOT NULL,
    other TEXT NOT NULL,
    PRIMARY KEY (task, relation, other)
) STRICT, WITHOUT ROWID;
CREATE INDEX work_links_back ON work_links (other, relation);

-- Each task that a worker was ever assigned.
CREATE TABLE work_history (
    worker TEXT NOT NULL,
    task INTEGER NOT NULL,
    PRIMARY KEY (worker, task)
) STRICT, WITHOUT ROWID;

-- The stamps that rest on evidence.
CREATE TABLE work_stamps (
    task TEXT NOT NULL,
    attestor TEXT NOT NULL,
    subject TEXT NOT NULL,
    domain TEXT NOT NULL,
    at INTEGER NOT NULL,
    verified INTEGER NOT NULL,
    seconds INTEGER,
    record TEXT NOT NULL,
    PRIMARY KEY (task, attestor, subject)
) STRICT, WITHOUT ROWID;
CREATE INDEX work_stamps_by_subject ON work_stamps (subject, domain, attestor, at);

-- Whose move it is. A row goes when the records show that the move was made or has lapsed.
CREATE TABLE work_handlings (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    task TEXT NOT NULL,
    participant TEXT NOT NULL,  -- Empty for what the box does on a requester's behalf.
    move TEXT NOT NULL,
    cue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    fence INTEGER NOT NULL DEFAULT 0,
    leased_until INTEGER NOT NULL DEFAULT 0,
    wakes INTEGER NOT NULL DEFAULT 0,
    set_aside TEXT,  -- Why the box has stopped trying.
    UNIQUE (task, participant, move, cue)
) STRICT;
CREATE INDEX work_handlings_next ON work_handlings (participant, priority, fence)
    WHERE set_aside IS NULL;

-- The Views that are not yet spent.
CREATE TABLE work_views (
    seq INTEGER PRIMARY KEY,
    participant TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    terms BLOB NOT NULL
) STRICT;
CREATE INDEX work_views_by_participant ON work_views (participant);

CREATE TABLE work_receipts (
    participant TEXT NOT NULL,
    key TEXT NOT NULL,
    receipt BLOB NOT NULL,
    UNIQUE (participant, key)
) STRICT;

-- Which peer has which record.
CREATE TABLE work_deliveries (
    seq INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    peer TEXT NOT NULL,  -- Its operator.
    receipt BLOB,  -- The peer's signed answer, once it has come.
    refusal TEXT,
    UNIQUE (record, peer)
) STRICT;
CREATE INDEX work_deliveries_refused ON work_deliveries (peer) WHERE refusal IS NOT NULL;

-- Records from peers that wait for their artifacts, and the pieces that have come by mail.
CREATE TABLE work_candidates (
    peer TEXT NOT NULL,
    record TEXT NOT NULL,
    task TEXT NOT NULL,
    event BLOB NOT NULL,
    UNIQUE (peer, record)
) STRICT;
CREATE INDEX work_candidates_by_task ON work_candidates (peer, task);
CREATE TABLE work_chunks (
    peer TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    position INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (peer, sha256, position)
) STRICT;
