"""Reading and writing in a tree that others have had to themselves. No link is followed."""

import os
from pathlib import Path


def is_direct(path: Path) -> bool:
    """Whether no link leads there. The tree's own path must be a resolved one."""
    return os.path.realpath(path) == str(path)


def read(path: Path, limit: int) -> bytes | None:
    """`None` unless it is a plain file of at most `limit` bytes."""
    try:
        fits = is_direct(path) and path.is_file() and path.stat().st_size <= limit
        return path.read_bytes() if fits else None
    except (OSError, ValueError):
        return None


def make_folder(path: Path) -> Path:
    """A link or a file that has its name gives way. Its parent must be a real folder."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir(0o700)
    return path


def write(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Its parent must be a real folder."""
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    path.chmod(mode)


def link(path: Path, target: Path) -> None:
    """Unless the name is taken. Its parent must be a real folder."""
    if not os.path.lexists(path):
        path.symlink_to(target)
