"""Changing resources. Access, conditions, quota and the activity record are one transaction."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from posixpath import splitext
from typing import Any
from weakref import WeakValueDictionary

from msgspec import Struct

from agentbox.core.core import Core
from agentbox.core.offload.worker import Offload
from agentbox.errors import AgentboxError, Conflict, NotFound, TooLarge, UnsupportedMediaType
from agentbox.pod import appending, media, paths
from agentbox.pod.access import acl_documents, wac
from agentbox.pod.access.issuer_guard import IssuerGuard
from agentbox.pod.access.permissions import Access
from agentbox.pod.access.wac import Caller
from agentbox.pod.contents import Contents
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.paths import Location
from agentbox.pod.reader import MAX_WHOLE_BYTES
from agentbox.pod.store import EMPTY_CONTAINER, MAX_RDF_BYTES, Content, Resource, Store
from agentbox.pod.upload import Upload, UploadReceiver
from agentbox.storage.database import Transaction

MAX_PATCH_BYTES = 4 * 1024 * 1024
MAX_SLUG_LENGTH = 200
REWRITE_ATTEMPTS = 8


class MethodNotAllowed(AgentboxError):
    status = 405
    code = "method-not-allowed"


class _Overtaken(Exception):
    """Another write landed between reading a resource and storing what was made of it."""


class Written(Struct, frozen=True):
    where: Location
    etag: str
    created: bool
    delegated: bool = False


class Writer:
    def __init__(self, core: Core, store: Store, access: Access, offload: Offload) -> None:
        self._core, self._store, self._access, self._offload = core, store, access, offload
        self._uploads = UploadReceiver(store)
        self._contents = Contents(store, offload, core.addresses.bases)
        self._issuers = IssuerGuard(core.operator, store, offload)
        self._rewriting: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def put(
        self, caller: Caller, where: Location, upload: Upload, conditions: Conditions
    ) -> Written:
        caller = await self._access.admit(caller, where, wac.WRITE)
        async with AsyncExitStack() as held:
            if paths.is_acl(where.path):
                media_type = media.essence(upload.content_type)
                body = await upload.read(acl_documents.MAX_BYTES, "An ACL")
                if delegation := acl_documents.delegation_in(body, media_type):
                    return await self._delegate(caller, where, delegation, conditions)
                former = upload.former_bases
                content = await self._contents.access_list(body, upload.content_type, where, former)
            else:
                content = await self._receive(upload, where, held)
                await self._issuers.check(caller, where, content)

            def put(tx: Transaction) -> Written:
                old = self._checked(tx, caller, where, [wac.WRITE], conditions)
                return self._store_at(tx, caller, where, content, old, upload.former_bases)

            return await self._core.db.write(put)

    async def post(
        self,
        caller: Caller,
        container: Location,
        upload: Upload,
        conditions: Conditions,
        *,
        slug: str = "",
        as_container: bool = False,
    ) -> Written:
        caller = await self._access.admit(caller, container, wac.APPEND)
        if not paths.is_container(container.path):
            self._existing(caller, container)
            raise MethodNotAllowed("POST adds to a container. Change a document by PUT or PATCH.")
        slash = "/" if as_container else ""
        names = [container.at(paths.canonical(container.path + n + slash)) for n in _names(slug)]
        names = [name for name in names if not self._issuers.applies(caller, name)]
        async with AsyncExitStack() as held:
            content = await self._receive(upload, names[-1], held)

            def post(tx: Transaction) -> Written:
                self._access.require(caller, container, wac.APPEND)
                conditions.check_write(self._existing(caller, container, tx))
                where = next(name for name in names if not self._store.is_taken(tx, name))
                self._access.claim(tx, caller, where)
                return self._store_at(tx, caller, where, content, None)

            return await self._core.db.write(post)

    async def patch(
        self, caller: Caller, where: Location, upload: Upload, conditions: Conditions
    ) -> Written:
        caller = await self._access.admit(caller, where, wac.APPEND)
        patch_type = media.essence(upload.content_type)
        if patch_type == media.APPENDED_TEXT:
            added = await upload.read(MAX_PATCH_BYTES, "A patch")
            return await self.append(caller, where, added, conditions)
        if patch_type not in media.PATCHES:
            raise UnsupportedMediaType(f"Send a patch as {' or '.join(media.PATCHES)}.")
        from agentbox.pod.rdf import jobs

        patch = await upload.read(MAX_PATCH_BYTES, "A patch")
        needed = await self._offload.run(jobs.patch_modes, patch, patch_type, where.url)
        for mode in needed:  # Before it is applied, since a failure would reveal content.
            self._access.require(caller, where, mode)

        async def patched(old: Resource | None, held: AsyncExitStack) -> Content:
            conditions.check_write(old)
            body, content_type = await self._contents.patched(where, old, patch, patch_type)
            if paths.is_acl(where.path):
                return await self._contents.access_list(body, content_type, where)
            if paths.is_container(where.path):
                return await self._contents.container(body, content_type, where, whole=True)
            content = await self._uploads.receive(Upload.of(body, content_type), where, held)
            await self._issuers.check(caller, where, content)
            return content

        return await self._rewrite(caller, where, [wac.APPEND, *needed], conditions, patched)

    async def append(
        self, caller: Caller, where: Location, added: bytes, conditions: Conditions
    ) -> Written:
        caller = await self._access.admit(caller, where, wac.APPEND)
        appending.require_file(where.path)

        async def appended(old: Resource | None, held: AsyncExitStack) -> Content:
            needed = appending.mode_needed(where.path, old.content_type if old else None)
            self._access.require(caller, where, needed)
            if old and old.size > MAX_WHOLE_BYTES:
                raise TooLarge(f"{where.path} is over {MAX_WHOLE_BYTES} bytes. Start another file.")
            before = await self._store.body(old, where.path) if old else b""
            body = appending.joined(where.path, before, added)
            content_type = old.content_type if old else appending.text_type(where.path)
            if paths.is_acl(where.path):
                return await self._contents.access_list(body, content_type, where)
            content = await self._uploads.receive(Upload.of(body, content_type), where, held)
            await self._issuers.check(caller, where, content)
            return content

        return await self._rewrite(caller, where, [wac.APPEND], conditions, appended)

    async def delete(self, caller: Caller, where: Location, conditions: Conditions) -> None:
        caller = await self._access.admit(caller, where, wac.WRITE)
        if paths.is_permanent(where.path):
            raise MethodNotAllowed("A pod's root and its ACL cannot be deleted.")
        self._issuers.check_deletion(caller, where)

        def delete(tx: Transaction) -> None:
            self._access.require(caller, where, wac.WRITE)
            if not paths.is_auxiliary(where.path):
                self._access.require(caller, where.at(paths.parent(where.path)), wac.WRITE)
            if paths.is_container(where.path):  # The answer tells whether it is empty.
                self._access.require(caller, where, wac.READ)
            old = self._existing(caller, where, tx)
            self._access.claim(tx, caller, where)
            conditions.check_write(old)
            if self._store.members(where, "", 1, tx):
                raise Conflict(f"{where.path} is not empty. Delete its members first.")
            self._store.delete(tx, where, old)
            self._record(tx, caller, "delete", where)

        await self._core.db.write(delete)

    def provide(self, tx: Transaction, container: Location) -> None:
        """Make a container for the box's own purposes, which a full pod must not hinder."""
        self._make_containers(tx, self._missing(tx, container), past_quota=True)

    def _missing(self, tx: Transaction, container: Location) -> list[Location]:
        """Which of a container and those above it do not exist yet, nearest first."""
        found = []
        while container.path and not self._store.get(container, tx):
            found.append(container)
            container = container.at(paths.parent(container.path))
        return found

    def _make_containers(
        self, tx: Transaction, missing: Sequence[Location], *, past_quota: bool = False
    ) -> None:
        self._refuse_twins(tx, missing)
        for container in reversed(missing):
            self._store.put(tx, container, EMPTY_CONTAINER, None, past_quota=past_quota)

    def _refuse_twins(self, tx: Transaction, new: Sequence[Location]) -> None:
        """Solid Protocol, URI Slash Semantics."""
        for where in new:
            twin = paths.twin(where.path)
            if self._store.get(where.at(twin), tx):
                raise Conflict(f"{twin} exists, so {where.path} cannot. Choose another name.")

    async def _receive(self, upload: Upload, where: Location, held: AsyncExitStack) -> Content:
        if paths.is_container(where.path):
            body = await upload.read(MAX_RDF_BYTES, "A container's description")
            return await self._contents.container(body, upload.content_type, where)
        media_type = media.essence(upload.content_type)
        if paths.is_auxiliary(where.path) and media_type not in media.RDF:
            raise UnsupportedMediaType(f"A description is RDF. Send it as {media.TURTLE}.")
        return await self._uploads.receive(upload, where, held)

    async def _delegate(
        self,
        caller: Caller,
        where: Location,
        delegation: acl_documents.Delegation,
        conditions: Conditions,
    ) -> Written:
        async def delegated(*_: object) -> Content:
            return self._contents.delegated(delegation, where)

        written = await self._rewrite(caller, where, [wac.WRITE], conditions, delegated)
        return Written(where, written.etag, written.created, delegated=True)

    async def _rewrite(
        self,
        caller: Caller,
        where: Location,
        needed: Sequence[str],
        conditions: Conditions,
        make: Callable[[Resource | None, AsyncExitStack], Awaitable[Content]],
    ) -> Written:
        """Store what `make` makes of a resource, and start over if a PUT gets in between."""

        def store(seen: Resource | None, content: Content, tx: Transaction) -> Written:
            old = self._checked(tx, caller, where, needed, conditions)
            if old != seen:
                raise _Overtaken
            return self._store_at(tx, caller, where, content, old)

        async with self._rewriting.setdefault(where.name, asyncio.Lock()):
            for _ in range(REWRITE_ATTEMPTS):
                async with AsyncExitStack() as held:
                    seen = self._store.get(where)
                    content = await make(seen, held)
                    try:
                        return await self._core.db.write(partial(store, seen, content))
                    except _Overtaken:
                        continue
        raise Conflict(f"{where.path} keeps changing under other writers. Try again.")

    def _checked(
        self,
        tx: Transaction,
        caller: Caller,
        where: Location,
        needed: Sequence[str],
        conditions: Conditions,
    ) -> Resource | None:
        """What is at a path that is about to be written. Its containers exist afterwards."""
        for mode in needed:
            self._access.require(caller, where, mode)
        self._access.claim(tx, caller, where)
        if (old := self._store.get(where, tx)) is None:
            containers = self._missing(tx, where.at(paths.parent(where.path)))
            itself = [] if paths.is_auxiliary(where.path) else [where]
            self._access.require_creation(caller, where, [*itself, *containers])
            self._refuse_twins(tx, itself)
            self._make_containers(tx, containers)
        conditions.check_write(old)
        return old

    def _existing(self, caller: Caller, where: Location, tx: Transaction | None = None) -> Resource:
        if (found := self._store.get(where, tx)) is None:
            self._access.require(caller, where, wac.READ)
            raise NotFound(f"There is no {where.path} in this pod. Check the path.")
        return found

    def _store_at(
        self,
        tx: Transaction,
        caller: Caller,
        where: Location,
        content: Content,
        old: Resource | None,
        former_bases: Sequence[str] = (),
    ) -> Written:
        content = self._contents.with_bases(content, where, old, former_bases)
        # A full pod must not stop its owner from shutting someone out.
        repairing = content.rules is not None and self._access.owns(caller, where.pod)
        version = self._store.put(tx, where, content, old, past_quota=repairing)
        self._record(tx, caller, "write", where, version=version, size=content.size)
        return Written(where, f'"{version}"', created=old is None)

    def _record(
        self, tx: Transaction, caller: Caller, verb: str, where: Location, **details: Any
    ) -> None:
        if caller.agent and not caller.key:
            details["webid"] = caller.agent
        self._core.activity.record(tx, caller.key, verb, where.name, **details)


def _names(slug: str) -> list[str]:
    """Names to try for a new member: the one asked for, if it is allowed, and a random one."""
    unique = secrets.token_hex(8)
    name = paths.escape(slug.strip().strip("/").replace("/", "-"))
    if not name.strip(".") or len(name) > MAX_SLUG_LENGTH or paths.is_auxiliary(name):
        return [unique]
    stem, ending = splitext(name)
    return [name, f"{stem}-{unique}{ending}"]
