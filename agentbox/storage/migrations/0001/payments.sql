-- Each attempt by this box to pay.
CREATE TABLE payments (
    seq INTEGER PRIMARY KEY,
    payer TEXT NOT NULL,
    key TEXT NOT NULL,
    outcome TEXT NOT NULL,
    address TEXT NOT NULL,  -- The end of the receipt's URN.
    payment_hash TEXT,  -- Of an invoice that is paid, or may be.
    credential_for TEXT,  -- The URL that a paid L402 credential opens.
    record BLOB NOT NULL  -- The payment, as JSON.
) STRICT;
CREATE INDEX payments_by_key ON payments (key, payer);
CREATE INDEX payments_by_payer ON payments (payer);
CREATE INDEX payments_by_address ON payments (address);
CREATE INDEX payments_open ON payments (outcome) WHERE outcome IN ('pending', 'pending-approval');
CREATE UNIQUE INDEX payments_by_invoice ON payments (payment_hash) WHERE payment_hash IS NOT NULL;
CREATE INDEX payments_by_credential ON payments (credential_for, payer)
    WHERE credential_for IS NOT NULL;

-- What counts against the budgets: all that is paid or pending, by UTC day since the epoch.
CREATE TABLE spending (
    day INTEGER NOT NULL,
    payer TEXT NOT NULL,
    origin TEXT NOT NULL,
    sats INTEGER NOT NULL,
    PRIMARY KEY (day, payer, origin)
) STRICT, WITHOUT ROWID;

-- An account is a hex key, or the name of one of the box's own. The balances add up to zero.
CREATE TABLE ledger_accounts (
    account TEXT PRIMARY KEY,
    balance INTEGER NOT NULL DEFAULT 0,
    credit_limit INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE ledger_entries (
    seq INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    sats INTEGER NOT NULL CHECK (sats > 0),
    memo TEXT NOT NULL,
    reference TEXT  -- Keeps an operator's credit from being made twice.
) STRICT;
CREATE UNIQUE INDEX ledger_by_reference ON ledger_entries (reference) WHERE reference IS NOT NULL;
CREATE INDEX ledger_by_source ON ledger_entries (source);
CREATE INDEX ledger_by_target ON ledger_entries (target);

-- What became of each key that a buyer has used here.
CREATE TABLE sales (
    buyer TEXT NOT NULL,
    key TEXT NOT NULL,
    outcome TEXT NOT NULL,  -- pending, paid, refunded or void.
    at INTEGER NOT NULL,
    request TEXT NOT NULL,  -- A digest of its method, URL and body.
    account TEXT NOT NULL,
    sats INTEGER NOT NULL,
    delivery INTEGER,  -- Its position in deliveries, which may be gone.
    PRIMARY KEY (buyer, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX sales_open ON sales (outcome, at) WHERE outcome IN ('pending', 'void');

-- Recent paid answers, for a buyer who lost one.
CREATE TABLE deliveries (
    position INTEGER PRIMARY KEY AUTOINCREMENT,  -- The bytes ever kept, up to this one's end.
    at INTEGER NOT NULL,
    record BLOB NOT NULL  -- The answer, as MessagePack.
) STRICT;

-- Lightning invoices whose settlement credits an account.
CREATE TABLE deposits (
    payment_hash TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    key TEXT,  -- The depositor's idempotency key.
    wallet TEXT NOT NULL,
    invoice TEXT NOT NULL,
    sats INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    state TEXT NOT NULL  -- open, credited or expired.
) STRICT, WITHOUT ROWID;
CREATE INDEX deposits_open ON deposits (account) WHERE state = 'open';
