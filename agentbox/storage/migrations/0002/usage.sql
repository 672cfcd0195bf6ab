-- What each turn used of each model.
CREATE TABLE usage (
    day TEXT NOT NULL,  -- In UTC.
    agent TEXT NOT NULL,  -- Its name, which outlives its grant.
    turn TEXT NOT NULL,  -- Empty for what a program asked between turns.
    model TEXT NOT NULL,
    attended INTEGER NOT NULL,  -- Whether a person started the turn.
    input_tokens INTEGER NOT NULL,  -- With those read from a cache.
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost_usd REAL,  -- NULL where no price is known.
    counted_usd REAL NOT NULL,  -- What the budgets count.
    UNIQUE (day, agent, turn, model, attended)
) STRICT;

-- The last spent budget that the operator was told of.
CREATE TABLE budget_notices (
    agent TEXT NOT NULL,
    setting TEXT NOT NULL,
    day TEXT NOT NULL,
    budget_usd REAL NOT NULL,
    PRIMARY KEY (agent, setting)
) STRICT, WITHOUT ROWID;
