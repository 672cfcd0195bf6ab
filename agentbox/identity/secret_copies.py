"""The files in which Codex saves its API key, unless it is started with settings against that."""

import os
from contextlib import suppress
from pathlib import Path, PurePath

from agentbox.home import Home

_COPIES = (".codex/auth.json", ".codex/shell_snapshots/*")
_READ_BYTES = 16 << 20


def remove_copies_everywhere(home: Home, secret: str) -> None:
    for workspace in home.workspaces.glob("*"):
        remove_copies(workspace, secret)


def remove_copies(workspace: Path, holding: str) -> None:
    """Delete those that hold this text. The agent controls the names, so no link is followed."""
    root = workspace.resolve()
    with suppress(FileNotFoundError, NotADirectoryError):
        for folder, subfolders, names, descriptor in os.fwalk(root / ".codex"):
            inside = PurePath(folder).relative_to(root)
            subfolders[:] = [name for name in subfolders if name == "shell_snapshots"]
            for name in names:
                is_copy = any((inside / name).match(pattern) for pattern in _COPIES)
                if is_copy and holding.encode() in _read(name, descriptor):
                    os.unlink(name, dir_fd=descriptor)


def _read(name: str, folder: int) -> bytes:
    """Nothing for a link or a pipe."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(name, flags, dir_fd=folder), "rb") as file:
        return file.read(_READ_BYTES) or b""
    return b""
