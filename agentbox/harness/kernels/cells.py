"""A cell's code, result, whole output and pictures, which its trace leaves out.

The start of each text is a row beside the trace, and lasts. Where there is more, the whole is one
blob. The oldest of those go, so that all of them together take a bounded room.
"""

import asyncio
import io
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec

from agentbox.api.harness import Image
from agentbox.core.core import Core
from agentbox.storage.blobs import Blob, chunks_of
from agentbox.storage.database import Transaction

SHORT_CHARS, SHORT_CODE_CHARS = 500, 2000
MAX_KEPT_BYTES = 256 << 20
_LONG_CHARS = 20_000
"""More than this is masked on a thread."""


class Whole(msgspec.Struct):
    code: str
    stdout: str
    stderr: str
    result: str
    error: str
    pictures: list[Image]

    @property
    def texts(self) -> tuple[str, ...]:
        return self.code, self.stdout, self.stderr, self.result, self.error

    @property
    def is_long(self) -> bool:
        code, *outputs = self.texts
        return len(code) > SHORT_CODE_CHARS or any(len(text) > SHORT_CHARS for text in outputs)


@asynccontextmanager
async def keeping(
    core: Core, cell: Whole, message: str | None
) -> AsyncIterator[Callable[[Transaction, int], None]]:
    """Gives the write that keeps a cell beside the trace with some id."""

    def mask() -> Whole:
        code, stdout, stderr, result, error = map(core.privacy.mask, cell.texts)
        return Whole(code, stdout, stderr, result, error, cell.pictures)

    is_slow = sum(map(len, cell.texts)) > _LONG_CHARS
    masked = await asyncio.to_thread(mask) if is_slow else mask()
    if not (masked.is_long or masked.pictures):
        yield lambda tx, trace: _insert(core, tx, trace, masked, None, message)
        return
    body = msgspec.msgpack.encode(masked)
    async with core.blobs.receive(chunks_of(io.BytesIO(body), len(body))) as blob:
        yield lambda tx, trace: _insert(core, tx, trace, masked, blob, message)


async def read_whole(core: Core, sha256: str) -> Whole:
    with core.blobs.open(sha256, "A cell's output") as file:
        return msgspec.msgpack.decode(await asyncio.to_thread(file.read), type=Whole)


def remove(core: Core, tx: Transaction, trace: int) -> None:
    if whole := tx.execute("DELETE FROM cells WHERE trace = ? RETURNING whole", (trace,)).get:
        core.blobs.release(tx, whole)


def _insert(
    core: Core, tx: Transaction, trace: int, cell: Whole, blob: Blob | None, message: str | None
) -> None:
    so_far = _make_room(core, tx, blob) if blob else None
    starts = cell.code[:SHORT_CODE_CHARS], cell.result[:SHORT_CHARS]
    tx.execute(
        "INSERT INTO cells (trace, code, result, pictures, is_cut, whole, bytes_so_far, message) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (trace, *starts, len(cell.pictures), cell.is_long, blob and blob.sha256, so_far, message),
    )


def _make_room(core: Core, tx: Transaction, blob: Blob) -> int:
    core.blobs.keep(tx, blob.sha256)
    before = tx.execute("SELECT max(bytes_so_far) FROM cells WHERE whole IS NOT NULL").get
    so_far: int = (before or 0) + blob.size
    too_old, mark = "whole IS NOT NULL AND bytes_so_far <= ?", (so_far - MAX_KEPT_BYTES,)
    for (sha256,) in tx.execute(f"SELECT whole FROM cells WHERE {too_old}", mark).fetchall():
        core.blobs.release(tx, str(sha256))
    tx.execute(f"UPDATE cells SET whole = NULL WHERE {too_old}", mark)
    return so_far
