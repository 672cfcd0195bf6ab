"""Memory that comes back: one search over memories, notes and past exchanges, for each turn."""
