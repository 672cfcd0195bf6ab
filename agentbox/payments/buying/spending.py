"""The one way in which money leaves the box: policy, approval, reservation, and settlement."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from agentbox.api.governance import Approval
from agentbox.api.payments import Outcome
from agentbox.background import Changes
from agentbox.config.payments import ConsumerSettings, origin_of
from agentbox.core import restore_pause
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, RateLimited
from agentbox.governance.action import Action
from agentbox.governance.gate import Gate
from agentbox.identity.did import did, pubkey_of
from agentbox.identity.urn import Urn
from agentbox.jobs.job import Job
from agentbox.mesh.peers import Peers
from agentbox.payments.buying import spend_policy, store
from agentbox.payments.buying.spend_policy import Budget, Denial
from agentbox.payments.buying.store import Payment
from agentbox.payments.jobs import LookUpPayment, next_look_up
from agentbox.payments.lightning import bolt11
from agentbox.storage.database import Transaction, Write

Attempted = TypeVar("Attempted", Payment, Payment | None)
_LOGGED: dict[Outcome, Literal["ok", "skip", "error"]] = {"paid": "ok", "failed": "error"}

log = logging.getLogger(__name__)


class Spending(Part):
    def __init__(self, core: Core, gate: Gate, peers: Peers) -> None:
        self._core, self._gate, self._peers = core, gate, peers
        self.peer_urls: list[str] = []
        self.peer_origins: set[str] = set()
        self.look_ups: list[Callable[[Payment], Awaitable[Payment]]] = []
        """Each rail finds out what became of a payment of its own, and passes others on."""
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._wallet_answers = Changes()

    @property
    def policy(self) -> ConsumerSettings:
        return self._core.settings.payments.consumer

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.on_peers_changed()
        for name, own in self.policy.agents.items():
            if own.daily_budget_sats is not None and name not in self._core.agents():
                log.warning("payments.consumer.agents.%s names no agent, so it limits none", name)
        yield

    def on_peers_changed(self) -> None:
        self.peer_urls = [url for peer in self._peers.all() for url in peer.urls]
        self.peer_origins = set(map(origin_of, self.peer_urls))

    def _payee(self, payment: Payment) -> str | None:
        """The name of a reward's worker. A seller's address is its name."""
        is_a_key = payment.origin.startswith("did:")
        return self._peers.name_of(pubkey_of(payment.origin)) if is_a_key else None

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
            agent=self._core.name_ever_given(payer),
            fee_sats=0,
            outcome="pending",
            key=key,
            idempotency_key=key,
            created_at=0,
            request=request,
            **facts,
        )

    async def pay_once(
        self, draft: Payment, attempt: Callable[[Payment], Awaitable[Attempted]], wait_seconds: int
    ) -> Attempted:
        """Take a key's payment as far as it can go, waiting no longer than told for approval.

        `attempt` is called only if the key has no payment that was made, or may have been.
        """
        deadline = time.monotonic() + wait_seconds
        while True:
            async with self._lock(draft):
                earlier = await self._earlier(draft)
                if earlier and _is_final(earlier):
                    return earlier
                payment = await attempt(_next_attempt(draft, earlier))
            if not (payment and await self._decided(payment, deadline - time.monotonic())):
                return payment

    async def reserve(
        self, draft: Payment, *, held: int | None = None, transfer: Write | None = None
    ) -> Payment:
        """Judge a payment. Only if it comes back `pending` is its budget held, and may it go.

        `held` is the most that it can cost. A `transfer` pays it at once, in the same transaction.
        """

        def write(tx: Transaction) -> Payment | Awaitable[object]:
            payment = self._judge(tx, replace(draft, created_at=int(time.time())), held)
            if payment is None:
                return self._wallet_answers.next()
            if transfer and payment.outcome == "pending":
                transfer(tx)
                return self._record(tx, payment, "paid")
            return payment

        while not isinstance(result := await self._core.db.write(write), Payment):
            await result
        return result

    def _judge(self, tx: Transaction, draft: Payment, held: int | None) -> Payment | None:
        """`None` if it cannot be judged until the wallet has answered for another payment."""
        sats = draft.amount_sats
        is_reward = draft.purpose == "reward"
        if denial := (
            (self._refuses_all() if is_reward else self.refuses_seller(draft.origin))
            or spend_policy.within_cap(self.policy, sats)
            or _invoice_is_usable(tx, draft)
        ):
            return self._deny(tx, draft, denial)

        held = _with_fee(tx, draft) if draft.wallet else held or sats
        in_flight = store.open_invoices(tx, draft.day)
        unknown_fees = [*in_flight, draft] if draft.wallet else in_flight
        budgets = self._budgets(tx, draft, unknown_fees)
        reported = _reported_fees(tx, unknown_fees[-1].wallet) if in_flight else []
        no_room = spend_policy.leaves_room_for_fees(budgets, held, reported)
        # One that has a reason is in doubt, which may last for days, so nothing waits for it.
        if no_room and any(payment.reason is None for payment in in_flight):
            return None
        if denial := spend_policy.within_budgets(budgets, sats, held) or no_room:
            return self._deny(tx, draft, denial)

        if sats <= self.policy.approval_threshold_sats:
            draft = replace(draft, approval=None)
        elif not self._gate.spend(tx, draft.payer, _action(draft)):
            return self._await_approval(tx, draft)
        self._supersede(tx, draft)
        return self._hold(tx, draft, held)

    def _budgets(self, tx: Transaction, draft: Payment, unknown: list[Payment]) -> list[Budget]:
        by_box, by_payer = store.spent(tx, draft.payer, draft.day)
        box_limit = self.policy.daily_budget_sats
        own_limit = self.policy.budget_of(draft.agent)
        own_unknown = sum(payment.payer == draft.payer for payment in unknown)
        return [
            Budget("the box", "daily-budget-exceeded", box_limit, by_box, len(unknown)),
            Budget(str(draft.agent), "agent-budget-exceeded", own_limit, by_payer, own_unknown),
        ]

    def _hold(self, tx: Transaction, draft: Payment, sats: int) -> Payment:
        payment = store.save(tx, draft, sats)
        self._schedule_look_up(tx, payment)
        return payment

    def _schedule_look_up(self, tx: Transaction, payment: Payment) -> None:
        if payment.wallet or payment.sales_url:  # An older seller cannot be asked.
            self._core.jobs.put(tx, LookUpPayment(payment.seq), at=next_look_up(payment.created_at))

    @LookUpPayment.handler
    async def _run_look_up(self, job: LookUpPayment) -> Write:
        def repeat_if_pending(tx: Transaction) -> None:
            if (payment := store.numbered(tx, job.seq)).outcome == "pending":
                self._schedule_look_up(tx, payment)

        db = self._core.db.reader
        async with self._lock(store.numbered(db, job.seq)):
            await self._look_up(store.numbered(db, job.seq))
        return repeat_if_pending

    def on_job_given_up(self, tx: Transaction, job: Job, reason: str) -> None:
        """The payment stays pending, so its key cannot pay again. Others stop waiting for it."""
        if isinstance(job, LookUpPayment):
            payment = store.numbered(tx, job.seq)
            if payment.outcome == "pending":
                facts = _unknown(f"the box no longer looks it up by itself. {reason}")
                self._record(tx, payment, "pending", **facts)

    async def refuse(self, draft: Payment, denial: Denial) -> Payment:
        return await self._core.db.write(lambda tx: self._deny(tx, draft, denial))

    def _deny(self, tx: Transaction, draft: Payment, denial: Denial) -> Payment:
        self._supersede(tx, draft)
        denied = replace(draft, created_at=int(time.time()))
        return self._record(tx, denied, "denied", reason=denial.reason, message=denial.message)

    def _record(self, tx: Transaction, payment: Payment, outcome: Outcome, **facts: Any) -> Payment:
        """Store an outcome with its activity. Only a certain failure gives the budget back."""
        payment = replace(payment, outcome=outcome, **{"reason": None, "message": "", **facts})
        costs = {"paid": payment.amount_sats + payment.fee_sats, "pending": payment.counted}
        payment = store.save(tx, payment, costs.get(outcome, 0))
        if payment.settled:
            self._core.jobs.cancel(tx, LookUpPayment(payment.seq))
        if payment.wallet:
            self._wallet_answers.announce()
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
            return self._record(tx, stored, outcome, **facts)

        return await self._core.db.write(settle)

    async def reopen(self, failed: Payment) -> Payment:
        """Hold the budget again for an invoice that the wallet turns out not to have given up."""

        def reopen(tx: Transaction) -> Payment:
            if store.of_invoice(tx, failed.payment_hash or ""):  # Another key has paid it since.
                return failed
            return self._record(tx, self._hold(tx, failed, _with_fee(tx, failed)), "pending")

        return await self._core.db.write(reopen)

    async def unknown(self, payment: Payment, cause: object) -> Payment:
        return await self.settle(payment, "pending", **_unknown(cause))

    async def fail(self, payment: Payment, reason: str, message: str, **facts: Any) -> Payment:
        return await self.settle(payment, "failed", reason=reason, message=message, **facts)

    def _lock(self, payment: Payment) -> asyncio.Lock:
        """Held by whoever works on a key."""
        return self._locks.setdefault((payment.payer, payment.key), asyncio.Lock())

    async def _look_up(self, payment: Payment) -> Payment:
        for look_up in self.look_ups:
            payment = await look_up(payment)
        return payment

    def _refuses_all(self) -> Denial | None:
        if self._core.restore_pause:  # A restored box may have forgotten what it has paid.
            return Denial("on-hold", restore_pause.REASON)
        return spend_policy.switched_on(self.policy)

    async def _earlier(self, draft: Payment) -> Payment | None:
        earlier = store.latest(self._core.db.reader, draft.payer, draft.key)
        if earlier is None:
            return None
        earlier = await self._look_up(earlier)
        if earlier.request != draft.request and (_is_final(earlier) or not earlier.settled):
            raise Conflict(
                f"The key {draft.key} stands for another payment ({earlier.memo:.200}). "
                "Repeat that request exactly, or use a new key."
            )
        return earlier

    def _await_approval(self, tx: Transaction, draft: Payment) -> Payment:
        try:
            code = self._gate.ask(tx, draft.payer, _action(draft, self._payee(draft))).code
        except RateLimited as error:
            return self._deny(tx, draft, Denial("too-many-approvals", str(error)))
        if (waiting := self._supersede(tx, draft, keep=code)) and waiting.approval == code:
            return waiting
        message = (
            f"{draft.amount_sats} sats is over the approval threshold, so request {code} waits "
            f"for the operator. Call again with the same key, {draft.key}."
        )
        facts = {"approval": code, "reason": "pending-approval", "message": message}
        return self._record(tx, draft, "pending-approval", **facts)

    def _supersede(
        self, tx: Transaction, draft: Payment, keep: str | None = None
    ) -> Payment | None:
        """Check that a draft may follow its key's last attempt, and withdraw that one's request."""
        earlier = store.latest(tx, draft.payer, draft.key)
        if earlier and _is_final(earlier):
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

    def on_approval(self, tx: Transaction, approval: Approval) -> None:
        status = approval.status
        # One that is withdrawn while its grants stand was superseded, and its payment goes on.
        lost_its_grant = status == "withdrawn" and not self._core.grants.stand(approval.sources)
        if status in ("rejected", "expired") or lost_its_grant:
            why = f" ({approval.reasoning})" if approval.reasoning else ""
            message = f"Request {approval.code} was {status}{why}. Nothing was paid."
            for waiting in store.unsettled(tx, "pending-approval"):
                if waiting.approval == approval.code:
                    self._record(
                        tx, waiting, "denied", reason=f"approval-{status}", message=message
                    )


def _unknown(cause: object) -> dict[str, str]:
    message = (
        f"The outcome is unknown, and its budget is held: {str(cause).rstrip('.')}. "
        "Call again with the same key, which never pays twice."
    )
    return {"reason": "outcome-unknown", "message": message}


def _is_final(payment: Payment) -> bool:
    """Whether its key may make no further attempt. After a no, nobody is asked again."""
    # A reward is still owed when nobody answered, and its key cannot change.
    unanswered = payment.reason == "approval-expired" and payment.purpose != "reward"
    rejected = payment.reason == "approval-rejected"
    return payment.outcome in ("paid", "pending") or rejected or unanswered


def _next_attempt(draft: Payment, earlier: Payment | None) -> Payment:
    """A seller's verdict on a key is final, so an attempt after a failure goes under the next."""
    if earlier is None:
        return draft
    attempt = earlier.attempt + (earlier.outcome == "failed")
    sent_as = draft.key if attempt == 1 else f"{draft.key}~{attempt}"
    draft = replace(draft, attempt=attempt, idempotency_key=sent_as)
    draft = replace(draft, listed_sats=earlier.listed_sats, own_sats=earlier.own_sats)
    return draft if earlier.settled else replace(draft, seq=earlier.seq, approval=earlier.approval)


def _with_fee(tx: Transaction, payment: Payment) -> int:
    fees_today = (other.fee_sats for other in store.recent_invoices(tx) if other.day == payment.day)
    sats = payment.amount_sats
    return sats + spend_policy.fee_reserve(sats, max(fees_today, default=0))


def _reported_fees(tx: Transaction, wallet: str | None) -> list[int]:
    recent = store.recent_invoices(tx)
    return [paid.fee_sats for paid in recent if paid.wallet == wallet and paid.has_reported_fee]


def _invoice_is_usable(tx: Transaction, draft: Payment) -> Denial | None:
    if draft.invoice and bolt11.decode(draft.invoice).expires_at <= draft.created_at:
        return Denial("invalid-invoice", "The invoice has expired. Get a new one.")
    if draft.payment_hash and store.of_invoice(tx, draft.payment_hash):
        return Denial("invoice-already-used", "Another payment has that invoice. Get a new one.")
    return None


def _action(payment: Payment, payee: str | None = None) -> Action:
    details = {
        "sats": payment.amount_sats,
        "to": payment.origin,
        "for": payment.memo,
        "by": payment.scheme,
        "key": payment.idempotency_key,
        "request": payment.request,
    }
    title = f"Pay {payment.amount_sats} sats to {payment.origin}"
    named = f"Pay {payment.amount_sats} sats to {payee}" if payee else ""
    return Action(f"pay:{payment.origin}", title, details, "high", shown_title=named)
