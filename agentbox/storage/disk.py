"""A full disk, under one name wherever it is met."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentbox.errors import StorageFull

FULL = "The box's disk is full. Free some space."
LEAST_ROOM_BYTES = 8 * 1024 * 1024


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageFull(FULL) from None
        raise


def has_room(folder: Path) -> bool:
    """Whether a program can start there. Without room it fails in words of its own."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:  # Only this shows a quota.
            trial.write(b".")
    except OSError:
        return False
    disk = os.statvfs(folder)
    blocks = disk.f_bavail if os.geteuid() else disk.f_bfree  # Some are kept back for root.
    return blocks * disk.f_frsize >= LEAST_ROOM_BYTES or not disk.f_blocks  # It has no set size.
