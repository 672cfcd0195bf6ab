"""The work log, and the tables and pod copies that are derived from it."""
