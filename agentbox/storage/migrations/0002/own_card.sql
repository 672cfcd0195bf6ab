-- The revision of this box's own peer card. It rises when the card changes, whatever the clock does.
CREATE TABLE own_card (
    revision INTEGER NOT NULL,
    digest TEXT NOT NULL  -- Of what that revision says.
) STRICT;
INSERT INTO own_card (revision, digest) VALUES (0, '');
