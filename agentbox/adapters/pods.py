"""The `pods` slot, served by this box's own pods without a trip through HTTP."""

from collections.abc import Callable

from agentbox.identity.did import did
from agentbox.pod import paths
from agentbox.pod.conditions import Conditions
from agentbox.pod.server import PodServer
from agentbox.pod.store import Change
from agentbox.pod.upload import Upload
from agentbox.pod.wac import Caller
from agentbox.runtime.slots.pods import JSON_LD, Document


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
