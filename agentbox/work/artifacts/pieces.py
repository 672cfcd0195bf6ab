"""Artifacts that are kept in pieces, so that two snapshots share all that is alike in them.

A piece serves only a source that has handed over its bytes. So its digest gives no right to it, and
nobody learns which pieces another has sent.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from apsw import Connection

from agentbox.api.work_limits import MAX_PIECES
from agentbox.api.work_records import MAX_SNAPSHOT_BYTES, Artifact
from agentbox.core.core import Core
from agentbox.errors import Damaged, Invalid, TooLarge
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers
from agentbox.work.model.records import short

_DIGEST_BYTES = 32
_AT_ONCE = 16
_LEAST_ON_DISK = 4096


def list_of(db: Connection, artifact: str) -> str | None:
    """The digest of an artifact's list, if it is kept in pieces."""
    query = "SELECT list FROM work_piece_lists WHERE artifact = ?"
    found: str | None = db.execute(query, (artifact,)).get
    return found


def is_for_pods(db: Connection, artifact: Artifact) -> bool:
    """A copy of a snapshot would take its whole size each time, out of the pod's quota."""
    return artifact.role != "snapshot" and not list_of(db, artifact.sha256)


def taken_by(db: Connection, peer: str) -> int:
    """The bytes that a peer's pieces and whole artifacts take."""
    pieces = "SELECT total(max(size, ?2)) FROM work_pieces WHERE source = ?1"
    whole = (
        "SELECT total(max(size, ?2)) FROM work_artifact_scopes JOIN work_artifacts USING (sha256) "
        "WHERE (kind, name) = ('peer', ?1) "
        "AND sha256 NOT IN (SELECT artifact FROM work_piece_lists)"
    )
    return int(db.execute(f"SELECT ({pieces}) + ({whole})", (peer, _LEAST_ON_DISK)).get)


def room_for(pieces: Iterable[bytes]) -> int:
    return sum(max(len(piece), _LEAST_ON_DISK) for piece in pieces)


@dataclass
class Pieces:
    core: Core

    async def put(self, source: str, pieces: Sequence[bytes]) -> None:
        """They are synced when it returns. One that was damaged is mended."""

        def keep(tx: Transaction, sha256: str, size: int) -> None:
            insert = "INSERT OR IGNORE INTO work_pieces (source, sha256, size) VALUES (?, ?, ?)"
            tx.execute(insert, (source, sha256, size))
            if tx.changes():
                self.core.blobs.keep(tx, sha256)
            _note_use(tx, source, [sha256])

        async def put_one(piece: bytes) -> None:
            async with self.core.blobs.receive(in_one_chunk(piece)) as blob:
                await self.core.db.write(partial(keep, sha256=blob.sha256, size=blob.size))

        for start in range(0, len(pieces), _AT_ONCE):
            await asyncio.gather(*map(put_one, pieces[start : start + _AT_ONCE]))

    def withdraw(self, tx: Transaction, source: str, digests: Iterable[str]) -> None:
        """Their blobs go too, unless an artifact or another source holds them."""
        for digest in digests:
            tx.execute("DELETE FROM work_pieces WHERE (source, sha256) = (?, ?)", (source, digest))
            if tx.changes():
                self.core.blobs.release(tx, digest)

    async def missing(self, source: str, artifact: str, digests: Sequence[str]) -> list[str]:
        """The pieces that a source must yet send. With none, they make up that artifact."""
        await self.core.db.write(partial(_note_use, source=source, digests=digests), heavy=True)
        sizes = await self.core.db.read(lambda db: _sizes(db, source, digests))
        if absent := [digest for digest in dict.fromkeys(digests) if digest not in sizes]:
            return absent
        if sum(map(sizes.__getitem__, digests)) > MAX_SNAPSHOT_BYTES:
            raise TooLarge(f"A snapshot may hold {MAX_SNAPSHOT_BYTES >> 30} GiB. Send less.")
        return await asyncio.to_thread(self._damaged, artifact, digests)

    def _damaged(self, artifact: str, digests: Sequence[str]) -> list[str]:
        whole = hashlib.sha256()
        damaged = []
        for digest in digests:
            try:
                whole.update(self.read(digest, artifact))
            except Damaged:
                damaged.append(digest)
        if not damaged and whole.hexdigest() != artifact:
            raise Invalid(f"The pieces do not make up the artifact {short(artifact)}.")
        return damaged

    async def join(
        self, kind: readers.Scope, source: str, artifact: str, digests: Sequence[str]
    ) -> Artifact:
        """Keep the artifact, once none of its pieces is `missing`."""

        def keep(tx: Transaction) -> int:
            sizes = _sizes(tx, source, digests)
            if len(sizes) < len(set(digests)):
                raise Invalid("Some pieces were removed meanwhile. Send them again.")
            size = sum(map(sizes.__getitem__, digests))
            insert = "INSERT OR IGNORE INTO work_artifacts (sha256, size) VALUES (?, ?)"
            tx.execute(insert, (artifact, size))
            if tx.changes():
                insert = "INSERT INTO work_piece_lists (artifact, list) VALUES (?, ?)"
                tx.execute(insert, (artifact, listing.sha256))
                for digest in (listing.sha256, *sizes):
                    self.core.blobs.keep(tx, digest)
            readers.add(tx, artifact, kind, source)
            return size

        async with self.core.blobs.receive(
            in_one_chunk(bytes.fromhex("".join(digests)))
        ) as listing:
            size = await self.core.db.write(keep)
        return Artifact(sha256=artifact, size=size, role="snapshot")

    async def of(self, artifact: str) -> list[str]:
        """An artifact that is kept whole is its own only piece."""
        listing = list_of(self.core.db.reader, artifact)
        return await self.listed(listing, artifact) if listing else [artifact]

    async def listed(self, listing: str, artifact: str) -> list[str]:
        data = await asyncio.to_thread(self.read, listing, artifact)
        if len(data) % _DIGEST_BYTES or len(data) > MAX_PIECES * _DIGEST_BYTES:
            raise Invalid("its artifact has no valid list of pieces")
        return data.hex(" ", _DIGEST_BYTES).split()

    def has(self, source: str, digest: str) -> bool:
        return bool(_sizes(self.core.db.reader, source, [digest]))

    def read(self, digest: str, artifact: str) -> bytes:
        """It blocks. `artifact` is named if the piece is damaged."""
        with self.core.blobs.open(digest, f"The artifact {short(artifact)}") as file:
            return file.read()

    async def stream(self, artifact: str) -> AsyncIterator[bytes]:
        def read_all(digests: list[str]) -> bytes:
            return b"".join(self.read(digest, artifact) for digest in digests)

        digests = await self.of(artifact)
        for start in range(0, len(digests), _AT_ONCE):
            yield await asyncio.to_thread(read_all, digests[start : start + _AT_ONCE])


def _note_use(tx: Transaction, source: str, digests: Sequence[str]) -> None:
    """So that no pruning takes a piece on which an upload counts."""
    tx.execute(
        "UPDATE work_pieces SET used_at = ?1 "
        "WHERE source = ?2 AND sha256 IN (SELECT value FROM json_each(?3))",
        (int(time.time()), source, json.dumps(digests)),
    )


def _sizes(db: Connection, source: str, digests: Sequence[str]) -> dict[str, int]:
    query = "SELECT sha256, size FROM work_pieces WHERE (source, sha256) = (?, ?)"
    return dict(db.executemany(query, [(source, digest) for digest in digests]))


async def in_one_chunk(data: bytes) -> AsyncIterator[bytes]:
    yield data
