"""Reading a blob: no byte is given out that does not match the blob's digest.

The first read hashes the whole file, and notes a CRC of each block. Every block is then checked
as it is read, so a range costs only its own blocks, and later damage is found too.
"""

import hashlib
import io
import os
import threading
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from agentbox.errors import Damaged

BLOCK_BYTES = 256 * 1024


@dataclass
class _Sums:
    of_blocks: list[int] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=4096)
def _sums_for(*identity: object) -> _Sums:
    return _Sums()


class BlobFile(io.BufferedIOBase):
    """Reads block, so do them on a thread. Each raises `Damaged` sooner than give wrong bytes."""

    def __init__(self, path: Path, label: str) -> None:
        self._path = path
        self._label = label
        self._position = 0
        try:
            self._file = path.open("rb", buffering=0)
        except FileNotFoundError:
            raise self._damaged("is missing") from None
        found = os.fstat(self._file.fileno())
        self.size = found.st_size
        self._sums = _sums_for(path.name, found.st_ino, found.st_size, found.st_mtime_ns)

    def check(self) -> list[int]:
        """Compare the file with its digest, unless that has been done. Gives the blocks' CRCs."""
        with self._sums.lock:
            if (sums := self._sums.of_blocks) is None:
                digest = hashlib.sha256()
                sums = []
                while block := self._block(len(sums)):
                    digest.update(block)
                    sums.append(zlib.crc32(block))
                if digest.hexdigest() != self._path.name:
                    raise self._damaged("does not match its digest")
                self._sums.of_blocks = sums
            return sums

    def read(self, size: int | None = -1, /) -> bytes:
        sums = self.check()
        parts = []
        end = self.size if size is None or size < 0 else min(self.size, self._position + size)
        while self._position < end:
            number, skipped = divmod(self._position, BLOCK_BYTES)
            block = self._block(number)
            if [zlib.crc32(block)] != sums[number : number + 1]:
                self._sums.of_blocks = None
                raise self._damaged("does not match its digest")
            parts.append(block[skipped : skipped + end - self._position])
            self._position += len(parts[-1])
        return b"".join(parts)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def close(self) -> None:
        if hasattr(self, "_file"):  # Python also closes an object whose constructor failed.
            self._file.close()
        super().close()

    def _block(self, number: int) -> bytes:
        try:
            return os.pread(self._file.fileno(), BLOCK_BYTES, number * BLOCK_BYTES)
        except OSError as error:
            raise self._damaged(f"cannot be read ({error.strerror})") from None

    def _damaged(self, fault: str) -> Damaged:
        return Damaged(
            f"{self._label} is damaged: blobs/{self._path.name} {fault}. "
            "Store it again, or copy that file from a backup."
        )
