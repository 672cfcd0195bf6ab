"""Putting a file in a workspace, and taking one out, from outside the sandbox.

The agent can swap any name there for a link at any moment. So each folder is opened from the one
above it, and no link is followed. All of this blocks, and belongs on a thread.
"""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from agentbox.api.files import File
from agentbox.errors import Forbidden, Invalid, NotFound

FOLDER = "chat-files"
_DRAFT = ".arriving"
_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def path_of(file: File) -> str:
    """Where a file of a conversation is placed, from the workspace's root."""
    return f"{FOLDER}/{file.id.rpartition('.')[2]}/{file.name}"


def place(root: Path, file: File, content: BufferedIOBase) -> None:
    """A file that is there already stays, since the agent may have edited it."""
    *folders, name = path_of(file).split("/")
    with _opened(root, folders, make=True) as folder:
        with suppress(FileNotFoundError):
            if stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
                return
            _move_aside(name, folder)
        draft = f"{_DRAFT}-{secrets.token_hex(4)}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with os.fdopen(os.open(draft, flags, 0o644, dir_fd=folder), "wb") as copy:
                shutil.copyfileobj(content, copy, 256 * 1024)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def remove(root: Path, file: File) -> None:
    top, own, name = path_of(file).split("/")
    with suppress(OSError), _opened(root, [top, own]) as folder:
        os.unlink(name, dir_fd=folder)
    with suppress(OSError), _opened(root, [top]) as folder:
        os.rmdir(own, dir_fd=folder)


def open_file(root: Path, home: Path, name: str) -> BufferedIOBase:
    """A plain file that the agent names. A link counts only if it stays inside the workspace."""
    try:
        path = Path(os.path.realpath(root / name))
        is_in_home = home.is_relative_to(root) and path.is_relative_to(home)
        if is_in_home or not path.parent.is_relative_to(root):
            raise Forbidden("That is no file in your workspace. Copy it there, and name the copy.")
        with _opened(root, path.parent.relative_to(root).parts) as folder:
            found = os.open(path.name, _NO_LINK, dir_fd=folder)
    except FileNotFoundError:
        raise NotFound(f"Your workspace has no file {name!r:.200}.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise Invalid(f"Cannot read {name!r:.200}: {cause}.") from None
    if not stat.S_ISREG(os.fstat(found).st_mode):
        os.close(found)
        raise Invalid("That is not a plain file. To send a folder, make a zip file of it.")
    return os.fdopen(found, "rb")


@contextmanager
def _opened(root: Path, names: Sequence[str], *, make: bool = False) -> Iterator[int]:
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            if make:
                _make_folder(name, folder)
            above, folder = folder, os.open(name, _NO_LINK | os.O_DIRECTORY, dir_fd=folder)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def _make_folder(name: str, above: int) -> None:
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(name, dir_fd=above).st_mode):
            _move_aside(name, above)
    with suppress(FileExistsError):
        os.mkdir(name, 0o755, dir_fd=above)


def _move_aside(name: str, folder: int) -> None:
    os.rename(name, f"{name}.{secrets.token_hex(4)}", src_dir_fd=folder, dst_dir_fd=folder)
