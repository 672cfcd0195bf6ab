"""The pods as an agent's tools and cells reach them: what others would see is asked for first.

A URL in the pod of a peer may stand for the owner and the path of what a cell asks for.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from agentbox.agents.tools.asking import Asking
from agentbox.core.core import Core
from agentbox.core.slots.pods import JSON_LD, Document, OpenDocument, Pods
from agentbox.errors import Invalid
from agentbox.identity.did import did
from agentbox.mesh.peer_pods import PeerPods
from agentbox.pod import paths
from agentbox.pod.access import wac
from agentbox.pod.access.wac import Caller
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer
from agentbox.sharing.peer_pods import PeerPodGuard
from agentbox.sharing.pod_rule import PodRule


@dataclass
class AskingPods:
    core: Core
    pods: Pods
    server: PodServer
    rule: PodRule
    asking: Asking
    peer_pods: PeerPods
    peer_guard: PeerPodGuard

    async def read(self, caller: str, owner: str, path: str) -> Document:
        """Read first, so that nobody is asked about what is refused or absent anyway."""
        if there := await self._at_a_peer(caller, path):
            return await self.peer_pods.read(caller, there.pod, there.path)
        document = await self.pods.read(caller, owner, path)
        await self.permit_reading(caller, owner, path)
        return document

    async def members(self, caller: str, owner: str, container: str) -> list[str]:
        """A peer's members come as URLs, since a bare path would name this box's own file."""
        if there := await self._at_a_peer(caller, container):
            members = await self.peer_pods.members(caller, there)
            return [there.at(member.path).url for member in members]
        if found := await self.pods.members(caller, owner, container):
            await self.permit_reading(caller, owner, paths.as_container(container))
        return found

    async def open(self, caller: str, owner: str, path: str) -> OpenDocument:
        await self.permit_reading(caller, owner, path)
        return await self.pods.open(caller, owner, path)

    async def readable(self, caller: str, owner: str, container: str) -> dict[str, bool]:
        await self.permit_reading(caller, owner, container)
        return await self.pods.readable(caller, owner, container)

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
        write = self.pods.write
        if there := await self._at_a_peer(caller, path, "Write", body):
            write, owner, path = self.peer_pods.write, there.pod, there.path
        else:
            await self.permit_writing(caller, owner, path, body)
        return await write(
            caller, owner, path, body, content_type, if_match=if_match, create_only=create_only
        )

    async def append(self, caller: str, owner: str, path: str, added: bytes) -> None:
        if there := await self._at_a_peer(caller, path, "Add to", added):
            await self.peer_pods.append(caller, there.pod, there.path, added)
            return
        await self.permit_writing(caller, owner, path, added, wac.APPEND)
        await self.pods.append(caller, owner, path, added)

    async def write_stream(
        self, caller: str, owner: str, path: str, chunks: AsyncIterator[bytes], content_type: str
    ) -> None:
        await self.permit_writing(caller, owner, path, "(A file, which cannot be shown.)")
        await self.pods.write_stream(caller, owner, path, chunks, content_type)

    async def delete(self, caller: str, owner: str, path: str) -> None:
        """Without its ACL, a resource has the rules of its container, which may be wider."""
        if there := await self._at_a_peer(caller, path, "Delete"):
            await self.peer_pods.delete(caller, there.pod, there.path)
            return
        await self.permit_writing(caller, owner, path, "(It is deleted.)")
        await self.pods.delete(caller, owner, path)

    async def create(self, owner: str) -> None:
        await self.pods.create(owner)

    def watch(
        self, container: str, listener: Callable[[str, str], object], *, deletions: bool = False
    ) -> None:
        self.pods.watch(container, listener, deletions=deletions)

    async def _at_a_peer(
        self, caller: str, path: str, change: str = "", body: bytes = b""
    ) -> Location | None:
        """The place that a URL names, once the request may go there. A plain path gives `None`."""
        if not paths.is_url(path):
            return None
        where = self.peer_pods.locate(caller, "", path)
        if not self.peer_pods.peer_at(where):
            raise Invalid(f"That URL is on this box. Give its path, {where.path}.")
        await self.peer_guard.permit(caller, where, change, body.decode(errors="replace"))
        return where

    async def permit_reading(self, caller: str, owner: str, path: str) -> None:
        if action := self.rule.for_reading(self.server.locate(owner, path)):
            await self.asking.permit(caller, action)

    async def permit_writing(
        self, caller: str, owner: str, path: str, content: object, needed: str = wac.WRITE
    ) -> None:
        where = self.server.locate(owner, path)
        if action := self.rule.for_writing(where, content):
            await self.server.access.admit(Caller(did(caller)), where, needed)
            self.core.privacy.check(str(action.details), "this write to the pod")
            await self.asking.permit(caller, action)
