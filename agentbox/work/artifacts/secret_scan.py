"""Finding a secret in an artifact, and the file that holds it.

Snapshots, binary patches and archives among their files are compressed, so the privacy filter sees
nothing in their bytes.
"""

import base64
import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from agentbox.api.work_limits import MAX_TREE_BYTES
from agentbox.api.work_records import MAX_ARTIFACT_BYTES
from agentbox.errors import TooLarge, Unprocessable
from agentbox.work.artifacts.moves import without_moves

Piece = tuple[str, bytes]
"""A file's name, if it has one, and its next bytes."""
Runs = dict[str, Sequence[str]]
"""Stretches of a snapshot's pieces that hold whole files, each by the digest of its first."""

MAX_NESTING = 6
"""Of archives within archives."""
_PIECE_BYTES = 1 << 20
_XZ_MEMORY_BYTES = 128 << 20
"""Twice what the highest preset of xz needs."""
_OVERLAP_BYTES = 1 << 16
"""Longer than a secret, so that one which straddles two pieces is found."""
_PACKED = re.compile(rb"\x1f\x8b|BZh[1-9]|\xfd7zXZ|PK\x03\x04|.{257}ustar", re.DOTALL)
_UNPACKERS_ERRORS = (zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.HeaderError)
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, *_UNPACKERS_ERRORS)
"""What cannot be unpacked here cannot be read by whoever gets it either."""
_FILE_IN_PATCH = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_OLD_LINE = re.compile(rb"^[ @-].*\n", re.MULTILINE)
_BINARY_HUNK = re.compile(rb"^(literal|delta) \d+\r?\n((?:[A-Za-z]\S+\r?\n)++)", re.MULTILINE)
_NOT_IN_PIECES = (
    "A snapshot's first piece is a bare gzip header, and each other one is up to 1 MiB of tar, "
    "deflated alone and flushed. Upload any other tar.gz whole, as an artifact."
)
_LONG_NAME = re.compile(rb"^\d+ path=(.*)$", re.MULTILINE)


def screen(data: bytes, find: Callable[[bytes], str | None], what: str) -> None:
    """Refuse an artifact in which `find` finds a secret. `what` names the artifact."""
    _screen(_pieces(data), find, what)


def screen_snapshot(
    digests: Sequence[str],
    read: Callable[[str], bytes],
    clean: Runs,
    find: Callable[[bytes], str | None],
    what: str,
) -> None:
    """The same for a snapshot in pieces. It passes over the `clean` runs, and adds to them."""

    def files() -> Iterator[Piece]:
        at = 1
        while at < len(digests):
            run = clean.get(digests[at])
            if run is None or run != digests[at : at + len(run)]:
                reader = _RunReader(digests, read, at)
                yield from _tar("", reader.read, 1, reader.is_between_pieces)
                run = clean[digests[at]] = digests[at : reader.next]
            at += len(run)

    if not digests or len(header := read(digests[0])) != 10 or header[:4] != b"\x1f\x8b\x08\0":
        raise Unprocessable(_NOT_IN_PIECES)
    _screen(files(), find, what)


@dataclass
class _RunReader:
    """The tar in a snapshot's pieces, from the one that is `next`."""

    digests: Sequence[str]
    read_piece: Callable[[str], bytes]
    next: int
    _unread: bytearray = field(default_factory=bytearray)

    def is_between_pieces(self) -> bool:
        return not self._unread

    def read(self, size: int) -> bytes:
        while len(self._unread) < size and self.next < len(self.digests):
            stream = zlib.decompressobj(-zlib.MAX_WBITS)
            try:
                piece = self.read_piece(self.digests[self.next])
                self._unread += stream.decompress(piece, _PIECE_BYTES)
            except zlib.error:
                raise Unprocessable(_NOT_IN_PIECES) from None
            is_flushed = piece.endswith(b"\0\0\xff\xff") and not stream.unconsumed_tail
            if not (len(stream.unused_data) == 8 if stream.eof else is_flushed):
                raise Unprocessable(_NOT_IN_PIECES)
            self.next += 1
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data


def _screen(pieces: Iterable[Piece], find: Callable[[bytes], str | None], what: str) -> None:
    size = 0
    tail = b""
    for name, piece in pieces:
        size += len(piece)
        if size > 2 * MAX_TREE_BYTES:
            raise TooLarge(f"An artifact may unpack to {MAX_TREE_BYTES >> 30} GiB. Send less.")
        if secret := find(tail + piece):
            holder = f"the file {name!r:.300}" if name else "it"
            raise Unprocessable(
                f"The privacy filter refused {what}, because {holder} holds {secret}. "
                "Leave the secret out, and try again."
            )
        tail = piece[-_OVERLAP_BYTES:] if len(piece) == _PIECE_BYTES else b""


def without_old_lines(data: bytes) -> bytes:
    """A patch less what its files had already, there or elsewhere. Anything else stays whole."""
    if not data.startswith(b"diff --git "):
        return data
    return _OLD_LINE.sub(b"", without_moves(data))


def _pieces(data: bytes) -> Iterator[Piece]:
    yield from _unpacked("", data, 1)
    start = 0
    for end in [*(found.start() for found in _FILE_IN_PATCH.finditer(data)), len(data)]:
        yield from _section(data[start:end])
        start = end


def _file(name: str, pieces: Iterable[bytes], depth: int) -> Iterator[Piece]:
    """A file's own bytes, and then what they unpack to."""
    packed = bytearray()
    for number, piece in enumerate(pieces):
        yield name, piece
        if packed or (number == 0 and _PACKED.match(piece)):
            packed += piece
        if len(packed) > MAX_ARTIFACT_BYTES or (packed and depth >= MAX_NESTING):
            raise TooLarge(
                f"The archive {name!r:.300} is too large or too deeply nested to be checked for "
                "secrets. Leave it out."
            )
    if packed:
        yield from _unpacked(name, bytes(packed), depth + 1)


def _unpacked(name: str, data: bytes, depth: int) -> Iterator[Piece]:
    stream = io.BytesIO(data)
    with suppress(*_UNREADABLE):
        if data.startswith(b"\x1f\x8b"):
            yield from _tar(name, gzip.GzipFile(fileobj=stream).read, depth)
        elif data.startswith(b"BZh"):
            yield from _tar(name, bz2.BZ2File(stream).read, depth)
        elif data.startswith(b"\xfd7zXZ"):
            xz = lzma.LZMADecompressor(memlimit=_XZ_MEMORY_BYTES)
            yield from _tar(
                name, lambda n: b"" if xz.eof else xz.decompress(stream.read(), n), depth
            )
        elif data.startswith(b"PK\x03\x04"):
            yield from _zip(name, zipfile.ZipFile(stream), depth)
        elif tarfile.TarInfo.frombuf(data[: tarfile.BLOCKSIZE], "utf-8", "replace"):
            yield from _tar(name, stream.read, depth)


def _zip(name: str, archive: zipfile.ZipFile, depth: int) -> Iterator[Piece]:
    for member in archive.infolist():
        # With the rarer methods, zipfile unpacks without a bound on memory.
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with suppress(*_UNREADABLE), archive.open(member) as file:
                yield from _file(name or member.filename, _chunks(file.read), depth)


def _tar(
    outer: str, read: Callable[[int], bytes], depth: int, may_stop: Callable[[], bool] = bool
) -> Iterator[Piece]:
    """`tarfile.open` would hold an extended header in memory, however large it claims to be."""
    long_name = None
    while header := read(tarfile.BLOCKSIZE):
        try:
            member = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        except tarfile.HeaderError:
            break
        yield outer, header
        name = outer or long_name or member.name
        long_name = None
        for piece in _file(name, _chunks(read, member.size), depth):
            if member.type == tarfile.XHDTYPE and (found := _LONG_NAME.search(piece[1])):
                long_name = found[1].decode(errors="replace")
            elif member.type == tarfile.GNUTYPE_LONGNAME:
                long_name = piece[1].rstrip(b"\0").decode(errors="replace")
            yield piece
        yield outer, read(-member.size % tarfile.BLOCKSIZE)
        if may_stop() and long_name is None:
            return
    # The padding at an archive's end, or all of what is no archive.
    start = header + read(_PIECE_BYTES - len(header))
    yield from _file(outer, chain([start], _chunks(read)), depth)


def _chunks(read: Callable[[int], bytes], left: int = sys.maxsize) -> Iterator[bytes]:
    while left > 0 and (piece := read(min(left, _PIECE_BYTES))):
        left -= len(piece)
        yield piece


def _section(text: bytes) -> Iterator[Piece]:
    """One file's part of a patch, or all of what is no patch."""
    name = ""
    if text.startswith(b"diff --git "):
        paths = text.partition(b"\n")[0].decode(errors="replace")
        name = re.split(' "?b/', paths)[-1].rstrip('"\r')
    for start in range(0, len(text), _PIECE_BYTES):
        yield name, text[start : start + _PIECE_BYTES]
    for form, lines in _BINARY_HUNK.findall(text) if b"GIT binary patch" in text else ():
        with suppress(ValueError, zlib.error):  # git refuses such a patch too.
            pieces = _inflated(lines)
            yield from _file(name, _inserted(pieces) if form == b"delta" else pieces, 1)


def _inflated(lines: bytes) -> Iterator[bytes]:
    """Each line is a letter for its length, then base 85."""
    packed = bytearray()
    stream = zlib.decompressobj()
    for line in lines.split():
        length = line[0] - ord("A") + 1 if line[:1].isupper() else line[0] - ord("a") + 27
        packed += base64.b85decode(line[1:])[:length]
    piece = stream.decompress(packed, _PIECE_BYTES)
    while piece:
        yield piece
        piece = b"" if stream.eof else stream.decompress(stream.unconsumed_tail, _PIECE_BYTES)


def _inserted(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes that a delta adds, without the instructions between them (gitformat-pack(5))."""
    sizes = 2
    skip = take = 0
    added = bytearray()
    for piece in pieces:
        at = 0
        while at < len(piece):
            if take:
                run = piece[at : at + take]
                added += run
                at += len(run)
                take -= len(run)
                continue
            byte = piece[at]
            at += 1
            if sizes:  # It starts with two numbers, each ended by a byte under 128.
                sizes -= byte < 128
            elif skip:
                skip -= 1
            elif byte < 128:
                take = byte
            else:  # A copy, with one byte of arguments for each further bit.
                skip = byte.bit_count() - 1
        if len(added) >= _PIECE_BYTES:
            yield bytes(added[:_PIECE_BYTES])
            del added[:_PIECE_BYTES]
    yield bytes(added)
