"""The pods' tables. Callers have checked access; this keeps quota, blobs and containment right."""

import asyncio
import random
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import apsw
import msgspec
from msgspec import Struct

from agentbox.errors import Damaged, NotFound, StorageFull, TooLarge
from agentbox.identity.did import parse_key
from agentbox.pod import media, paths
from agentbox.pod.access.wac import Rule
from agentbox.pod.paths import Location
from agentbox.storage.blobs import Blobs
from agentbox.storage.database import Database, Transaction

MAX_RDF_BYTES = 16 * 1024 * 1024
MINIMUM_CHARGE = 256  # Bytes of quota for any resource, or empty ones would fill the disk.

_COLUMNS = "version, modified, content_type, size, blob, bases, body, crc"
_AT = "pod = ? AND parent = ? AND name = ?"
_IS_MEMBER = f"name NOT GLOB '*{paths.ACL}' AND name NOT GLOB '*{paths.DESCRIPTION}'"
# With IN, SQLite would build a table of the names each time.
_IS_TAKEN = "SELECT " + " OR ".join(
    f"EXISTS (SELECT 1 FROM pod_resources WHERE pod = ?1 AND parent = ?2 AND name = ?3 || '{end}')"
    for end in ("", "/", *paths.AUXILIARY)
)


class Content(Struct, frozen=True):
    """What is to be stored. A large body is in `blob`, and `body` is then empty."""

    content_type: str
    size: int = 0
    body: bytes = b""
    blob: str | None = None
    bases: str = ""
    rules: tuple[Rule, ...] | None = None


class Resource(Struct, frozen=True):
    version: str
    modified: int
    content_type: str
    size: int
    blob: str | None
    bases: str
    body: bytes
    crc: int

    def checked_body(self, label: str) -> bytes:
        if zlib.crc32(self.body) != self.crc:
            raise Damaged(f"{label} is damaged. Store it again, or take it from a backup.")
        return self.body


class Change(Struct, frozen=True):
    kind: str
    """Create, Update or Delete."""
    where: Location
    version: str | None
    container_version: str | None


EMPTY_CONTAINER = Content(media.TURTLE)


class Store:
    def __init__(self, db: Database, blobs: Blobs, quota: int) -> None:
        self._db, self.blobs, self.quota = db, blobs, quota
        self._ids: dict[str, int] = dict(db.reader.execute("SELECT owner, id FROM pods"))
        self._acls: dict[str, dict[str, tuple[Rule, ...]]] = {}
        self.listeners: list[Callable[[Change], None]] = []
        """Each hears of a change once it is committed."""

    def has_pod(self, pod: str) -> bool:
        return pod in self._ids

    def owner(self, typed: str) -> str:
        """The hex form of a key that has a pod."""
        if (key := parse_key(typed)) not in self._ids:
            raise NotFound("That key has no pod here. `agentbox status` lists the box's keys.")
        return key

    def acls(self, pod: str) -> Mapping[str, tuple[Rule, ...]]:
        """The committed rules of each ACL in a pod, by its path."""
        if pod not in self._acls and pod in self._ids:
            rows = self._db.reader.execute(
                "SELECT parent || name, rules FROM pod_resources INDEXED BY pod_acls "
                "WHERE pod = ? AND rules IS NOT NULL",
                (self._ids[pod],),
            )
            self._acls[pod] = {path: _decode_rules(rules) for path, rules in rows}
        return self._acls.get(pod, {})

    def get(self, where: Location, tx: Transaction | None = None) -> Resource | None:
        row = (tx or self._db.reader).execute(
            f"SELECT {_COLUMNS} FROM pod_resources WHERE {_AT}", self._key(where)
        )
        return Resource(*found) if (found := row.get) else None

    def rules(self, where: Location) -> tuple[Rule, ...] | None:
        """An ACL's rules, at least as new as what `get` gave; `acls` may trail a commit briefly."""
        sql = f"SELECT rules FROM pod_resources WHERE {_AT}"
        stored = self._db.reader.execute(sql, self._key(where)).get
        return None if stored is None else _decode_rules(stored)

    def is_taken(self, tx: Transaction, where: Location) -> bool:
        """Whether a name is in use, with or without a slash, or has a sidecar waiting for it."""
        pod, parent, name = self._key(where)
        return bool(tx.execute(_IS_TAKEN, (pod, parent, name.removesuffix("/"))).get)

    async def rdf_body(self, resource: Resource, label: str = "This document") -> bytes:
        """The body of a resource that was just read, for parsing."""
        if resource.size > MAX_RDF_BYTES:
            raise TooLarge(f"RDF over {MAX_RDF_BYTES} bytes is only stored and served. Split it.")
        return await self.body(resource, label)

    async def body(self, resource: Resource, label: str) -> bytes:
        """The body of a resource that was just read, and whose size has been checked."""
        if resource.blob is None:
            return resource.checked_body(label)
        with self.blobs.open(resource.blob, label) as file:
            return await asyncio.to_thread(file.read)

    def members(
        self, container: Location, after: str, limit: int, tx: Transaction | None = None
    ) -> list[tuple[str, str, int, int]]:
        """The name, content type, size and time of the members that follow a name."""
        rows = (tx or self._db.reader).execute(
            "SELECT name, content_type, size, modified FROM pod_resources "
            f"WHERE pod = ? AND parent = ? AND name > ? AND {_IS_MEMBER} ORDER BY name LIMIT ?",
            (self._ids[container.pod], container.path, after, limit),
        )
        return list(rows)

    def everything(self, reader: apsw.Connection, pod: str) -> Iterator[tuple[str, Resource]]:
        """Each resource with its path, containers before their members."""
        rows = reader.execute(
            f"SELECT parent || name, {_COLUMNS} FROM pod_resources "
            "WHERE pod = ? ORDER BY parent, name",
            (self._ids[pod],),
        )
        return ((path, Resource(*columns)) for path, *columns in rows)

    def room(self, pod: str) -> int:
        used = self._db.reader.execute("SELECT used FROM pods WHERE owner = ?", (pod,)).get
        return self.quota - int(used)

    def full(self) -> StorageFull:
        return StorageFull(
            f"This would take the pod past its quota of {self.quota} bytes. "
            "Delete something, or ask the operator to raise pod.quota_bytes."
        )

    def add_pod(self, tx: Transaction, pod: str, resources: Mapping[str, Content]) -> bool:
        """Make a pod with its first resources, unless it exists."""
        pod_id = tx.execute(
            "INSERT OR IGNORE INTO pods (owner, used) VALUES (?, ?) RETURNING id",
            (pod, sum(_charge(content.size) for content in resources.values())),
        ).get
        if pod_id is None:
            return False
        for path, content in resources.items():
            self._insert(tx, (pod_id, *_split(path)), content)
        tx.after_commit(lambda: self._ids.update({pod: pod_id}))
        return True

    def put(
        self,
        tx: Transaction,
        where: Location,
        content: Content,
        old: Resource | None,
        *,
        past_quota: bool = False,
    ) -> str:
        """Store a resource whose container exists, and give its new version."""
        key = self._key(where)
        if growth := _charge(content.size) - (_charge(old.size) if old else 0):
            tx.execute(
                "UPDATE pods SET used = used + ?1 WHERE id = ?2 AND (?3 OR used + ?1 <= ?4)",
                (growth, key[0], past_quota or growth < 0, self.quota),
            )
            if not tx.changes():
                raise self.full()
        version = self._insert(tx, key, content)
        if content.blob:
            self.blobs.keep(tx, content.blob)
        if old and old.blob:
            self.blobs.release(tx, old.blob)
        self._changed(tx, "Update" if old else "Create", where, version, content.rules)
        return version

    def delete(self, tx: Transaction, where: Location, old: Resource) -> None:
        """Remove a document or an empty container, and its sidecars."""
        key = self._key(where)
        tx.execute(f"DELETE FROM pod_resources WHERE {_AT}", key)
        tx.execute("UPDATE pods SET used = used - ? WHERE id = ?", (_charge(old.size), key[0]))
        if old.blob:
            self.blobs.release(tx, old.blob)
        self._changed(tx, "Delete", where, None, None)
        sidecars = [where.path.removesuffix("/") + suffix for suffix in paths.AUXILIARY]
        if paths.is_container(where.path):
            inside = "SELECT parent || name FROM pod_resources WHERE pod = ? AND parent = ?"
            sidecars += [path for (path,) in tx.execute(inside, (key[0], where.path))]
        for path in sidecars:
            if sidecar := self.get(where.at(path), tx):
                self.delete(tx, where.at(path), sidecar)

    def _key(self, where: Location) -> tuple[int, str, str]:
        return self._ids.get(where.pod, 0), *_split(where.path)

    def _insert(self, tx: Transaction, key: tuple[int, str, str], content: Content) -> str:
        version = _new_version()
        rules = None if content.rules is None else msgspec.json.encode(content.rules)
        crc = zlib.crc32(content.body)
        described = (content.content_type, content.size, content.blob, content.bases)
        tx.execute(
            f"INSERT OR REPLACE INTO pod_resources (pod, parent, name, {_COLUMNS}, rules) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*key, version, int(time.time()), *described, content.body, crc, rules),
        )
        return version

    def _changed(
        self,
        tx: Transaction,
        kind: str,
        where: Location,
        version: str | None,
        rules: tuple[Rule, ...] | None,
    ) -> None:
        container_version = None
        if where.path != "/" and not paths.is_auxiliary(where.path):
            container_version = _new_version()
            container = self._key(where.at(paths.parent(where.path)))
            tx.execute(
                f"UPDATE pod_resources SET version = ?, modified = ? WHERE {_AT}",
                (container_version, int(time.time()), *container),
            )

        def announce() -> None:
            if (acls := self._acls.get(where.pod)) is not None:
                if rules is None:
                    acls.pop(where.path, None)
                else:
                    acls[where.path] = rules
            change = Change(kind, where, version, container_version)
            for listener in self.listeners:
                listener(change)

        tx.after_commit(announce)


@lru_cache(maxsize=256)  # Documents with equal ACLs then share one copy in memory.
def _decode_rules(stored: bytes) -> tuple[Rule, ...]:
    return msgspec.json.decode(stored, type=tuple[Rule, ...])


def _split(path: str) -> tuple[str, str]:
    parent = paths.parent(path)
    return parent, path[len(parent) :]


def _charge(size: int) -> int:
    return max(size, MINIMUM_CHARGE)


def _new_version() -> str:
    return f"{random.getrandbits(64):016x}"
