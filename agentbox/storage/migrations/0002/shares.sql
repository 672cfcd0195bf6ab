-- The bytes of each notification, which count against its sender's share.
ALTER TABLE mesh_received ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
