"""Payments that fetch nothing: a reward for work, and a top-up of an account elsewhere."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from agentbox.api.operation import failure
from agentbox.api.payments import PayReward, Receipt, TopUp
from agentbox.config.payments import origin_of
from agentbox.core.core import Part
from agentbox.errors import AgentboxError, Invalid, Unavailable
from agentbox.identity.did import did, parse_key
from agentbox.mesh.peers import Peers
from agentbox.payments.buying import store
from agentbox.payments.buying.challenge import LEDGER
from agentbox.payments.buying.http import Request, Sender, as_sent
from agentbox.payments.buying.lightning_rail import LightningRail
from agentbox.payments.buying.spending import Spending
from agentbox.payments.buying.store import Payment
from agentbox.payments.selling import ledger
from agentbox.payments.selling.deposits import DEPOSIT_PATH
from agentbox.storage.database import Transaction
from agentbox.urls import typed_url

LIGHTNING = "lightning"
ASK_SECONDS = 30


class DepositInvoice(Struct):
    invoice: str


@dataclass
class Payouts(Part):
    peers: Peers
    spending: Spending
    sender: Sender
    lightning: LightningRail

    @PayReward.handler
    async def pay_reward(self, _: str, asked: PayReward) -> Receipt:
        payer, payee = parse_key(asked.payer), parse_key(asked.payee)
        if not self.peers.is_own(payer):
            raise Invalid("A reward's payer must be this box's operator or one of its agents.")

        def credit(tx: Transaction) -> None:
            ledger.transfer(tx, "reward", ledger.REWARDS, payee, asked.sats, asked.memo)

        async def pay(draft: Payment) -> Payment:
            if asked.invoice:
                return await self.lightning.pay(draft, asked.invoice, asked.sats)
            return await self.spending.reserve(draft, transfer=credit)

        draft = self.spending.draft(
            payer,
            asked.key,
            store.digest("reward", payee, asked.sats, asked.invoice),
            purpose="reward",
            origin=did(payee),
            memo=asked.memo or "a reward",
            scheme=LIGHTNING if asked.invoice else LEDGER,
            amount_sats=asked.sats,
        )
        return (await self.spending.pay_once(draft, pay, asked.wait_seconds)).receipt

    @TopUp.handler
    async def _top_up(self, caller: str, asked: TopUp) -> Receipt:
        base = self._base(asked.seller)
        origin = origin_of(base)
        draft = self.spending.draft(
            caller,
            asked.key,
            store.digest("top-up", base, asked.sats),
            purpose="top-up",
            origin=origin,
            memo=f"a top-up at {base}",
            scheme=LIGHTNING,
            amount_sats=asked.sats,
            url=str(as_sent(base + DEPOSIT_PATH)),
            trusted=self.spending.trusts(origin),
        )
        return (await self.spending.pay_once(draft, self._deposit, asked.wait_seconds)).receipt

    async def _deposit(self, draft: Payment) -> Payment:
        if denial := self.spending.refuses_seller(draft.origin):
            return await self.spending.refuse(draft, denial)
        order = {"amount_sats": draft.amount_sats, "idempotency_key": draft.idempotency_key}
        body = msgspec.json.encode(order)
        asking = Request("POST", draft.url, {"content-type": "application/json"}, body)
        reply = await self.sender.signed(draft, asking, seconds=ASK_SECONDS)
        try:
            invoice = msgspec.json.decode(reply.body, type=DepositInvoice).invoice
        except (ValueError, RecursionError):
            cause = failure(reply.status, reply.body)
            raise Unavailable(f"{draft.origin} gave no invoice. It said: {cause!s:.400}") from None
        payment = await self.lightning.pay(draft, invoice, draft.amount_sats)
        if payment.outcome == "paid":
            with suppress(AgentboxError):  # It only hastens what the seller would find by itself.
                nudge = Request("GET", f"{draft.url}/{payment.payment_hash}")
                await self.sender.signed(payment, nudge, seconds=ASK_SECONDS)
        return payment

    def _base(self, seller: str) -> str:
        if "://" not in seller:
            if not (urls := self.peers.named(seller).urls):
                raise Invalid(f"{seller} has no HTTP address. Give the seller's URL.")
            return urls[0]
        return typed_url("The seller", seller)
