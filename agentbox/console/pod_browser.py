"""Finding, viewing and deleting what is in the box's pods, with the operator's own access."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agentbox.api import pod_browser as api
from agentbox.api.previews import Preview
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.documents.preview import entries_in, preview
from agentbox.documents.reader import Documents
from agentbox.errors import AgentboxError, Invalid, NotFound
from agentbox.identity.did import did
from agentbox.mesh.peer_pods import PeerPods
from agentbox.pod import listing, media, paging, paths
from agentbox.pod.access.wac import Caller
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer

_NOTE_BYTES = 64_000
_DELETED_AT_ONCE = 100
"""They share a commit."""


@dataclass
class PodBrowser(Part):
    core: Core
    server: PodServer
    pods: Pods
    peer_pods: PeerPods
    documents: Documents

    @api.SearchContainer.handler
    async def _search(self, caller: str, asked: api.SearchContainer) -> api.MemberPage:
        where = self.peer_pods.locate(caller, asked.owner or "", paths.as_container(asked.path))
        if not self.peer_pods.peer_at(where):
            where = self.server.named(where.pod, where.path)
        after = asked.after and paths.canonical(asked.after)
        batches = self._batches(caller, where)
        text_of = partial(self._note_in, caller, where)
        return await paging.page(batches, text_of, where.path, asked.query, after, asked.limit)

    async def _batches(self, caller: str, where: Location) -> AsyncIterator[list[listing.Row]]:
        asker = Caller(did(caller))
        if self.peer_pods.peer_at(where):
            members = await self.peer_pods.members(caller, where)
        elif external := self.server.resources.external:  # A Solid server lists all or nothing.
            members = await external.members(asker, where)
        else:
            async for batch in self.server.reader.batches(asker, where):
                yield batch
            return
        start = len(where.path)
        yield [(m.path[start:], m.content_type, m.size, m.modified) for m in members]

    async def _note_in(self, caller: str, container: Location, row: listing.Row) -> str:
        """On another server each note would cost a request, so there they go by their names."""
        name, content_type, size, _ = row
        may_be_note = content_type.startswith(media.JSON_LD) and size <= _NOTE_BYTES
        if not may_be_note or self.server.resources.external or self.peer_pods.peer_at(container):
            return ""
        await asyncio.sleep(0)
        try:
            document = await self.pods.read(caller, container.pod, container.path + name)
        except AgentboxError:
            return ""
        return "\n".join(entry.text for entry in entries_in(document.body))

    @api.PreviewDocument.handler
    async def _preview(self, caller: str, asked: api.PreviewDocument) -> Preview:
        where = self.server.named(asked.owner, asked.path)
        if paths.is_container(where.path):
            raise Invalid(f"{where.path} is a container. Name a document in it.")
        found = await self.pods.open(caller, where.pod, where.path)
        with found.file as file:
            return await preview(self.documents, file, where.path, found.content_type, found.size)

    @api.DeleteTree.handler
    async def _delete(self, caller: str, asked: api.DeleteTree) -> int:
        where = self.server.named(asked.owner, asked.path)
        if paths.is_permanent(where.path):
            raise Invalid("A pod's root cannot be deleted. Name something in it.")
        return await self._delete_tree(caller, where)

    async def _delete_tree(self, caller: str, where: Location) -> int:
        count = 1
        if paths.is_container(where.path):
            async for batch in self._batches(caller, where):
                for start in range(0, len(batch), _DELETED_AT_ONCE):
                    names = [row[0] for row in batch[start : start + _DELETED_AT_ONCE]]
                    count += await self._delete_members(caller, where, names)
        await self.pods.delete(caller, where.pod, where.path)
        return count

    async def _delete_members(self, caller: str, container: Location, names: list[str]) -> int:
        async def delete(name: str) -> int:
            with suppress(NotFound):  # Someone else was quicker.
                return await self._delete_tree(caller, container.at(container.path + name))
            return 0

        containers = [await delete(name) for name in names if paths.is_container(name)]
        documents = (delete(name) for name in names if not paths.is_container(name))
        return sum(containers) + sum(await asyncio.gather(*documents))
