-- agentbox/triggers/store.py explains the record. The other columns repeat parts of it.
CREATE TABLE triggers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL,
    party TEXT NOT NULL,
    by_agent INTEGER NOT NULL,
    planned_at REAL,
    operators_zone TEXT,
    webhook TEXT UNIQUE,  -- The SHA-256 of the secret in its URL.
    pod_path TEXT,
    record BLOB NOT NULL
) STRICT;
CREATE INDEX triggers_by_agent ON triggers (agent, party, by_agent);
CREATE INDEX triggers_by_plan ON triggers (planned_at) WHERE planned_at IS NOT NULL;
CREATE INDEX triggers_by_zone ON triggers (operators_zone) WHERE operators_zone IS NOT NULL;
CREATE INDEX triggers_by_path ON triggers (pod_path) WHERE pod_path IS NOT NULL;

-- What a run is given: a webhook's call, or a change in the pod.
CREATE TABLE trigger_inputs (
    id INTEGER PRIMARY KEY,
    trigger INTEGER NOT NULL REFERENCES triggers (id) ON DELETE CASCADE,
    key TEXT,  -- The call's delivery id, or the path that changed.
    state TEXT NOT NULL,  -- waiting, running, failed, or done and kept for its key.
    at INTEGER NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (trigger, key)
) STRICT;
CREATE INDEX trigger_inputs_by_state ON trigger_inputs (trigger, state, at);
