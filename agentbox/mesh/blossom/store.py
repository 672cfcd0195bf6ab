"""Shared files: each has one holder, a secret link, a place in the holder's quota, and an end.

Phone apps download with no signature, and a digest is no credential: others may know it, or guess
it. So a file's link holds a random secret, which works for as long as the holder's grant does.
"""

import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec
from apsw import Connection
from msgspec import Struct

from agentbox.api import blossom as api
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound, TooLarge
from agentbox.identity.rights import Terms
from agentbox.jobs.job import DAY_SECONDS
from agentbox.storage.blobs import Blob
from agentbox.storage.database import Transaction

LEAST_BYTES = 64 * 1024
"""A file counts as at least this much, so that a quota bounds their number too."""
_COLUMNS = "id, holder, sha256, size, media_type, answers, secret, sources, stored_at, expires_at"


class SharedFile(Struct, frozen=True):
    id: int
    holder: str
    sha256: str
    size: int
    media_type: str
    answers: str
    secret: str
    sources: str
    stored_at: int
    expires_at: int

    @property
    def sent(self) -> bool:
        return bool(self.answers)

    @property
    def name(self) -> str:
        """Apps tell how to show a link from its ending (BUD-02)."""
        import mimetypes

        ending = mimetypes.guess_extension(self.media_type.partition(";")[0])
        return self.sha256 + (ending or ".bin")

    def link(self, base: str) -> str:
        return f"{base}/files/{self.secret}/{self.name}"


@dataclass
class SharedFiles(Part):
    core: Core
    _arriving: Counter[str] = field(default_factory=Counter)

    def by_link(self, secret: str, sha256: str) -> SharedFile | None:
        return self._live("(secret, sha256) = (?, ?)", secret, sha256)

    def by_digest(self, holder: str, sha256: str) -> SharedFile | None:
        return self._live("(holder, sha256) = (?, ?)", holder, sha256)

    def held_by(self, holder: str) -> list[SharedFile]:
        """Newest first."""
        held = _select(self.core.db.reader, "holder = ? ORDER BY id DESC", holder)
        return list(filter(self._is_live, held))

    def check_room(self, holder: str, size: int, sha256: str = "") -> None:
        """Uploads under way count too, or together they could fill the disk."""
        used = _used(self.core.db.reader, holder, sent=False, apart_from=sha256)
        quota = self.core.settings.blossom.quota_bytes
        if used + self._arriving[holder] + max(size, LEAST_BYTES) > quota:
            raise TooLarge(
                f"This key's uploads may take {quota} bytes, and {used} are in use. Delete some, "
                "or ask the operator to raise blossom.quota_bytes."
            )

    @contextmanager
    def room_for(self, holder: str, size: int, sha256: str) -> Iterator[None]:
        self.check_room(holder, size, sha256)
        charge = Counter({holder: max(size, LEAST_BYTES)})
        self._arriving += charge
        try:
            yield
        finally:
            self._arriving -= charge

    def add(
        self,
        tx: Transaction,
        holder: str,
        sources: Terms,
        blob: Blob,
        media_type: str,
        answers: str = "",
    ) -> SharedFile:
        """The same bytes again keep their link, and their time starts anew."""
        now = int(time.time())
        until = now + self.core.settings.blossom.keep_days * DAY_SECONDS
        secret = secrets.token_urlsafe(16)
        self.core.blobs.keep(tx, blob.sha256)
        for earlier in _select(tx, "(holder, sha256) = (?, ?)", holder, blob.sha256):
            secret = earlier.secret if self._is_live(earlier) else secret
            self.remove(tx, earlier)
        if answers:
            self._make_room(tx, holder, max(blob.size, LEAST_BYTES))
        row = (holder, blob.sha256, blob.size, media_type, answers, secret, " ".join(sources))
        tx.execute(
            f"INSERT INTO shared_files ({_COLUMNS}) VALUES (NULL{', ?' * 9})", (*row, now, until)
        )
        return SharedFile(tx.last_insert_rowid(), *row, now, until)

    def remove(self, tx: Transaction, file: SharedFile) -> None:
        tx.execute("DELETE FROM shared_files WHERE id = ?", (file.id,))
        if tx.changes():
            self.core.blobs.release(tx, file.sha256)

    def remove_answer(self, tx: Transaction, holder: str, message_id: str) -> None:
        for file in _select(tx, "(holder, answers) = (?, ?)", holder, message_id):
            self.remove(tx, file)

    def _make_room(self, tx: Transaction, holder: str, size: int) -> None:
        """What the box sent is only a copy, so the oldest gives way to a new answer."""
        excess = _used(tx, holder, sent=True) + size - self.core.settings.blossom.quota_bytes
        sent = "holder = ? AND answers != '' AND expires_at > ? ORDER BY id"
        for file in _select(tx, sent, holder, int(time.time())) if excess > 0 else ():
            if excess > 0:
                self.remove(tx, file)
                excess -= max(file.size, LEAST_BYTES)

    def _live(self, where: str, *values: str) -> SharedFile | None:
        return next(filter(self._is_live, _select(self.core.db.reader, where, *values)), None)

    def _is_live(self, file: SharedFile) -> bool:
        is_due = file.expires_at <= time.time()
        return not is_due and self.core.grants.stand(tuple(file.sources.split()))

    @api.ListSharedFiles.handler
    async def _list(self, _: str, asked: api.ListSharedFiles) -> list[api.SharedFileInfo]:
        onward = "expires_at > ? AND id > ? ORDER BY id LIMIT ?"
        page = _select(self.core.db.reader, onward, int(time.time()), asked.after, asked.limit)
        return list(map(_info, page))

    @api.RemoveSharedFile.handler
    async def _remove(self, _: str, order: api.RemoveSharedFile) -> api.SharedFileInfo:
        def remove(tx: Transaction) -> api.SharedFileInfo:
            if not (found := _select(tx, "id = ?", order.id)):
                raise NotFound("No shared file has that id. `agentbox blossom list` shows them.")
            self.remove(tx, found[0])
            return _info(found[0])

        return await self.core.db.write(remove)


def _select(db: Connection, clauses: str, *values: str | int) -> list[SharedFile]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM shared_files WHERE {clauses}", values)
    return [SharedFile(*row) for row in rows]


def _used(db: Connection, holder: str, *, sent: bool, apart_from: str = "") -> int:
    total = "SELECT total(max(size, ?)) FROM shared_files WHERE holder = ? AND (answers != '') = ?"
    values = (LEAST_BYTES, holder, sent, apart_from, time.time())
    return int(db.execute(f"{total} AND sha256 != ? AND expires_at > ?", values).get)


def _info(file: SharedFile) -> api.SharedFileInfo:
    return msgspec.convert(file, api.SharedFileInfo, from_attributes=True)
