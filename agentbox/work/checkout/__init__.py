"""A task's files: unpacking a snapshot, applying a patch, and finding what changed."""
