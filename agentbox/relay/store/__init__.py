"""The relay's events in the database."""
