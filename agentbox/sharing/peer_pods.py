"""What a turn sends to a peer's pod has left the box: a write's text, and even a read's path."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from agentbox.agents.tools.asking import Asking, in_a_turn
from agentbox.api.mesh import Peer
from agentbox.api.operation import Operation
from agentbox.api.pod import ListContainer
from agentbox.api.pod_tools import PodList, PodRead, PodWrite
from agentbox.core.behalf import guest
from agentbox.core.core import Core
from agentbox.core.sources import current_sources
from agentbox.documents import urls
from agentbox.governance.action import Action
from agentbox.mesh.peer_pods import PeerPods
from agentbox.pod.paths import Location
from agentbox.sharing.shown import shown
from agentbox.web import known
from agentbox.web.known import Origin
from agentbox.web.permission import Permissions

_WHY = "The peer sees each path that is asked for, so the agent's choice could carry your data."


@dataclass
class PeerPodGuard:
    core: Core
    pods: PeerPods
    web: Permissions
    asking: Asking

    async def __call__(self, caller: str, operation: Operation[Any], workspace: str) -> None:
        if not isinstance(operation, PodRead | PodList | PodWrite | ListContainer):
            return
        if self.core.agent_name(caller) is None:
            return
        where = self.pods.locate(caller, operation.owner or "", operation.path)
        if isinstance(operation, PodWrite):
            verb = "Add to" if operation.append else "Write"
            await self.permit(caller, where, verb, operation.text)
        else:
            await self.permit(caller, where)

    async def permit(self, caller: str, where: Location, change: str = "", text: str = "") -> None:
        """`change` is the verb that the operator is shown. A read has none."""
        if (peer := self.pods.peer_at(where)) is None or self.core.agent_name(caller) is None:
            return
        sent = f"{where.path} {unquote(where.path)} {text}"
        self.core.privacy.check(sent, f"this request to {peer.alias}")
        if not in_a_turn(self.core.grants):
            return
        if change:
            await self.asking.permit(caller, self._writing(peer, where, change, text))
        elif keys := guest(self.core.grants).split():
            await self.asking.permit(caller, self._reading_for_a_guest(peer, where, keys))
        else:
            await self._read(caller, peer, where)

    async def on_listed(self, caller: str, places: list[Location]) -> None:
        """A path that the peer gave holds nothing of the operator's, like a link on a page."""
        if in_a_turn(self.core.grants):
            reader, sources = self.web.reader(caller), current_sources.get()
            listed = [str(urls.exact(place.url)) for place in places[: known.MAX_KNOWN_URLS]]
            await self.core.db.write(
                lambda tx: known.remember(tx, reader, Origin.FOUND, listed, sources)
            )

    async def _read(self, caller: str, peer: Peer, where: Location) -> None:
        reader = self.web.reader(caller)
        # The tools take a folder with its final slash and without.
        spellings = [urls.exact(url) for url in (where.url, f"{where.url}/")]
        url = next((url for url in spellings if self.web.origin_of(reader, url)), spellings[0])
        visit = self.web.begin(reader, url)
        if where.path == "/":
            visit.origin = visit.origin or Origin.FOUND
        action = Action(
            f"peer-pod:{_rule_name(peer)}",
            f"Read {self.pods.name_of(where)}, in the pod of a peer",
            {"url": where.url, "why": _WHY},
        )
        await self.web.count_or_ask(visit, url, action)

    def _reading_for_a_guest(self, peer: Peer, where: Location, keys: list[str]) -> Action:
        """Only the peer knows whether the guest may read it too."""
        name = self.pods.name_of(where)
        names = ", ".join(self.pods.peers.name_of(key) or key for key in keys)
        tool = f"share:{'+'.join(key[:12] for key in keys)}:{_rule_name(peer, where)}"
        title = f"Read {name} in a turn for {names}, who may then learn what it holds"
        return Action(tool, title, {"url": where.url, "for": keys})

    def _writing(self, peer: Peer, where: Location, verb: str, text: str) -> Action:
        """A rule that was made for the operator's turns does not let a guest steer the agent."""
        guests = "+".join(key[:12] for key in guest(self.core.grants).split())
        tool = ":".join(filter(None, ["publish", guests, _rule_name(peer, where)]))
        title = f"{verb} {self.pods.name_of(where)}, in the pod of a peer"
        return Action(tool, title, {"url": where.url, "content": shown(text)})


def _rule_name(peer: Peer, where: Location | None = None) -> str:
    """With the key, so that no rule passes to another box that is given the alias later."""
    if where is None:
        return f"{peer.alias}:{peer.operator[:12]}"
    return f"{peer.alias}:{where.pod[:12]}:{where.path.rpartition('/')[0]}/"
