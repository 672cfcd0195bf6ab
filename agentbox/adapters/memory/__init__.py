"""The memory slot: on this box, on another box, or in PostgreSQL."""
