"""The one way in which money leaves the box: policy, approval, reservation, and settlement."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from agentbox.api.governance import Approval
from agentbox.api.payments import Outcome
from agentbox.background import Changes
from agentbox.config.payments import origin_of
from agentbox.core import restore_pause
from agentbox.core.core import Core
from agentbox.errors import Conflict, RateLimited
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.identity.did import did
from agentbox.identity.urn import Urn
from agentbox.mesh.peers import Peers
from agentbox.payments.buying import spend_policy, store
from agentbox.payments.buying.spend_policy import Denial, Spend
from agentbox.payments.buying.store import Payment
from agentbox.payments.lightning import bolt11
from agentbox.storage.database import Transaction

Attempted = TypeVar("Attempted", Payment, Payment | None)
TOOL_PREFIX = "pay:"
_LOGGED: dict[Outcome, Literal["ok", "skip", "error"]] = {"paid": "ok", "failed": "error"}


class _MustWait(Exception):
    """A payment cannot be judged until the wallet has answered for another."""

    def __init__(self, until: Awaitable[object]) -> None:
        self.until = until


class Purse:
    def __init__(self, core: Core, gate: Gate, peers: Peers) -> None:
        self._core, self._gate, self._peers = core, gate, peers
        self.policy = core.settings.payments.consumer
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self.look_ups: list[Callable[[Payment], Awaitable[Payment]]] = []
        """Each rail finds out what became of a payment of its own, and passes others on."""
        self._answers = Changes()
        self._learn_peers()
        peers.listeners.append(self._learn_peers)
        gate.listeners.append(self._on_approval)

    def refuses_origin(self, origin: str) -> Denial | None:
        return spend_policy.origin_allowed(self.policy, origin, self.peer_origins)

    def refuses_seller(self, origin: str) -> Denial | None:
        return self._refuses_all() or self.refuses_origin(origin)

    def trusts(self, origin: str) -> bool:
        return origin in self.peer_origins or origin in self.policy.allow_origins

    def draft(self, payer: str, key: str, request: str, **facts: Any) -> Payment:
        return Payment(
            urn="",
            activity="",
            owner_did=did(payer),
            agent=self._core.agent_name(payer),
            fee_sats=0,
            outcome="pending",
            key=key,
            idempotency_key=key,
            created_at=0,
            request=request,
            **facts,
        )

    def turn(self, payment: Payment) -> asyncio.Lock:
        """Held by whoever works on a key."""
        return self._turns.setdefault((payment.payer, payment.key), asyncio.Lock())

    async def pursue(
        self, draft: Payment, attempt: Callable[[Payment], Awaitable[Attempted]], wait_seconds: int
    ) -> Attempted:
        """Take a key's payment as far as it can go, waiting no longer than told for approval.

        `attempt` is called only if the key has no payment that was made, or may have been.
        """
        deadline = time.monotonic() + wait_seconds
        while True:
            async with self.turn(draft):
                earlier = await self._earlier(draft)
                if earlier and _stands(earlier):
                    return earlier
                payment = await attempt(_following(draft, earlier))
            if not (payment and await self._decided(payment, deadline - time.monotonic())):
                return payment

    async def look_up(self, payment: Payment) -> Payment:
        for look_up in self.look_ups:
            if payment.outcome in ("pending", "failed"):
                payment = await look_up(payment)
        return payment

    async def admit(self, reserving: Callable[[Transaction], Payment]) -> Payment:
        """Run a write that calls `reserve`, as soon as the fees of other payments allow it."""
        while True:
            try:
                return await self._core.db.write(reserving)
            except _MustWait as wait:
                await wait.until

    def reserve(self, tx: Transaction, draft: Payment, held: int | None = None) -> Payment:
        """Judge a payment. Only if it comes back `pending` is its budget held, and may it go."""
        draft = replace(draft, created_at=int(time.time()))
        in_flight = store.open_invoices(tx, draft.day)
        spend = _spend(tx, draft, held or draft.amount_sats, in_flight)
        is_reward = draft.purpose == "reward"
        if denial := (
            (self._refuses_all() if is_reward else self.refuses_seller(draft.origin))
            or spend_policy.within_cap(self.policy, spend)
            or _invoice_is_usable(tx, draft)
        ):
            return self._deny(tx, draft, denial)
        crowded = spend_policy.leaves_room_for_fees(self.policy, spend)
        # One that has a reason is in doubt, which may last for days, so nothing waits for it.
        if crowded and any(payment.reason is None for payment in in_flight):
            raise _MustWait(self._answers.next())
        if denial := spend_policy.within_budgets(self.policy, spend) or crowded:
            return self._deny(tx, draft, denial)
        if spend_policy.needs_approval(self.policy, spend):
            if not self._gate.spend(tx, draft.payer, _action(draft)):
                return self._park(tx, draft)
        elif draft.approval:
            draft = replace(draft, approval=None)
        self._succeed(tx, draft)
        return store.save(tx, draft, spend.held)

    async def refuse(self, draft: Payment, denial: Denial) -> Payment:
        return await self._core.db.write(lambda tx: self._deny(tx, draft, denial))

    def _deny(self, tx: Transaction, draft: Payment, denial: Denial) -> Payment:
        self._succeed(tx, draft)
        denied = replace(draft, created_at=int(time.time()))
        return self.record(tx, denied, "denied", reason=denial.reason, message=denial.message)

    def record(self, tx: Transaction, payment: Payment, outcome: Outcome, **facts: Any) -> Payment:
        """Store an outcome with its activity. Only a certain failure gives the budget back."""
        payment = replace(payment, outcome=outcome, **{"reason": None, "message": "", **facts})
        costs = {"paid": payment.amount_sats + payment.fee_sats, "pending": payment.counted}
        payment = store.save(tx, payment, costs.get(outcome, 0))
        if payment.wallet:
            self._answers.announce()
        self._core.activity.record(
            tx,
            payment.payer,
            f"pay-{payment.scheme}",
            payment.urn,
            outcome=_LOGGED.get(outcome, "skip"),
            named=Urn.parse(payment.activity),
            origin=payment.origin,
            amount_sats=payment.amount_sats,
            fee_sats=payment.fee_sats,
            payment=outcome,
            reason=payment.reason,
        )
        return payment

    async def settle(self, payment: Payment, outcome: Outcome, **facts: Any) -> Payment:
        """Say what became of a reserved payment. One that has ended stays as it is."""

        def settle(tx: Transaction) -> Payment:
            stored = store.numbered(tx, payment.seq)
            unchanged = (stored.outcome, stored.reason) == (outcome, facts.get("reason"))
            if stored.outcome != "pending" or unchanged:
                return stored
            return self.record(tx, stored, outcome, **facts)

        return await self._core.db.write(settle)

    async def reopen(self, failed: Payment) -> Payment:
        """Hold the budget again for an invoice that the wallet turns out not to have given up."""

        def reopen(tx: Transaction) -> Payment:
            if store.of_invoice(tx, failed.payment_hash or ""):  # Another key has paid it since.
                return failed
            held = store.save(tx, failed, _with_fee(tx, failed))
            return self.record(tx, held, "pending")

        return await self._core.db.write(reopen)

    async def unknown(self, payment: Payment, cause: object) -> Payment:
        message = (
            f"The outcome is unknown, and its budget is held: {str(cause).rstrip('.')}. "
            "Call again with the same key, which never pays twice."
        )
        return await self.settle(payment, "pending", reason="outcome-unknown", message=message)

    def _refuses_all(self) -> Denial | None:
        # A restored box may have forgotten what it has paid.
        held = Denial("on-hold", restore_pause.REASON) if self._core.restore_pause else None
        return held or spend_policy.switched_on(self.policy)

    async def _earlier(self, draft: Payment) -> Payment | None:
        earlier = store.latest(self._core.db.reader, draft.payer, draft.key)
        if earlier is None:
            return None
        earlier = await self.look_up(earlier)
        if earlier.request != draft.request and (_stands(earlier) or not earlier.settled):
            raise Conflict(
                f"The key {draft.key} stands for another payment ({earlier.memo:.200}). "
                "Repeat that request exactly, or use a new key."
            )
        return earlier

    def _park(self, tx: Transaction, draft: Payment) -> Payment:
        try:
            code = self._gate.ask(tx, draft.payer, _action(draft)).code
        except RateLimited as error:
            return self._deny(tx, draft, Denial("too-many-approvals", str(error)))
        if (parked := self._succeed(tx, draft, keep=code)) and parked.approval == code:
            return parked
        message = (
            f"{draft.amount_sats} sats is over the approval threshold, so request {code} waits "
            f"for the operator. Call again with the same key, {draft.key}."
        )
        facts = {"approval": code, "reason": "pending-approval", "message": message}
        return self.record(tx, draft, "pending-approval", **facts)

    def _succeed(self, tx: Transaction, draft: Payment, keep: str | None = None) -> Payment | None:
        """Check that a draft may take its key's place, and take back a request that it outdates."""
        earlier = store.latest(tx, draft.payer, draft.key)
        if earlier and _stands(earlier):
            raise Conflict(f"The payment {draft.key} has just moved on. Call again with that key.")
        if earlier is None or earlier.outcome != "pending-approval":
            return None
        if earlier.approval != keep:
            self._gate.withdraw_all(tx, earlier.payer, [_action(earlier)])
        return earlier

    async def _decided(self, payment: Payment, seconds: float) -> bool:
        if payment.outcome == "pending-approval" and payment.approval and seconds > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._gate.outcome(payment.approval), seconds)
                return True
        return False

    def _on_approval(self, tx: Transaction, approval: Approval) -> None:
        if approval.tool.startswith(TOOL_PREFIX) and approval.status in ("rejected", "expired"):
            why = f" ({approval.reasoning})" if approval.reasoning else ""
            message = f"Request {approval.code} was {approval.status}{why}. Nothing was paid."
            for parked in store.unsettled(tx, "pending-approval"):
                if parked.approval == approval.code:
                    reason = f"approval-{approval.status}"
                    self.record(tx, parked, "denied", reason=reason, message=message)

    def _learn_peers(self) -> None:
        self.peer_origins = {origin_of(url) for peer in self._peers.all() for url in peer.urls}


def _stands(payment: Payment) -> bool:
    """Whether it is the last word on its key. A no must not be worn down by asking again."""
    # A reward is still owed when nobody answered, and its key cannot change.
    unanswered = payment.reason == "approval-expired" and payment.purpose != "reward"
    rejected = payment.reason == "approval-rejected"
    return payment.outcome in ("paid", "pending") or rejected or unanswered


def _following(draft: Payment, earlier: Payment | None) -> Payment:
    """A seller's verdict on a key is final, so an attempt after a failure goes under the next."""
    if earlier is None:
        return draft
    attempt = earlier.attempt + (earlier.outcome == "failed")
    sent_as = draft.key if attempt == 1 else f"{draft.key}~{attempt}"
    draft = replace(draft, attempt=attempt, idempotency_key=sent_as)
    draft = replace(draft, listed_sats=earlier.listed_sats, own_sats=earlier.own_sats)
    return draft if earlier.settled else replace(draft, seq=earlier.seq, approval=earlier.approval)


def _spend(tx: Transaction, draft: Payment, held: int, in_flight: list[Payment]) -> Spend:
    by_box, by_payer = store.spent(tx, draft.payer, draft.day)
    open_fees = [*in_flight, draft] if draft.wallet else in_flight
    return Spend(
        sats=draft.amount_sats,
        held=_with_fee(tx, draft) if draft.wallet else held,
        agent=draft.agent,
        spent_by_box=by_box,
        spent_by_payer=by_payer,
        open_fees_of_box=len(open_fees),
        open_fees_of_payer=sum(payment.payer == draft.payer for payment in open_fees),
    )


def _with_fee(tx: Transaction, payment: Payment) -> int:
    sats = payment.amount_sats
    return sats + spend_policy.fee_reserve(sats, store.highest_fee(tx, payment.day))


def _invoice_is_usable(tx: Transaction, draft: Payment) -> Denial | None:
    if draft.invoice and bolt11.decode(draft.invoice).expires_at <= draft.created_at:
        return Denial("invalid-invoice", "The invoice has expired. Get a new one.")
    if draft.payment_hash and store.of_invoice(tx, draft.payment_hash):
        return Denial("invoice-already-used", "Another payment has that invoice. Get a new one.")
    return None


def _action(payment: Payment) -> Action:
    details = {
        "sats": payment.amount_sats,
        "to": payment.origin,
        "for": payment.memo,
        "by": payment.scheme,
        "key": payment.idempotency_key,
        "request": payment.request,
    }
    title = f"Pay {payment.amount_sats} sats to {payment.origin}"
    return Action(TOOL_PREFIX + payment.origin, title, details, "high")
