"""Records, and what follows from them. No I/O."""
