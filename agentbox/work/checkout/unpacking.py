"""Writing a snapshot's files into a folder."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agentbox.work.checkout.archive import LINK, Entry
from agentbox.work.checkout.paths import Refused, folders_of, shown

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def unpack(entries: Iterable[Entry], into: Path) -> None:
    """It makes each folder and file anew, so nothing is written through a link."""
    made = {""}
    for entry in entries:
        try:
            if entry.name.rpartition("/")[0] not in made:
                for folder in (lead for lead in folders_of(entry.name) if lead not in made):
                    (into / folder).mkdir()
                    made.add(folder)
            _replace(entry, f"{into}/{entry.name}")
        except (FileExistsError, IsADirectoryError):
            raise Refused(
                f"{shown(entry.name)!r:.200} is behind a link or a file, or is also a folder"
            ) from None


def _replace(entry: Entry, path: str) -> None:
    """Of two entries with one name the last holds, as in tar."""
    if entry.mode == LINK:
        with suppress(FileNotFoundError):
            Path(path).unlink()
        os.symlink(b"".join(entry.content), path)  # noqa: PTH211
        return
    try:
        descriptor = os.open(path, _NEW_FILE, entry.mode & 0o777)
    except FileExistsError:
        Path(path).unlink()
        descriptor = os.open(path, _NEW_FILE, entry.mode & 0o777)
    try:
        for block in entry.content:
            while block:
                block = block[os.write(descriptor, block) :]
    finally:
        os.close(descriptor)
