-- Format 1 polled its pending payments and open deposits. Each now has a job that looks it up.
-- A payment to an older seller has neither a wallet nor a sales URL, so there is nobody to ask.
INSERT INTO jobs (kind, subject, lane, created_at, payload)
SELECT 'look-up-payment', seq, 'look-up-payment ' || seq, unixepoch(),
       CAST(json_object('seq', seq) AS BLOB)
FROM payments
WHERE outcome = 'pending'
  AND coalesce(CAST(record AS TEXT) ->> 'wallet', CAST(record AS TEXT) ->> 'sales_url') IS NOT NULL;

INSERT INTO jobs (kind, subject, lane, created_at, payload)
SELECT 'look-up-deposit', payment_hash, 'look-up-deposit ' || payment_hash, unixepoch(),
       CAST(json_object('payment_hash', payment_hash) AS BLOB)
FROM deposits WHERE state = 'open';
