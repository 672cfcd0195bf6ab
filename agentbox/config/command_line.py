"""A program's command line, as people type it."""

import os
import shlex
from pathlib import Path

from agentbox.errors import Invalid


def split(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\\n", " "))
    except ValueError as error:
        raise Invalid(f"That command line cannot be read: {error}.") from None


def program_words(line: str, here: Path | None) -> tuple[str, ...]:
    """Files get their full paths, since a program runs in a folder of its own.

    `here` is the folder in which the line was typed. A browser has none.
    """
    if not (words := split(line)):
        raise Invalid("That command line is empty.")
    return tuple(_full_path(word, here) if {"/", "."} & set(word) else word for word in words)


def _full_path(word: str, here: Path | None) -> str:
    path = Path(here or "", os.path.expanduser(word))  # noqa: PTH111 (pathlib raises on some words)
    return str(path) if path.is_absolute() and os.path.isfile(path) else word  # noqa: PTH113
