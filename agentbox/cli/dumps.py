"""Events from the files that other Nostr tools write, as batches of JSON Lines."""

import bz2
import gzip
import io
import json
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import apsw

from agentbox.errors import Invalid

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_PACKINGS = 4
MAX_BROKEN_OBJECTS = 1000
_BATCH_CHARACTERS = 1024 * 1024
_SQLITE = b"SQLite format 3"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # As pzstd begins.
}
_DAMAGE = (
    *(EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError),
    *(tarfile.TarError, zipfile.BadZipFile),
)
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".js", ".txt"}
_FIELDS = {"id", "pubkey", "created_at", "kind", "tags", "content", "sig"}
# An object with its first key, or a string that holds an object.
_START = re.compile(r'\{\s*+"([^"\\]{0,100}+)"|"\{\\"')


class Batch(NamedTuple):
    unit: str
    """What a report calls the thing that `first` counts, such as "line" or "a.json, event"."""
    first: int
    lines: str


def batches(path: Path) -> Iterator[Batch]:
    try:
        if path.is_dir():
            for file in sorted(path.rglob("*")):
                if file.is_file() and _is_dump(name := str(file.relative_to(path))):
                    with file.open("rb") as source:
                        yield from _unpacked(source, f"{name}, ")
        elif str(path) == "-":
            yield from _unpacked(sys.stdin.buffer, "")
        else:
            with path.open("rb") as source:
                if source.peek().startswith(_SQLITE):
                    yield from _batched("row", _rows(path))
                else:
                    yield from _unpacked(source, "")
    except _DAMAGE as error:
        raise Invalid(f"The input is damaged or cut short ({error}). Export it again.") from None


def _is_dump(name: str) -> bool:
    """Folders and archives also hold pictures, and the `._` files of macOS."""
    path = PurePath(name.lower())
    return not path.name.startswith(".") and not _SUFFIXES.isdisjoint(path.suffixes)


class _Rewound(io.RawIOBase):
    """A stream whose start has been read, from its start. A pipe cannot seek."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _unpacked(stream: IO[bytes], place: str, depth: int = 0) -> Iterator[Batch]:
    if depth > MAX_PACKINGS:
        raise Invalid(f"The input is packed over {MAX_PACKINGS} times. Unpack it first.")
    start = stream.read(512)
    source = io.BufferedReader(_Rewound(start, stream))
    if magic := next(filter(start.startswith, _DECOMPRESSORS), None):
        yield from _unpacked(_DECOMPRESSORS[magic](source), place, depth + 1)
    elif start.startswith(b"PK\x03\x04") or start[257:263] in (b"ustar\0", b"ustar "):
        members = _zip_members if start.startswith(b"PK\x03\x04") else _tar_members
        for name, member in members(source):
            yield from _unpacked(member, f"{place}{name}, ", depth + 1)
    elif start.startswith(_SQLITE):
        raise Invalid("A database cannot be read from a pipe or an archive. Give its own path.")
    else:
        text = io.TextIOWrapper(source, json.detect_encoding(start), errors="replace")
        head = text.read(_BATCH_CHARACTERS)
        if _is_json_lines(head):
            yield from _lines(f"{place}line", head, text)
        else:
            yield from _batched(f"{place}event", _scanned(head, text))


def _zip_members(source: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with tempfile.TemporaryFile() as seekable:
        shutil.copyfileobj(source, seekable)
        with zipfile.ZipFile(seekable) as archive:
            for name in filter(_is_dump, archive.namelist()):
                try:
                    member = archive.open(name)
                except RuntimeError as error:  # It has a password, or an unusual compression.
                    raise Invalid(f"{error}. Unpack the archive first.") from None
                yield name, member


def _tar_members(source: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=source, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and _is_dump(entry.name) and (member := archive.extractfile(entry)):
                yield entry.name, member


def _rows(path: Path) -> Iterator[str]:
    """nostr-rs-relay has no export. Its database keeps each event whole, and hides deleted ones."""
    try:
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
            for (event,) in db.execute("SELECT content FROM event WHERE hidden IS NOT 1"):
                yield str(event).replace("\n", " ")
    except apsw.Error as error:
        raise Invalid(
            f"This is no database of nostr-rs-relay ({error}). Export its events as JSON."
        ) from None


def _is_json_lines(head: str) -> bool:
    """Text with no sign of an event counts too, so that its lines are rejected one by one."""
    lines = [line.strip() for line in head.split("\n", 100)[:100] if line.strip()]
    events = sum(_is_event(_parsed(line)) for line in lines)
    has_arrays = '\n["EVENT"' in head or "\n[{" in head
    return (2 * events > len(lines) and not has_arrays) or "pubkey" not in head


def _lines(unit: str, head: str, source: io.TextIOWrapper) -> Iterator[Batch]:
    """An overlong line is cut short, and so rejected."""
    number = 1
    for text in chain([head], iter(lambda: source.read(_BATCH_CHARACTERS), "")):
        if not text.endswith("\n"):
            rest = source.readline(_BATCH_CHARACTERS)
            text += rest
            while rest and not rest.endswith("\n"):
                rest = source.readline(_BATCH_CHARACTERS)
        text = text.removesuffix("\n")
        yield Batch(unit, number, text)
        number += text.count("\n") + 1


def _scanned(text: str, source: io.TextIOWrapper) -> Iterator[str]:
    """The events in any JSON text, whatever is around them, with a few batches in memory.

    An object that does not parse is searched inside: it may be a wrapper that is not all read yet.
    """
    decoder = json.JSONDecoder(strict=False)
    at = broken = 0
    while True:
        if len(text) - at < 2 * _BATCH_CHARACTERS and (more := source.read(2 * _BATCH_CHARACTERS)):
            text, at = text[at:] + more, 0
        if (found := _START.search(text, at)) is None or found.start() > at + _BATCH_CHARACTERS:
            at += _BATCH_CHARACTERS
            if at >= len(text):
                return
            continue
        try:
            value, at = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            at = found.start() + 1
            if (broken := broken + 1) > MAX_BROKEN_OBJECTS:
                raise Invalid("The input is not JSON. Export the events again.") from None
            parsed = text[found.start() : getattr(error, "pos", at) + 1]
            if found[1] in _FIELDS and len(parsed) < _BATCH_CHARACTERS // 2:
                yield parsed.replace("\n", " ")  # For the box to reject.
        else:
            for event in _events_in(value):
                line = json.dumps(event, ensure_ascii=False, separators=(",", ":"))
                yield line.encode(errors="replace").decode()


def _events_in(value: object) -> Iterator[object]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if _is_event(value):
            yield value
        elif isinstance(value, dict):
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, str) and value.startswith("{"):
            waiting.append(_parsed(value))


def _is_event(value: object) -> bool:
    """One that lacks a field or two counts, so that the report says what is wrong with it."""
    return isinstance(value, dict) and len(_FIELDS.intersection(value)) >= len(_FIELDS) - 2


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _batched(unit: str, events: Iterable[str]) -> Iterator[Batch]:
    lines: list[str] = []
    first, size = 1, 0
    for event in events:
        lines.append(event)
        size += len(event)
        if size >= _BATCH_CHARACTERS:
            yield Batch(unit, first, "\n".join(lines))
            lines, first, size = [], first + len(lines), 0
    if lines:
        yield Batch(unit, first, "\n".join(lines))
