"""Sending a file to a box, and saving one from it, with neither held in memory."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import count
from pathlib import Path
from typing import cast

import msgspec

from agentbox.api.files import MAX_FILE_BYTES, File, download_target, upload_target
from agentbox.client.blocking import Client
from agentbox.errors import Invalid, TooLarge, Unavailable

AnyPath = str | os.PathLike[str]
CHUNK_BYTES = 256 * 1024


def expanded(path: AnyPath) -> Path:
    """`Path.expanduser` fails on a name such as ~draft.txt."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def upload(box: Client, agent: str, path: AnyPath) -> File:
    target = upload_target(agent, Path(path).name)
    with _to_send(path) as content, box.request("POST", target, content) as response:
        return msgspec.json.decode(response.read(), type=File)


def download(box: Client, file: File, folder: AnyPath) -> Path:
    """It replaces no file, and leaves none unless it arrives whole."""
    with box.request("GET", download_target(file.id)) as response:
        path, target = _created(expanded(folder), Path(Path(file.name).name or "file"))
        try:
            with target:
                shutil.copyfileobj(response, target, CHUNK_BYTES)
            if response.length:
                raise Unavailable(f"The download of {file.name} broke off. Try again.")
        except BaseException:
            path.unlink()
            raise
    return path


@contextmanager
def _to_send(path: AnyPath) -> Iterator[BufferedIOBase]:
    """The file, open. What comes from a pipe is saved first, since it is read twice."""
    try:
        file = expanded(path).open("rb")
    except IsADirectoryError:
        raise Invalid(f"{path} is a folder. Make a zip file of it, and attach that.") from None
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        found = os.fstat(file.fileno())
        if stat.S_ISREG(found.st_mode):
            _check_size(path, found.st_size)
            yield file
            return
        with tempfile.TemporaryFile() as saved:
            while chunk := file.read(CHUNK_BYTES):
                saved.write(chunk)
                _check_size(path, saved.tell())
            yield cast(BufferedIOBase, saved)


def _created(folder: Path, name: Path) -> tuple[Path, BufferedIOBase]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        paths = (folder / (f"{name.stem}-{n}{name.suffix}" if n > 1 else name) for n in count(1))
        while True:
            try:
                return (path := next(paths)), path.open("xb")
            except FileExistsError:
                continue
    except OSError as error:
        raise Invalid(f"Cannot save {name} in {folder}: {error.strerror}.") from None


def _check_size(path: AnyPath, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"{path} is over {MAX_FILE_BYTES >> 20} MiB. Split it, or compress it.")
