"""What a backup can hold, and how it tells what it does not."""

import os
from collections.abc import Callable

from msgspec import Struct

MAX_DEPTH = 256
MAX_PATH_BYTES = 3072
"""Leaves 1,024 of the system's 4,096 for the path of the home that it is restored into."""
FAULTS = "faults.json"
"""The entry that lists the damage that the home had, if it had any."""
RAW_DATABASE = "damaged-database"
"""The folder for the files of a database from which no sound one could be made."""

Progress = Callable[[int], object]
"""Hears how many bytes are done."""


class Gaps(Struct):
    left_out: list[str] = []
    """What an agent made in its workspace that cannot be saved, each with the reason."""
    damaged: list[str] = []
    """What is wrong with the box's own data, each with its cure."""


def shown(path: str) -> str:
    text = os.fsencode(path).decode(errors="replace")
    return text if len(text) <= 200 else f"{text[:140]}…{text[-59:]}"
