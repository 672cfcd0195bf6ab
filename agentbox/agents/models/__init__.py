"""Asking a model. Most of this is slow to import, so `runtimes/pool.py` does that on a thread."""
