"""Where approvals and ACSP meet the API and the relay."""

import time
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

import msgspec

from agentbox.api import governance as api
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, NotFound
from agentbox.governance import acsp, store
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.governance.reach import effect_of_yes
from agentbox.identity.did import did
from agentbox.identity.rights import Grant, Right, Role
from agentbox.identity.urn import event_iri
from agentbox.mesh.inbound.inbox import Inbox
from agentbox.mesh.protocol.message import Mail
from agentbox.nostr.event import Event, after, decode, encode, sign, verify
from agentbox.relay.server import Relay
from agentbox.storage.database import Transaction

MAX_PANEL_EVENTS = 5000
MAX_EVENT_BYTES = 100 * 1024


@dataclass
class GovernanceOperations(Part):
    core: Core
    gate: Gate
    relay: Relay
    inbox: Inbox

    def on_request(self, event: Event) -> Awaitable[object] | None:
        """A 31402 that is addressed to an agent wakes it, if its author may."""
        agents = self.core.agents().values()
        if (agent := next((key for key in event.values("p") if key in agents), None)) is None:
            return None
        request = msgspec.json.format(encode(acsp.content(event))).decode()
        text = f"Action request {event.value('d')}: {event.value('title') or ''}\n{request}"
        return self.inbox.accept(
            Mail(
                id=event.id,
                recipient=agent,
                sender=event.pubkey,
                sent_at=event.created_at,
                arrived_at=int(time.time()),
                text=text,
            )
        )

    def on_response(self, event: Event) -> Awaitable[object] | None:
        """A 31403 settles the request that it names. Any other is only stored."""
        response: acsp.Response = acsp.content(event)
        request_id = event.value("e") or ""
        verdict = response.verdict
        asked = store.find(self.core.db.reader, request_id)
        if verdict is None or asked is None or asked.request_event_id != request_id:
            return None
        reasoning = (response.reasoning or "")[:4000]
        return self.core.db.write(
            lambda tx: self.gate.decide(
                tx, event.pubkey, request_id, approve=verdict, reasoning=reasoning, response=event
            )
        )

    @api.ListApprovals.handler
    async def _list_approvals(self, *_: object) -> api.ApprovalList:
        pending = self.gate.pending()
        return api.ApprovalList(pending, len(pending))

    @api.GetApproval.handler
    async def _get_approval(self, caller: str, wanted: api.GetApproval) -> api.Approval:
        approval = self.gate.find(wanted.id)
        if approval.requester_pubkey != caller:
            self.core.grants.require(caller, Right.COMMAND)
        elif self.core.agent_name(caller):
            return msgspec.structs.replace(approval, summary="")
        return approval

    @api.DecideApproval.handler
    async def _decide(self, caller: str, order: api.DecideApproval) -> api.Decision:
        def decide(tx: Transaction) -> api.Approval:
            return self.gate.decide(
                tx,
                caller,
                order.id,
                approve=order.outcome == "approve",
                reasoning=order.reasoning,
                always_seconds=order.always_seconds,
            )

        deferred = order.outcome == "defer"
        approval = self.gate.find(order.id) if deferred else await self.core.db.write(decide)
        events = (approval.request_event_id, approval.response_event_id)
        effect = effect_of_yes(approval, order.always_seconds) if order.outcome == "approve" else ""
        return api.Decision(True, *events, order.outcome, did(caller), approval.title, effect)

    @api.RevokeRule.handler
    async def _revoke_rule(self, caller: str, order: api.RevokeRule) -> list[Grant]:
        core = self.core
        agent = core.agent_key(order.agent)
        rules = [rule for rule in core.grants.active(Role.RULE) if rule.key == agent]
        tools = [rule.scope for rule in rules if order.tool in (None, rule.scope)]
        if not tools:
            raise NotFound("No such rule is in force. `agentbox rule list` or /rules lists them.")
        return await core.db.write(
            lambda tx: [core.revoke(tx, caller, agent, Role.RULE, tool) for tool in tools]
        )

    @api.PublishAcsp.handler
    async def _publish(self, caller: str, draft: api.PublishAcsp) -> dict[str, Any]:
        core = self.core
        if draft.kind == acsp.RESPONSE:
            core.grants.require(caller, Right.COMMAND)
        earlier = await self.relay.query(
            {"kinds": list(acsp.KINDS), "authors": [caller], "#d": [draft.d]}
        )
        fields = draft.content
        if draft.kind == acsp.UPDATE and fields is not None:
            fields = acsp.unapplied_update(earlier) | fields  # Relays keep only the newest.
        content = "" if fields is None else encode(fields).decode()
        tags = [["d", draft.d], *(tag for tag in draft.tags if tag[:1] != ["d"])]
        whole = encode([content, tags])
        if not all(tags) or len(whole) > MAX_EVENT_BYTES:
            raise Invalid(f"An event has no empty tag, and at most {MAX_EVENT_BYTES} bytes.")
        if caller != core.operator:
            core.privacy.check(whole, "this event")
        event = sign(core.signers.of(caller), draft.kind, content, tags, after(earlier))
        acsp.content(event)
        hook = {acsp.REQUEST: self.on_request, acsp.RESPONSE: self.on_response}.get(event.kind)
        if hook and (effect := hook(event)):
            await effect
        await core.db.write(lambda tx: self._record_and_ask(tx, event))
        await self.relay.publish(event)
        return msgspec.structs.asdict(event)

    def _record_and_ask(self, tx: Transaction, event: Event) -> None:
        author = event.pubkey
        if store.find(tx, event.id):  # The same request, sent twice at once.
            return
        self.core.activity.record(tx, author, "publish", event_iri(event.id))
        if event.kind == acsp.REQUEST and not event.value("p") and author != self.core.operator:
            for older in store.pending(tx):
                if (older.requester_pubkey, older.case_id) == (author, event.value("d")):
                    self.gate.withdraw(tx, older)
            action = Action(
                tool=f"acsp:{event.value('category') or 'request'}",
                title=event.value("title") or event.value("d") or "",
                details=msgspec.to_builtins(acsp.content(event)),
                priority=msgspec.convert(event.value("priority") or "medium", api.Priority),
            )
            self.gate.ask(tx, author, action, request=event)

    @api.ValidateAcsp.handler
    async def _validate(self, _: str, given: api.ValidateAcsp) -> api.AcspCheck:
        try:
            event = decode(encode(given.event))
            verify(event)
            acsp.content(event)
        except Invalid as error:
            return api.AcspCheck(False, str(error))
        return api.AcspCheck(True)

    @api.ListAcsp.handler
    async def _list_events(self, caller: str, wanted: api.ListAcsp) -> list[dict[str, Any]]:
        kinds = [wanted.kind] if wanted.kind else list(acsp.KINDS)
        named = {"#d": [wanted.d]} if wanted.d else {}
        events = await self.relay.query(
            {"kinds": kinds, "limit": wanted.limit, **named}, reader=caller
        )
        return [msgspec.structs.asdict(event) for event in events]

    @api.ListPanels.handler
    async def _list_panels(self, caller: str, _: api.ListPanels) -> list[api.Panel]:
        kinds = [acsp.DEFINITION, acsp.STATE, acsp.UPDATE, acsp.RETIRED]
        wanted = {"kinds": kinds, "limit": MAX_PANEL_EVENTS}
        return acsp.panels(await self.relay.query(wanted, reader=caller))
