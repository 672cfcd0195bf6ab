"""The `pods` slot: on this box's own pods without a trip through HTTP, or on a Solid server."""

from collections.abc import Callable

from agentbox.adapters.pods.solid import Documents, SolidDocuments
from agentbox.api.pod import Member
from agentbox.core.slots.pods import JSON_LD, Document
from agentbox.errors import NotFound
from agentbox.identity.did import did
from agentbox.pod import paths
from agentbox.pod.access import wac
from agentbox.pod.access.wac import Caller
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer
from agentbox.pod.store import Change
from agentbox.pod.upload import Upload


class LocalPods:
    def __init__(self, server: PodServer) -> None:
        self._server = server

    async def create(self, owner: str) -> None:
        await self._server.create(owner)

    async def read(self, caller: str, owner: str, path: str) -> Document:
        where = self._server.locate(owner, path)
        found = await self._server.reader.whole(Caller(did(caller)), where)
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
        written = await self._server.writer.put(
            Caller(did(caller)),
            self._server.locate(owner, path),
            Upload.of(body, content_type),
            Conditions(if_match, "*" if create_only else None),
        )
        return written.etag

    async def delete(self, caller: str, owner: str, path: str) -> None:
        where = self._server.locate(owner, path)
        await self._server.writer.delete(Caller(did(caller)), where, Conditions())

    async def members(self, caller: str, owner: str, container: str) -> list[str]:
        where = self._server.locate(owner, paths.as_container(container))
        return [m.path for m in await self._server.reader.members(Caller(did(caller)), where)]

    async def readable(self, caller: str, owner: str, container: str) -> dict[str, bool]:
        where = self._server.locate(owner, container)
        return await self._server.reader.readable(Caller(did(caller)), where)

    def watch(
        self, container: str, listener: Callable[[str, str], object], *, deletions: bool = False
    ) -> None:
        def hear(change: Change) -> None:
            if (deletions or change.kind != "Delete") and change.where.path.startswith(container):
                listener(change.where.pod, change.where.path)

        self._server.listeners.append(hear)


def stays_local(path: str) -> bool:
    """The box decides on access itself, so it keeps the ACLs and the WebID profile."""
    return paths.is_auxiliary(path) or path == paths.PROFILE


async def admit_deletion(server: PodServer, caller: Caller, where: Location) -> None:
    caller = await server.access.admit(caller, where, wac.WRITE)
    server.access.require(caller, where.at(paths.parent(where.path)), wac.WRITE)


async def list_elsewhere(
    server: PodServer, documents: Documents, caller: Caller, container: Location
) -> list[Member]:
    await server.access.admit(caller, container, wac.READ)
    try:
        return await documents.members(container)
    except NotFound:
        server.reader.find(container)  # One that the box has provided is there, though empty.
        return []


class ExternalPods(LocalPods):
    def __init__(self, server: PodServer, documents: SolidDocuments) -> None:
        super().__init__(server)
        self._documents = documents

    async def read(self, caller: str, owner: str, path: str) -> Document:
        if stays_local((where := self._server.locate(owner, path)).path):
            return await super().read(caller, owner, path)
        await self._server.access.admit(Caller(did(caller)), where, wac.READ)
        return await self._documents.read(where)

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
        if stays_local((where := self._server.locate(owner, path)).path):
            return await super().write(
                caller, owner, path, body, content_type, if_match=if_match, create_only=create_only
            )
        await self._server.access.admit(Caller(did(caller)), where, wac.WRITE)
        etag, _ = await self._documents.write(
            caller, where, body, content_type, if_match=if_match, create_only=create_only
        )
        return etag

    async def delete(self, caller: str, owner: str, path: str) -> None:
        if stays_local((where := self._server.locate(owner, path)).path):
            return await super().delete(caller, owner, path)
        await admit_deletion(self._server, Caller(did(caller)), where)
        return await self._documents.delete(caller, where)

    async def members(self, caller: str, owner: str, container: str) -> list[str]:
        where = self._server.locate(owner, paths.as_container(container))
        found = await list_elsewhere(self._server, self._documents, Caller(did(caller)), where)
        return [member.path for member in found]

    def watch(
        self, container: str, listener: Callable[[str, str], object], *, deletions: bool = False
    ) -> None:
        def hear(where: Location, deleted: bool) -> None:
            if (deletions or not deleted) and where.path.startswith(container):
                listener(where.pod, where.path)

        super().watch(container, listener, deletions=deletions)
        self._documents.listeners.append(hear)
