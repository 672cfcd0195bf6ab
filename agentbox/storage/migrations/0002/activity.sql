-- The last entry of the activity log that each server which gets a copy of it has had.
CREATE TABLE activity_cursors (
    follower TEXT NOT NULL,  -- 'host' for the host link, 'events' for the external events slot.
    url TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (follower, url)
) STRICT, WITHOUT ROWID;

INSERT INTO activity_cursors (follower, url, seq) SELECT 'host', url, seq FROM host_cursors;
INSERT INTO activity_cursors (follower, url, seq) SELECT 'events', url, seq FROM event_copies;
DROP TABLE host_cursors;
DROP TABLE event_copies;
