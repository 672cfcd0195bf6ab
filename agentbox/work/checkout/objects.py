"""A pack and an index for git, written as a snapshot goes by: gitformat-pack(5), -index(5).

`git add` would read and hash each file again, which takes longer than all the rest of a check-out.
"""

import hashlib
import os
import struct
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from isal import isal_zlib

from agentbox.work.checkout.archive import Entry

PACK = "objects/pack/pack-input"
_BLOB = 3
_LOW_32_BITS = 0xFFFFFFFF
_FAR = 1 << 31
"""An offset from here on goes in a table of its own."""


class Stored(NamedTuple):
    mode: int
    id: bytes


class Pack:
    def __init__(self, file: BinaryIO) -> None:
        self.files: dict[str, Stored] = {}
        self._file = file
        self._places: dict[bytes, tuple[int, int]] = {}
        """Each object's offset and CRC."""

    def start(self) -> None:
        self._file.write(bytes(12))

    def passing(self, entry: Entry) -> Entry:
        """The same entry, whose content is stored as it is read."""
        return entry._replace(content=self._store(entry))

    def _store(self, entry: Entry) -> Iterator[bytes]:
        start = self._file.tell()
        digest = hashlib.sha1(b"blob %d\0" % entry.size, usedforsecurity=False)
        compressor = isal_zlib.compressobj(0)
        crc = self._write(_object_header(entry.size), 0)
        for block in entry.content:
            digest.update(block)
            crc = self._write(compressor.compress(block), crc)
            yield block
        crc = self._write(compressor.flush(), crc)
        name = digest.digest()
        self.files[entry.name] = Stored(entry.mode, name)
        if name in self._places:
            self._file.seek(start)
        else:
            self._places[name] = start, crc

    def _write(self, data: bytes, crc: int) -> int:
        self._file.write(data)
        return isal_zlib.crc32(data, crc)

    def finish(self) -> bytes:
        """Gives the pack's `.idx` file."""
        file = self._file
        file.truncate()
        file.seek(0)
        file.write(struct.pack(">4sII", b"PACK", 2, len(self._places)))
        file.seek(0)
        digest = hashlib.sha1(usedforsecurity=False)
        while block := file.read(1 << 18):
            digest.update(block)
        file.write(digest.digest())

        names = sorted(self._places)
        firsts = [name[0] for name in names]
        numbers = [bisect_left(firsts, byte + 1) for byte in range(256)]
        offsets = [self._places[name][0] for name in names]
        far = sorted(offset for offset in offsets if offset >= _FAR)
        near = [offset if offset < _FAR else _FAR | bisect_left(far, offset) for offset in offsets]
        crcs = [self._places[name][1] for name in names]
        parts = [struct.pack(">4s257I", b"\xfftOc", 2, *numbers), *names]
        parts.append(struct.pack(f">{2 * len(names)}I{len(far)}Q", *crcs, *near, *far))
        return _with_checksum(b"".join([*parts, digest.digest()]))


def id_of(path: Path) -> bytes:
    data = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()  # noqa: PTH115
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).digest()


def _object_header(size: int) -> bytes:
    header = [_BLOB << 4 | size & 15]
    size >>= 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)


def write_index(
    path: Path, files: Mapping[str, Stored], statuses: Mapping[str, os.stat_result]
) -> None:
    """With each file's status, git knows without reading it that it is unchanged."""
    parts = [struct.pack(">4sII", b"DIRC", 2, len(files))]
    for name in sorted(files, key=os.fsencode):
        raw = os.fsencode(name)
        mode, object_id = files[name]
        found = statuses[name]
        numbers = [*divmod(found.st_ctime_ns, 10**9), *divmod(found.st_mtime_ns, 10**9)]
        numbers += [found.st_dev, found.st_ino, mode, found.st_uid, found.st_gid, found.st_size]
        low = (number & _LOW_32_BITS for number in numbers)
        entry = struct.pack(">10I20sH", *low, object_id, min(len(raw), 0xFFF)) + raw
        parts.append(entry + bytes(8 - len(entry) % 8))
    path.write_bytes(_with_checksum(b"".join(parts)))


def _with_checksum(data: bytes) -> bytes:
    return data + hashlib.sha1(data, usedforsecurity=False).digest()
