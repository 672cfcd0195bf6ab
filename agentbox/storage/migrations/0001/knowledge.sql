-- Each concept whose elevation the operator was asked about, with the latest request.
CREATE TABLE proposals (
    seq INTEGER PRIMARY KEY,
    urn TEXT NOT NULL UNIQUE,
    request TEXT NOT NULL UNIQUE,  -- The id of the kind 31402.
    requester TEXT NOT NULL,
    state TEXT NOT NULL,
    record BLOB NOT NULL  -- The case, as JSON.
) STRICT;
CREATE INDEX proposals_by_requester ON proposals (requester, state);
