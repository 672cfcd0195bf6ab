"""Finding a secret in an artifact, and the file that holds it.

Snapshots and binary patches are compressed, so the privacy filter sees nothing in their bytes.
"""

import base64
import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from agentbox.errors import TooLarge, Unprocessable
from agentbox.work.checkout.git import MAX_TREE_BYTES

Piece = tuple[str, bytes]
"""A file's name, if it has one, and its next bytes."""

_PIECE_BYTES = 1 << 20
_OVERLAP_BYTES = 1 << 16
"""Longer than a secret, so that one which straddles two pieces is found."""
_FILE_IN_PATCH = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_BINARY_HUNK = re.compile(rb"^(literal|delta) \d+\r?\n((?:[A-Za-z]\S+\r?\n)++)", re.MULTILINE)
_LONG_NAME = re.compile(rb"^\d+ path=(.*)$", re.MULTILINE)


def screen(data: bytes, find: Callable[[bytes], str | None], what: str) -> None:
    """Refuse an artifact in which `find` finds a secret. `what` names the artifact."""
    size, tail = 0, b""
    for name, piece in _pieces(data):
        if (size := size + len(piece)) > 2 * MAX_TREE_BYTES:
            raise TooLarge(f"An artifact may unpack to {MAX_TREE_BYTES >> 30} GiB. Send less.")
        if secret := find(tail + piece):
            holder = f"the file {name!r:.300}" if name else "it"
            raise Unprocessable(
                f"The privacy filter refused {what}, because {holder} holds {secret}. "
                "Leave the secret out, and try again."
            )
        tail = piece[-_OVERLAP_BYTES:] if len(piece) == _PIECE_BYTES else b""


def has_delta(patch: bytes) -> bool:
    """A delta copies runs of bytes from the old file, so it may show only part of a secret."""
    return b"GIT binary patch\ndelta " in patch


def _pieces(data: bytes) -> Iterator[Piece]:
    if data.startswith(b"\x1f\x8b"):
        # What cannot be unpacked here cannot be read by whoever gets it either.
        with suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(data)) as unzipped:
            yield from _archive(unzipped.read)
    start = 0
    for end in [*(found.start() for found in _FILE_IN_PATCH.finditer(data)), len(data)]:
        yield from _section(data[start:end])
        start = end


def _archive(read: Callable[[int], bytes]) -> Iterator[Piece]:
    """`tarfile.open` would hold an extended header in memory, however large it claims to be."""
    long_name = None
    while header := read(tarfile.BLOCKSIZE):
        try:
            member = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        except tarfile.HeaderError:
            break
        name, long_name = long_name or member.name, None
        yield "", header
        left = member.size + -member.size % tarfile.BLOCKSIZE
        while left > 0 and (piece := read(min(left, _PIECE_BYTES))):
            left -= len(piece)
            if member.type == tarfile.XHDTYPE and (found := _LONG_NAME.search(piece)):
                name, long_name = "", found[1].decode(errors="replace")
            yield name, piece
    # The padding at an archive's end, or all of what is no archive.
    while piece := header + read(_PIECE_BYTES - len(header)):
        header = b""
        yield "", piece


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
            yield from ((name, one) for one in (_inserted(pieces) if form == b"delta" else pieces))


def _inflated(lines: bytes) -> Iterator[bytes]:
    """Each line is a letter for its length, then base 85."""
    packed, stream = bytearray(), zlib.decompressobj()
    for line in lines.split():
        length = line[0] - ord("A") + 1 if line[:1].isupper() else line[0] - ord("a") + 27
        packed += base64.b85decode(line[1:])[:length]
    piece = stream.decompress(packed, _PIECE_BYTES)
    while piece:
        yield piece
        piece = b"" if stream.eof else stream.decompress(stream.unconsumed_tail, _PIECE_BYTES)


def _inserted(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes that a delta adds, without the instructions between them (gitformat-pack(5))."""
    sizes, skip, take, added = 2, 0, 0, bytearray()
    for piece in pieces:
        at = 0
        while at < len(piece):
            if take:
                run = piece[at : at + take]
                added += run
                at, take = at + len(run), take - len(run)
                continue
            byte, at = piece[at], at + 1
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
