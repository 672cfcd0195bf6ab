"""A snapshot's format: a tar.gz that is made of pieces, so that snapshots can share them.

The tar is cut where its content says, and each cut is compressed alone. An edit therefore changes
one piece, and the pieces in a row are still an ordinary tar.gz.

`tarfile` takes longer over a header than the disk takes over its file, so headers are handled here.
"""

import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from isal import igzip, isal_zlib

from agentbox.api.work_limits import MAX_TREE_BYTES, MAX_TREE_FILES
from agentbox.work.checkout.paths import Refused, is_safe

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120000
"""The modes that git knows."""
GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
LARGEST_CUT = 1 << 18
_BLOCK = 512
_READ_BYTES = 1 << 20
_CUTS_AT_ONCE = 32
_FIXED_TIME = 946_684_800
"""So that the same files make the same snapshot."""
_LONG_NAME, _LONG_TARGET, _EXTENDED = b"L", b"K", b"x"
_UNREADABLE: tuple[Any, ...] = (igzip.BadGzipFile, isal_zlib.error, EOFError)
_TOO_LARGE = f"a snapshot may hold {MAX_TREE_BYTES >> 30} GiB and {MAX_TREE_FILES:,} files"


class Entry(NamedTuple):
    name: str
    mode: int
    size: int
    content: Iterable[bytes]
    """Of a link, its target. It can be read once, and only before the next entry."""


def mode_of(status: os.stat_result) -> int | None:
    if stat.S_ISREG(status.st_mode):
        return PROGRAM if status.st_mode & stat.S_IXUSR else FILE
    return LINK if stat.S_ISLNK(status.st_mode) else None


def pack(root: Path, names: Iterable[str]) -> Iterator[bytes]:
    """The pieces of a snapshot of these files and links."""
    from concurrent.futures import ThreadPoolExecutor

    yield GZIP_HEADER
    crc = size = 0
    cuts = _cuts(root, names)
    pieces: Iterable[bytes] = ()
    with ThreadPoolExecutor(2) as threads:  # They deflate one batch while the next is read.
        while batch := list(islice(cuts, _CUTS_AT_ONCE)):
            earlier, pieces = pieces, threads.map(_deflated, batch)
            for cut in batch:
                crc = isal_zlib.crc32(cut, crc)
                size += len(cut)
            yield from earlier
        yield from pieces
    end = bytes(2 * _BLOCK)
    trailer = struct.pack("<II", isal_zlib.crc32(end, crc), (size + len(end)) % 2**32)
    yield _deflated(end, isal_zlib.Z_FINISH) + trailer


def _deflated(data: bytes | memoryview, flush: int = isal_zlib.Z_FULL_FLUSH) -> bytes:
    compressor = isal_zlib.compressobj(2, wbits=-15)
    return compressor.compress(data) + compressor.flush(flush)


def _cuts(root: Path, names: Iterable[str]) -> Iterator[memoryview]:
    """A run of whole files ends at one that its name picks. A long run is cut by its bytes."""
    from pyfastcdc import FastCDC

    cutter = FastCDC(LARGEST_CUT // 2, min_size=LARGEST_CUT // 4, max_size=LARGEST_CUT)
    run: list[bytes] = []
    held = total = 0
    for count, name in enumerate(names):
        size = 0
        for block in _member(f"{root}/{name}", os.fsencode(name)):
            run.append(block)
            held += len(block)
            size += len(block)
            if total + size > MAX_TREE_BYTES or count >= MAX_TREE_FILES:
                raise Refused(_TOO_LARGE)
            if held > 4 * _READ_BYTES:
                *done, rest = (cut.data for cut in cutter.cut_buf(b"".join(run)))
                yield from done
                run = [bytes(rest)]
                held = len(rest)
        total += size
        if isal_zlib.crc32(os.fsencode(name)) % LARGEST_CUT < size:
            yield from (cut.data for cut in cutter.cut_buf(b"".join(run)))
            run = []
            held = 0
    yield from (cut.data for cut in cutter.cut_buf(b"".join(run)))


def _member(path: str, name: bytes) -> Iterator[bytes]:
    status = os.lstat(path)
    if (mode := mode_of(status)) == LINK:
        yield _header(name, b"2", target=os.fsencode(os.readlink(path)))  # noqa: PTH115
    elif mode:
        yield _header(name, b"0", status.st_size, mode & 0o777)
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            yield from _exactly(file.read, status.st_size, f"{path} changed while it was read")
        yield bytes(-status.st_size % _BLOCK)


def _header(
    name: bytes, kind: bytes, size: int = 0, mode: int = 0o644, target: bytes = b""
) -> bytes:
    """In GNU tar's format, which puts a long name in an entry of its own."""
    before = b""
    for text, long_kind in ((name, _LONG_NAME), (target, _LONG_TARGET)):
        if len(text) > 100:
            before += _header(b"././@LongLink", long_kind, len(text) + 1)
            before += text + bytes(_BLOCK - len(text) % _BLOCK)
    start = struct.pack("100s", name) + b"%07o\0" % mode + b"0000000\0" * 2
    start += b"%011o\0%011o\0" % (size, _FIXED_TIME)
    end = kind + struct.pack("100s", target) + b"ustar  \0"
    checksum = _sum(start) + _sum(b" " * 8 + end)
    return before + (start + b"%06o\0 " % checksum + end).ljust(_BLOCK, b"\0")


def entries(snapshot: BinaryIO) -> Iterator[Entry]:
    """The files and links in anyone's tar.gz, less those of a `.git`."""
    unzipped = igzip.IGzipFile(fileobj=snapshot)  # type: ignore[no-untyped-call]

    def read(size: int) -> bytes:
        try:
            return unzipped.read(size)
        except _UNREADABLE as error:
            raise Refused(f"the snapshot is no valid tar.gz: {error}") from None

    for count, entry in enumerate(_members(read)):
        if count >= MAX_TREE_FILES:
            raise Refused(_TOO_LARGE)
        parts = [part for part in entry.name.split("/") if part != "."]
        if ".git" not in map(str.lower, parts):
            if not is_safe(name := "/".join(parts)):
                raise Refused(f"{entry.name!r:.200} leaves the tree")
            yield entry._replace(name=name)


def _members(read: Callable[[int], bytes]) -> Iterator[Entry]:
    extended: dict[bytes, bytes] = {}
    total = count = 0
    while (header := read(_BLOCK)).strip(b"\0"):
        kind = header[156:157]
        size = _number(header[124:136])
        total += size
        count += 1
        # Each file may come with two entries for long names, and a folder.
        if total > MAX_TREE_BYTES or count > 4 * MAX_TREE_FILES:
            raise Refused(_TOO_LARGE)
        if len(header) < _BLOCK or _number(header[148:156]) != _checksum(header):
            raise Refused("the snapshot is no valid tar.gz: a header is damaged")
        content = _exactly(read, size, "the snapshot is cut short")
        if kind in (_LONG_NAME, _LONG_TARGET, _EXTENDED):
            extended |= _extension(kind, next(content, b""))
        else:
            name = os.fsdecode(extended.get(b"path") or _name(header))
            if kind == b"2":
                target = extended.get(b"linkpath") or _text(header[157:257])
                yield Entry(name, LINK, len(target), [target])
            elif kind in (b"0", b"\0", b"7") and not name.endswith("/"):
                mode = PROGRAM if _number(header[100:108]) & stat.S_IXUSR else FILE
                yield Entry(name, mode, size, content)
            extended = {}
        for _ in content:  # Whatever the reader has left.
            pass
        read(-size % _BLOCK)


def _checksum(header: bytes) -> int:
    """The sum of its bytes, with spaces in the checksum's place."""
    return _sum(header[:148]) + _sum(b" " * 8 + header[156:345]) + _sum(header[345:])


def _sum(data: bytes) -> int:
    """The low half of an Adler-32 is one more than the sum, of up to 256 bytes (RFC 1950)."""
    return (isal_zlib.adler32(data) & 0xFFFF) - 1


def _name(header: bytes) -> bytes:
    folder = _text(header[345:500]) if header[257:263] == b"ustar\0" else b""
    return folder + b"/" + _text(header[:100]) if folder else _text(header[:100])


def _extension(kind: bytes, data: bytes) -> dict[bytes, bytes]:
    """What an entry says of the next. Each of POSIX's records is `LENGTH KEY=VALUE`, and a LF."""
    if kind != _EXTENDED:
        return {b"path" if kind == _LONG_NAME else b"linkpath": _text(data)}
    found = {}
    start = 0
    while start < len(data):
        length = _number(data[start : start + 20].partition(b" ")[0], 10)
        key, _, value = data[start : start + length - 1].partition(b" ")[2].partition(b"=")
        found[key] = _text(value)
        start += length or len(data)
    return found


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _number(field: bytes, base: int = 8) -> int:
    digits = _text(field).strip() or b"0"
    if digits.strip(b"0123456789"[:base]):
        raise Refused("the snapshot is no valid tar.gz: a header is damaged")
    return int(digits, base)


def _exactly(read: Callable[[int], bytes], size: int, fault: str) -> Iterator[bytes]:
    while size:
        if not (block := read(min(size, _READ_BYTES))):
            raise Refused(fault)
        size -= len(block)
        yield block
