"""The `pods` slot: on this box's own pods without a trip through HTTP, or on a Solid server."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO

from agentbox.adapters.pods.solid import SolidDocuments
from agentbox.api.pod import Member
from agentbox.core.responses import MAX_BODY_BYTES
from agentbox.core.slots.pods import JSON_LD, Document, OpenDocument
from agentbox.core.slots.rewrite import ATTEMPTS
from agentbox.errors import Conflict, NotFound, PreconditionFailed
from agentbox.identity.did import did
from agentbox.pod import appending, paths
from agentbox.pod.access import wac
from agentbox.pod.access.wac import Caller
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer
from agentbox.pod.upload import Upload


@dataclass
class PodSlot:
    server: PodServer
    external: SolidDocuments | None
    is_for_guest: Callable[[], bool] = lambda: False

    async def create(self, owner: str) -> None:
        await self.server.create(owner)

    async def read(self, caller: str, owner: str, path: str) -> Document:
        where = self.server.locate(owner, path)
        if self.external and not stays_local(where.path):
            await self.server.access.admit(self._caller(caller), where, wac.READ)
            return await self.external.read(where)
        found = await self.server.reader.whole(self._caller(caller), where)
        return Document(found.body, found.content_type, found.etag)

    async def write(
        self,
        caller: str,
        owner: str,
        path: str,
        body: bytes,
        content_type: str = JSON_LD,
        *,
        if_match: str | None = None,
        create_only: bool = False,
    ) -> str:
        where = self.server.locate(owner, path)
        conditions = Conditions(if_match, "*" if create_only else None)
        if self.external and not stays_local(where.path):
            await self.server.access.admit(self._caller(caller), where, wac.WRITE)
            etag, _ = await self.external.write(caller, where, body, content_type, conditions)
            return etag
        upload = Upload.of(body, content_type)
        written = await self.server.writer.put(self._caller(caller), where, upload, conditions)
        return written.etag

    async def append(self, caller: str, owner: str, path: str, added: bytes) -> None:
        where = self.server.locate(owner, path)
        if self.external and not stays_local(where.path):
            await append_external(self.server, self.external, self._caller(caller), where, added)
        else:
            await self.server.writer.append(self._caller(caller), where, added, Conditions())

    async def open(self, caller: str, owner: str, path: str) -> OpenDocument:
        where = self.server.locate(owner, path)
        if self.external or paths.is_container(where.path):
            read = await self.read(caller, owner, path)
            return OpenDocument(BytesIO(read.body), len(read.body), read.content_type, read.etag)
        await self.server.access.admit(self._caller(caller), where, wac.READ)
        found = self.server.reader.as_stored(where, self.server.reader.find(where))
        file = found.file or BytesIO(found.body)
        return OpenDocument(file, found.size, found.content_type, found.etag)

    async def write_stream(
        self, caller: str, owner: str, path: str, chunks: AsyncIterator[bytes], content_type: str
    ) -> None:
        upload = Upload(content_type, chunks)
        if self.external:
            body = await upload.read(MAX_BODY_BYTES, "A document in an external pod")
            await self.write(caller, owner, path, body, content_type)
        else:
            where = self.server.locate(owner, path)
            await self.server.writer.put(self._caller(caller), where, upload, Conditions())

    async def delete(self, caller: str, owner: str, path: str) -> None:
        where = self.server.locate(owner, path)
        if self.external and not stays_local(where.path):
            await admit_deletion(self.server, self._caller(caller), where)
            await self.external.delete(caller, where)
        else:
            await self.server.writer.delete(self._caller(caller), where, Conditions())

    async def members(self, caller: str, owner: str, container: str) -> list[str]:
        where = self.server.locate(owner, paths.as_container(container))
        if self.external:
            found = await list_external(self.server, self.external, self._caller(caller), where)
        else:
            found = await self.server.reader.members(self._caller(caller), where)
        return [member.path for member in found]

    async def readable(self, caller: str, owner: str, container: str) -> dict[str, bool]:
        where = self.server.locate(owner, container)
        return await self.server.reader.readable(self._caller(caller), where)

    def watch(
        self, container: str, listener: Callable[[str, str], object], *, deletions: bool = False
    ) -> None:
        def hear(where: Location, deleted: bool) -> None:
            if (deletions or not deleted) and where.path.startswith(container):
                listener(where.pod, where.path)

        self.server.listeners.append(lambda change: hear(change.where, change.kind == "Delete"))
        if self.external:
            self.external.listeners.append(hear)

    def _caller(self, key: str) -> Caller:
        return Caller(did(key), for_guest=self.is_for_guest())


def stays_local(path: str) -> bool:
    """The box decides on access itself, so it keeps the ACLs and the WebID profile."""
    return paths.is_auxiliary(path) or path == paths.PROFILE


async def admit_deletion(server: PodServer, caller: Caller, where: Location) -> None:
    caller = await server.access.admit(caller, where, wac.WRITE)
    server.access.require(caller, where.at(paths.parent(where.path)), wac.WRITE)
    if paths.is_container(where.path):  # The answer tells whether it is empty.
        server.access.require(caller, where, wac.READ)


async def append_external(
    server: PodServer,
    documents: SolidDocuments,
    caller: Caller,
    where: Location,
    added: bytes,
    if_match: str | None = None,
) -> tuple[str, bool]:
    """The new ETag, and whether the file is new."""
    caller = await server.access.admit(caller, where, wac.APPEND)
    appending.require_file(where.path)
    for _ in range(ATTEMPTS):
        old = None
        with suppress(NotFound):
            old = await documents.read(where)
        if if_match and (old is None or if_match not in ("*", old.etag)):
            raise PreconditionFailed("The resource has changed or is gone. Read it again.")
        needed = appending.mode_needed(where.path, old.content_type if old else None)
        server.access.require(caller, where, needed)
        body = appending.joined(where.path, old.body if old else b"", added)
        content_type = old.content_type if old else appending.text_type(where.path)
        only = Conditions(if_match=old.etag) if old else Conditions(if_none_match="*")
        with suppress(PreconditionFailed):
            return await documents.write(caller.key, where, body, content_type, only)
    raise Conflict(f"{where.path} keeps changing under other writers. Try again.")


async def list_external(
    server: PodServer, documents: SolidDocuments, caller: Caller, container: Location
) -> list[Member]:
    await server.access.admit(caller, container, wac.READ)
    try:
        return await documents.members(container)
    except NotFound:
        server.reader.find(container)  # One that the box has provided is there, though empty.
        return []
