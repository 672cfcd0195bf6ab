"""The operations by which a turn could send data to a peer, a seller or a guest."""

from dataclasses import dataclass
from typing import Any

from agentbox.agents.network.approvals import host_tool
from agentbox.agents.network.rule import Verdict
from agentbox.agents.tools.asking import Asking, in_a_turn
from agentbox.api import beads, knowledge, mesh, work, work_view
from agentbox.api.governance import PublishAcsp
from agentbox.api.operation import Operation
from agentbox.api.payments import PayFetch
from agentbox.api.pod import ListContainer
from agentbox.config.payments import origin_of
from agentbox.core.behalf import guest
from agentbox.core.core import Core
from agentbox.documents import urls
from agentbox.errors import Forbidden
from agentbox.governance.action import Action
from agentbox.identity.did import parse_key
from agentbox.mesh.peers import Peers
from agentbox.payments.buying.spending import Spending
from agentbox.sharing.pods import AskingPods
from agentbox.sharing.shown import shown
from agentbox.web.permission import Permissions
from agentbox.work.assembly import Work
from agentbox.work.operations.views import terms_of
from agentbox.work.store import queries

_CHANGE_THE_GRAPH = (knowledge.AddConcept, knowledge.RemoveConcept, knowledge.RemoveLink)
_READ_THE_GRAPH = (
    *_CHANGE_THE_GRAPH,
    *(knowledge.GetGraph, knowledge.QueryGraph, knowledge.ListProposals),
    *(knowledge.ElevateConcept, knowledge.ScanForElevation),
)
_ON_A_TASK = (
    *(work.AddNote, work.PlaceBid, work.SubmitResult, work.DecideTask),
    *(beads.CreateChild, beads.CloseBead),
)


@dataclass
class OperationGuard:
    core: Core
    asking: Asking
    peers: Peers
    pods: AskingPods
    web: Permissions
    spending: Spending
    work: Work

    async def __call__(self, caller: str, operation: Operation[Any], workspace: str) -> None:
        core = self.core
        if not in_a_turn(core.grants) or core.agent_name(caller) is None:
            return
        if guest(core.grants):
            await self._for_a_guest(caller, operation)
        else:
            await self._in_shared_work(caller, operation, workspace)
        match operation:
            case mesh.Send():
                await self._mail(caller, self.peers.resolve(operation.to), operation)
            case PublishAcsp():
                for tag in operation.tags:
                    if tag[:1] == ["p"] and tag[1:]:
                        await self._address(caller, tag[1], operation)
            case PayFetch():
                await self._pay_fetch(caller, operation)
            case _ if isinstance(operation, _CHANGE_THE_GRAPH):
                await self._publish_graph(caller, operation)

    async def _for_a_guest(self, caller: str, operation: Operation[Any]) -> None:
        operator = self.core.operator
        if isinstance(operation, mesh.ListInbox | mesh.ListSent):
            raise Forbidden("Other people's mail is closed, since this is someone else's turn.")
        if isinstance(operation, _READ_THE_GRAPH):
            await self.pods.permit_reading(caller, operator, knowledge.CONTAINER)
        elif isinstance(operation, ListContainer):
            owner = parse_key(operation.owner) if operation.owner else operator
            await self.pods.members(caller, owner, operation.path)

    async def _publish_graph(self, caller: str, operation: Operation[Any]) -> None:
        where = self.pods.server.locate(self.core.operator, knowledge.CONTAINER)
        if action := self.pods.rule.for_writing(where, operation):
            await self._permit(caller, action)

    async def _mail(self, caller: str, recipient: str, operation: Operation[Any]) -> None:
        """Enrolling a peer lets it send mail, which is no reason to tell it what it asks for."""
        peer = self.peers.of(recipient)
        if peer is None or set(guest(self.core.grants).split() or [""]) <= set(peer.keys):
            return
        tool = f"mail:{peer.alias}:{peer.operator[:12]}"
        title = f"Send a message to {self.peers.name_of(recipient)}"
        await self._permit(caller, Action(tool, title, shown(operation)))

    async def _address(self, caller: str, key: str, operation: PublishAcsp) -> None:
        """Whoever an event names may read it on the relay."""
        if not self.peers.is_own(key):
            title = f"Publish an event that {self.peers.name_of(key) or key:.64} can read"
            await self._permit(caller, Action(f"event:{key:.64}", title, shown(operation)))

    async def _pay_fetch(self, caller: str, asked: PayFetch) -> None:
        """The operator named a seller that is listed, but not each that `*` or a peer adds."""
        url = urls.exact(asked.url)
        origin, place = origin_of(str(url.origin())), urls.place_of(url)
        if origin in self.spending.policy.allow_origins or self.spending.refuses_origin(origin):
            return
        if self.web.verdict(caller, place) in (Verdict.NAMED, Verdict.IF_PUBLIC):
            return
        is_bare = asked.method == "GET" and not (asked.headers or asked.text or asked.base64)
        reader = self.web.reader(caller)
        if is_bare and self.web.origin_of(reader, url):
            await self.web.count_or_ask(self.web.begin(reader, url), url)
            return
        body = (asked.text or asked.base64 or "").encode()
        details = {"url": str(url), "headers": shown(asked.headers), "body": shown(body)}
        title = f"Send a {asked.method} request to {place.host}"
        await self._permit(caller, Action(host_tool(place.host), title, details))

    async def _in_shared_work(self, caller: str, operation: Operation[Any], side: str) -> None:
        """A task's records go to the peers that take part in it, and a new one may go to any."""
        if not (peers := self.peers.all()):
            return
        db = self.core.db.reader
        if isinstance(operation, work_view.ActOnView | work_view.SubmitIntent):
            terms = terms_of(db, caller, operation.view)
            task = terms.task if terms and operation.act != "post" else None
        elif isinstance(operation, _ON_A_TASK):
            task = operation.id
        elif isinstance(operation, work.PostTask):
            task = None
        else:
            return
        if task:
            state = queries.find_state(db, task)
            if state.task.id == self.work.worker.tasks.get(side):
                return  # The turn is this very task's.
            peers = self.work.sender.audience(db, state)
        if peers:
            title = f"Add to work that {', '.join(peer.alias for peer in peers)} may see"
            await self._permit(caller, Action("work:peers", title, shown(operation)))

    async def _permit(self, caller: str, action: Action) -> None:
        self.core.privacy.check(str(action.details), "this request")
        await self.asking.permit(caller, action)
