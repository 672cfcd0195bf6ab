"""Giving memory back to the system after work that needed much of it for a moment."""

import ctypes


def return_freed_memory() -> None:
    """glibc would keep it."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # macOS and musl have none.
        libc.malloc_trim(0)
