"""Peers' pods. The box asks as the caller, so a peer gives only what it granted to that very key.

Only the addresses on a peer's card are dialled, and whatever answers is a stranger's bytes.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import msgspec

from agentbox.api import pod as api
from agentbox.api.mesh import Peer
from agentbox.api.operation import failure
from agentbox.api.pod_tools import OWN_POD, ListHeldMandates, LocateInPod, PodPlace
from agentbox.config.adapters import Slot
from agentbox.core.core import Core, Part
from agentbox.core.outbound import Reply, http_url
from agentbox.core.slots.pods import Document
from agentbox.errors import AgentboxError, Conflict, Forbidden, Invalid, NotFound, Unavailable
from agentbox.identity.did import did
from agentbox.identity.mandate import Mandate
from agentbox.mesh.peers import Peers
from agentbox.nostr import nip98
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.paths import Location
from agentbox.pod.reader import MAX_WHOLE_BYTES
from agentbox.pod.server import PodServer

ANSWER_SECONDS = 60
PROBE_SECONDS = 3

Filter = Callable[[Slot, tuple[Any, ...], dict[str, Any], int], Awaitable[tuple[Any, ...]]]


@dataclass
class PeerPods(Part):
    core: Core
    peers: Peers
    server: PodServer
    write_filter: Filter
    listeners: list[Callable[[str, list[Location]], Awaitable[None]]] = field(default_factory=list)
    """Each gets the caller, and the places that a peer has listed for them."""
    _answering: dict[str, str] = field(default_factory=dict)
    """By a peer's operator, the address that answered last."""

    def locate(self, caller: str, owner: str, typed: str) -> Location:
        """A path in an owner's pod, or a pod's URL, on this box or on a peer."""
        typed, name = typed.strip(), owner.strip().lower()
        own = self.core.agents() | {"": self.core.operator, OWN_POD: caller}
        key = own.get(name) or self.peers.resolve(name)
        if not paths.is_url(typed):
            return self._at(key, paths.canonical(typed))
        where = self._at_url(typed)
        if name and where.pod != key:
            raise Invalid(f"That URL is not in the pod of {name:.70}. Leave the owner out.")
        return where

    def locate_here(self, owner: str | None, typed: str) -> Location:
        """For what takes Control, which no mandate gives."""
        where = self.locate(self.core.operator, owner or "", typed)
        if peer := self.peer_at(where):
            raise Invalid(
                f"{self.name_of(where)} is in a peer's pod, and only its own box shows or changes "
                f"who has access. `agentbox pod grants --owner {peer.alias}` lists what you hold."
            )
        return self.server.named(where.pod, where.path)

    def peer_at(self, where: Location) -> Peer | None:
        return self.peers.of(where.pod)

    def name_of(self, where: Location) -> str:
        """As people are shown it, such as `server:/shared/plan.md`."""
        return f"{self.peers.name_of(where.pod)}:{where.path}"

    async def read(self, caller: str, owner: str, path: str) -> Document:
        reply = await self._request(caller, "GET", self._at(owner, path))
        content_type = reply.headers.get("Content-Type", "")
        try:
            media.essence(content_type)
        except Invalid:
            content_type = media.BYTES
        return Document(reply.body, content_type, reply.headers.get("ETag", ""))

    async def write(
        self,
        caller: str,
        owner: str,
        path: str,
        body: bytes,
        content_type: str = media.JSON_LD,
        *,
        if_match: str | None = None,
        create_only: bool = False,
    ) -> str:
        *_, body = await self.write_filter("pods", (caller, path, body), {}, 2)
        headers = {"Content-Type": content_type}
        if if_match:
            headers["If-Match"] = if_match
        if create_only:
            headers["If-None-Match"] = "*"
        reply = await self._request(caller, "PUT", self._at(owner, path), body, headers)
        return reply.headers.get("ETag", "")

    async def append(self, caller: str, owner: str, path: str, added: bytes) -> None:
        *_, added = await self.write_filter("pods", (caller, path, added), {}, 2)
        headers = {"Content-Type": media.APPENDED_TEXT}
        await self._request(caller, "PATCH", self._at(owner, path), added, headers)

    async def delete(self, caller: str, owner: str, path: str) -> None:
        await self._request(caller, "DELETE", self._at(owner, path))

    async def members(self, caller: str, folder: Location) -> list[api.Member]:
        """A folder that is closed to the caller shows the places in it that mandates open."""
        from agentbox.pod.rdf import jobs

        try:
            reply = await self._request(caller, "GET", folder, headers={"Accept": media.TURTLE})
            found = await self.server.offload.run(jobs.members, reply.body, reply.url, folder.path)
        except Forbidden:
            if not (found := await self._opened_in(caller, folder)):
                raise
        for listener in self.listeners:
            await listener(caller, [folder.at(member.path) for member in found])
        return found

    @api.ListContainer.handler
    async def _list(self, caller: str, asked: api.ListContainer) -> list[api.Member]:
        where = self.locate(caller, asked.owner or "", asked.path)
        folder = where.at(paths.canonical(paths.as_container(where.path)))
        if self.peer_at(folder):
            return await self.members(caller, folder)
        return await self.server.members(caller, folder)

    @LocateInPod.handler
    async def _locate(self, caller: str, asked: LocateInPod) -> PodPlace:
        where = self.locate(caller, asked.owner, asked.path)
        if (peer := self.peer_at(where)) is None:
            return PodPlace(where.base, where.pod, where.path, None)
        return PodPlace(await self._address(peer), where.pod, where.path, peer.alias)

    def _at(self, owner: str, path: str) -> Location:
        peer = self.peers.of(owner)
        if peer and not peer.urls:
            raise Conflict(f"The card of {peer.alias} has no address. Enrol it with a newer one.")
        return Location(peer.urls[0] if peer else self.core.addresses.public, owner, path)

    def _at_url(self, url: str) -> Location:
        if (where := paths.locate(url, self.core.addresses.bases)) and not self.peer_at(where):
            return where
        for peer in self.peers.all():
            if (where := paths.locate(url, peer.urls)) and where.pod in peer.keys:
                return self._at(where.pod, where.path)
        raise NotFound(
            f"{url!r:.200} is in no pod of this box or of a peer. "
            "Check it, or enrol its box with `agentbox peer add`."
        )

    async def _opened_in(self, caller: str, folder: Location) -> list[api.Member]:
        peer = self._peer(folder)
        opened = {}
        # A key with no mandate is refused, and an older box does not have the route.
        with suppress(AgentboxError, ValueError):
            reply = await self._send(caller, peer, "GET", ListHeldMandates.route.path)
            for held in msgspec.json.decode(reply.body, type=list[Mandate]):
                path = paths.canonical(held.container)
                is_below = path != folder.path and paths.covers(folder.path, path)
                if is_below and wac.READ in held.modes and folder.pod == peer.operator:
                    opened[path] = api.Member(path, media.likely(path), 0, 0)
        return [opened[path] for path in sorted(opened)]

    async def _request(
        self,
        caller: str,
        method: str,
        where: Location,
        body: bytes = b"",
        headers: dict[str, str] | None = None,
    ) -> Reply:
        peer = self._peer(where)
        reply = await self._send(caller, peer, method, where.name, body, headers)
        if reply.status < 300:
            return reply
        if reply.status == 402:
            raise Forbidden(f"{self.name_of(where)} has a price. Buy it by its URL: {where.url}")
        error = failure(reply.status, reply.body)
        said = f"{peer.alias} answered: {error!s:.400}"
        if reply.status == 403 and (agent := self.core.agent_name(caller)):
            said = said.replace(did(caller), f"the agent {agent}")
            said += " An agent needs a mandate of its own there: its operator's does not cover it."
        if reply.status == 401:  # Passed on, it would say that the caller is unknown to this box.
            raise Forbidden(said)
        raise type(error)(said) if 400 <= reply.status < 500 else Unavailable(said)

    async def _send(
        self,
        caller: str,
        peer: Peer,
        method: str,
        target: str,
        body: bytes = b"",
        headers: dict[str, str] | None = None,
    ) -> Reply:
        url = str(http_url(await self._address(peer) + target))
        signer = self.core.signers.of(caller)
        proof = nip98.authorization(signer, method, url, sha256(body).hexdigest())
        try:
            return await self.core.outbound.request(
                method,
                url,
                headers={**(headers or {}), "Authorization": proof},
                body=body or None,
                trusted=[url],
                max_bytes=MAX_WHOLE_BYTES,
                seconds=ANSWER_SECONDS,
                follow=False,
                resend=False,  # A signature is good once.
            )
        except Unavailable as error:
            raise Unavailable(f"{error}. Check that {peer.alias} is running.") from None

    async def _address(self, peer: Peer) -> str:
        """Of several addresses, some may be on a network that this box is not on today."""
        if len(peer.urls) == 1:
            return peer.urls[0]
        last = self._answering.get(peer.operator)
        for base in sorted(peer.urls, key=lambda each: each != last):
            with suppress(AgentboxError):
                root = self.core.addresses.pod(peer.operator, base)
                reply = await self.core.outbound.request(
                    "OPTIONS", root, trusted=[base], seconds=PROBE_SECONDS
                )
                if reply.status == 204:
                    self._answering[peer.operator] = base
                    return base
        raise Unavailable(f"{peer.alias} answers at none of its addresses. Check that it runs.")

    def _peer(self, where: Location) -> Peer:
        if (peer := self.peer_at(where)) is None:
            raise NotFound("That peer has been removed.")
        return peer
