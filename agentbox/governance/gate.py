"""The approval gate: a request is bound to one exact action, settled once and spent once."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import msgspec

from agentbox.api.governance import Approval, ApprovalStatus
from agentbox.background import BackgroundWork, Changes, forever, retry
from agentbox.core.core import Core, Part
from agentbox.core.sources import ENDED, current_sources
from agentbox.errors import Conflict, Denied, Forbidden, Invalid, NotFound, RateLimited
from agentbox.governance import acsp, store
from agentbox.governance.action import Action, quoted
from agentbox.governance.reach import reach
from agentbox.identity.did import did
from agentbox.identity.rights import Grant, Right, Role
from agentbox.identity.urn import event_iri
from agentbox.mesh.outbound.publisher import Publish
from agentbox.nostr.event import Event, sign
from agentbox.storage.database import Transaction

WAIT_SECONDS = 3600
"""How long a request waits for an answer, and then how long an approval waits to be spent."""
MAX_PENDING_PER_AGENT = 50
_MANDATE = "mandate:"
"""Such an approval itself gives the access, even if the call that asked has ended."""


class AlreadyDecided(Conflict):
    code = "already_decided"


def refusal(ended: Approval) -> Forbidden:
    reason = f" ({ended.reasoning})" if ended.reasoning else ""
    kind = Denied if ended.status == "rejected" else Forbidden
    return kind(f"The request {quoted(ended.title)} was {ended.status}{reason}.")


@dataclass
class Gate(Part):
    core: Core
    listeners: list[Callable[[Transaction, Approval], None]] = field(default_factory=list)
    """Each hears of a request when it is made and when it ends, in that transaction."""
    _changes: Changes = field(default_factory=Changes)
    _callers: list[tuple[str, Action]] = field(default_factory=list)

    def on_grant_changed(self, _: Grant) -> None:
        self._changes.announce()

    def background(self) -> Iterator[BackgroundWork]:
        yield forever(self._end_lapsed)

    def restored(self, tx: Transaction) -> None:
        for approval in store.still_open(tx, now=0):
            self._end(tx, approval, "expired", approval.requester_pubkey)

    async def permit(self, agent: str, action: Action) -> None:
        """Return once the agent may take the action, this once. Raises `Forbidden` for a no."""
        write = self.core.db.write
        with self.waited_for(agent, action):
            while not await write(lambda tx: self.spend(tx, agent, action)):
                asked = await write(lambda tx: self.ask(tx, agent, action))
                ended = await self.outcome(asked.request_event_id)
                if ended.status not in ("approved", "spent"):
                    raise refusal(ended)

    @contextmanager
    def waited_for(self, agent: str, action: Action) -> Iterator[None]:
        """Around a call that acts once it may. After it has ended, a yes runs nothing."""
        self._callers.append((agent, action))
        try:
            yield
        finally:
            self._callers.remove((agent, action))
            self.core.changes.announce()

    def spend(self, tx: Transaction, agent: str, action: Action) -> bool:
        """Whether the action may go ahead: by an approval, which is used up, or a standing rule."""
        digest = action.digest(agent)
        approval = self._open_for(tx, agent, digest)
        if approval and approval.status == "approved":
            self._end(tx, approval, "spent", agent)
            return True
        if self.core.grants.in_force(agent, Role.RULE, action.tool):
            self.core.activity.record(tx, agent, "use-rule", did(agent), digest=digest)
            return True
        return False

    def ask(
        self,
        tx: Transaction,
        agent: str,
        action: Action,
        *,
        seconds: int = WAIT_SECONDS,
        request: Event | None = None,
    ) -> Approval:
        """Publish a request, unless the same is open. `request` is one the agent already signed."""
        now = int(time.time())
        digest = action.digest(agent)
        if request is None and (waiting := self._open_for(tx, agent, digest)):
            return waiting
        if sum(a.requester_pubkey == agent for a in store.pending(tx)) >= MAX_PENDING_PER_AGENT:
            raise RateLimited(
                f"{MAX_PENDING_PER_AGENT} requests already wait. Let them be decided."
            )
        sources = current_sources.get()
        if not self.core.grants.stand(sources):
            raise Forbidden(ENDED)
        # A removed agent has no grant, but the box still asks in its name to pay what it owes.
        if isinstance(own := self.core.grants.decide(agent, Right.ACT), Grant):
            sources += (own.term,)
        code = store.new_code(tx)
        request = request or self._request(agent, action, code, digest)
        approval = Approval(
            request_event_id=request.id,
            code=code,
            case_id=request.value("d") or code,
            panel_id=request.value("d") or code,
            requester_pubkey=agent,
            agent=self.core.name_ever_given(agent) or "the operator",
            tool=action.tool,
            title=action.shown_title or action.title,
            details=action.details,
            summary=action.summary,
            digest=digest,
            priority=action.priority,
            created_at=now,
            expires_at=now + seconds,
            sources=sources,
            needs_caller=(agent, action) in self._callers and not action.tool.startswith(_MANDATE),
        )
        self.core.jobs.put(tx, Publish(request))
        return self._save(tx, approval, agent)

    async def outcome(self, approval_id: str) -> Approval:
        while (approval := self.find(approval_id)).status == "pending":
            await self._changes.next()
        return approval

    def find(self, approval_id: str) -> Approval:
        if (approval := store.find(self.core.db.reader, approval_id)) is None:
            raise NotFound(
                "No request has that code. `agentbox approvals` or /approvals lists them."
            )
        return approval

    def pending(self) -> list[Approval]:
        stored = store.pending(self.core.db.reader)
        return [self._explained(a) for a in stored if self._status(a) == "pending"]

    def _explained(self, approval: Approval) -> Approval:
        """With what holds only for now, and so is not stored."""
        is_awaited = any(
            action.title == approval.title and action.digest(agent) == approval.digest
            for agent, action in self._callers
        )
        heeds_rules = approval.needs_caller or approval.tool.startswith("pay:")
        return msgspec.structs.replace(
            approval,
            is_stranded=approval.needs_caller and not is_awaited,
            reach=reach(approval.tool) if heeds_rules else "",
        )

    def decide(
        self,
        tx: Transaction,
        decider: str,
        approval_id: str,
        *,
        approve: bool,
        reasoning: str = "",
        always_seconds: int | None = None,
        response: Event | None = None,
    ) -> Approval:
        """Every way of answering ends here. `response` is a 31403 that the decider signed."""
        approval = store.find(tx, approval_id) or self.find(approval_id)
        if response and response.id == approval.response_event_id:
            return approval
        authority = self.core.grants.require(decider, Right.COMMAND)
        self._check(decider, approval, approve=approve)
        if response is None:
            response = self._response(approval, decider, approve, reasoning)
            self.core.jobs.put(tx, Publish(response))
        elif response.value("d") != approval.case_id:
            raise Invalid("a response must repeat the d tag of its request")
        if approve and always_seconds:
            agent = approval.requester_pubkey
            rule = Grant.starting_now(
                agent, Role.RULE, approval.tool, seconds=always_seconds, sources=(authority.term,)
            )
            self.core.grant(tx, decider, rule)
        decided = msgspec.structs.replace(
            approval,
            decided_by=did(decider),
            response_event_id=response.id,
            reasoning=reasoning,
            expires_at=int(time.time()) + WAIT_SECONDS,
            sources=(*approval.sources, authority.term),
        )
        return self._explained(
            self._end(tx, decided, "approved" if approve else "rejected", decider)
        )

    def withdraw(self, tx: Transaction, approval: Approval) -> None:
        """Take back an open request that nobody needs any more."""
        self._end(tx, approval, "withdrawn", approval.requester_pubkey)

    def withdraw_all(self, tx: Transaction, agent: str, actions: Iterable[Action]) -> None:
        for action in actions:
            if approval := store.open_for(tx, agent, action.digest(agent), time.time()):
                self.withdraw(tx, approval)

    def _status(self, approval: Approval) -> ApprovalStatus:
        """As it is now, which may not be stored yet."""
        if approval.status == "pending" and approval.expires_at <= time.time():
            return "expired"
        is_open = approval.status in ("pending", "approved")
        if is_open and not self.core.grants.stand(approval.sources):
            return "withdrawn"
        return approval.status

    def _open_for(self, tx: Transaction, agent: str, digest: str) -> Approval | None:
        while approval := store.open_for(tx, agent, digest, time.time()):
            if self.core.grants.stand(approval.sources):
                return approval
            self.withdraw(tx, approval)
        return None

    def _check(self, decider: str, approval: Approval, *, approve: bool) -> None:
        core = self.core
        if decider == approval.requester_pubkey and decider != core.operator:
            raise Forbidden("Nobody decides their own request.")
        need_device = approve and core.settings.phone.approvals_need_device
        if need_device and not core.grants.holds(decider, Role.DEVICE):
            raise Forbidden("phone.approvals_need_device is on. Approve from a paired device.")
        if (status := self._status(approval)) != "pending":
            how = "approved" if status == "spent" else status
            raise AlreadyDecided(f"Request {approval.code} was already {how}. Nothing changed.")

    def _request(self, agent: str, action: Action, code: str, digest: str) -> Event:
        fields = {"tool": action.tool, "details": action.details, "digest": digest}
        content = msgspec.json.encode(acsp.Request(fields, risk_tier=action.priority)).decode()
        title = action.shown_title or action.title
        tags = [["d", code], ["title", title], ["priority", action.priority]]
        return sign(self.core.signers.of(agent), acsp.REQUEST, content, tags)

    def _response(self, approval: Approval, decider: str, approve: bool, reasoning: str) -> Event:
        """The box signs for the operator and their devices, and says which it was."""
        word = "approve" if approve else "reject"
        tags = [["d", approval.case_id], ["e", approval.request_event_id]]
        tags += [["p", approval.requester_pubkey], ["decided-by", decider]]
        content = msgspec.json.encode(acsp.Response(word, word, reasoning)).decode()
        return sign(self.core.signers.operator, acsp.RESPONSE, content, tags)

    def _end(self, tx: Transaction, old: Approval, status: ApprovalStatus, actor: str) -> Approval:
        ended = msgspec.structs.replace(old, status=status, ended_at=int(time.time()))
        return self._save(tx, ended, actor)

    def _save(self, tx: Transaction, approval: Approval, actor: str) -> Approval:
        store.save(tx, approval)
        target = event_iri(approval.request_event_id)
        self.core.activity.record(
            tx, actor, "approval", target, status=approval.status, digest=approval.digest
        )
        for listener in self.listeners:
            listener(tx, approval)
        tx.after_commit(self._changes.announce)
        return approval

    async def _end_lapsed(self) -> None:
        def end(tx: Transaction) -> None:
            for approval in store.still_open(tx, time.time()):
                if (status := self._status(approval)) != approval.status:
                    self._end(tx, approval, status, approval.requester_pubkey)

        while True:
            still_open = store.still_open(self.core.db.reader, time.time())
            if any(self._status(approval) != approval.status for approval in still_open):
                await retry(lambda: self.core.db.write(end), "ending a request")
                continue
            # The wall clock decides, and it jumps when a laptop wakes: look again each second.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changes.next(), 1 if still_open else None)
