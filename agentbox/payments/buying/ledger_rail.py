"""Paying from an account on the seller's ledger, by a signed request."""

import re
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace
from yarl import URL

from agentbox.api.operation import Failure
from agentbox.core.outbound import Reply
from agentbox.errors import AgentboxError, Invalid
from agentbox.identity.did import pubkey_of
from agentbox.payments import seller_receipt
from agentbox.payments.buying.challenge import LedgerOffer
from agentbox.payments.buying.http import MAX_ANSWER_BYTES, Request, Sender, as_sent, moved
from agentbox.payments.buying.spend_policy import Denial
from agentbox.payments.buying.spending import Spending
from agentbox.payments.buying.store import Payment

CLOSE_SECONDS = 10
# A signature on these would move or show the account's money outside the policy.
_MANAGES_MONEY = re.compile(r"/v1/+pay/|/pay/+\.", re.IGNORECASE)
_COST = re.compile(r"[0-9]{1,15}")

Bought = tuple[Payment, Reply | None]


@dataclass
class LedgerRail:
    spending: Spending
    sender: Sender

    async def buy(self, draft: Payment, request: Request, offer: LedgerOffer | None) -> Bought:
        """With no offer, the seller wants a signature before it names its price."""
        cap = self.spending.policy.max_sats_per_call
        draft = _priced(draft, offer.amount) if offer else replace(draft, amount_sats=cap)
        if _MANAGES_MONEY.search(URL(request.url).path):
            denial = Denial("not-for-sale", "The box signs no request to a seller's payment API.")
            return await self.spending.refuse(draft, denial), None
        if offer:
            draft = _with_terms(draft, offer)
        # A seller of the original kind debits whatever it likes, so the whole cap is at stake.
        payment = await self.spending.reserve(draft, held=None if draft.seller else cap)
        if payment.outcome != "pending":
            return payment, None
        pay = self._pay_agreed_price if payment.seller else self._pay_older_seller
        return await pay(payment, request)

    async def again(self, payment: Payment, request: Request) -> Reply:
        """A paid answer once more. It agrees to no price, in case the seller has forgotten."""
        return await self.sender.signed(payment, request, _agreement(payment, 0))

    async def has_own_price(self, payment: Payment, request: Request) -> bool:
        """Whether it failed since this payer's price is not the listed one, which still stands."""
        if payment.reason == "price-changed" and payment.own_sats:
            unsigned = moved(request, payment.url)
            with suppress(AgentboxError):
                reply = await self.sender.send(unsigned, trusted=payment.trusted)
                return _cost(reply) == payment.listed_sats
        return False

    async def _pay_agreed_price(self, payment: Payment, request: Request) -> Bought:
        tags = _agreement(payment, payment.amount_sats)
        try:
            reply = await self.sender.signed(payment, request, tags)
        except AgentboxError as error:
            return await self.look_up(payment, str(error)), None
        if settled := await self._settle_by_receipt(payment, reply, _describe(reply)):
            return settled, reply
        payment = await self.look_up(payment, _describe(reply), unheard=reply.status == 401)
        # An answer with no receipt is a proxy's or a free one, so it is not what was bought.
        return payment, reply if payment.outcome == "failed" else None

    async def look_up(self, payment: Payment, cause: str = "", *, unheard: bool = False) -> Payment:
        """Ask what became of a key. The seller voids an unused one, so no late request pays."""
        if payment.sales_url is None or payment.outcome != "pending":
            return payment
        closing = Request("POST", f"{payment.sales_url}/{payment.idempotency_key}/close")
        try:
            reply = await self.sender.signed(payment, closing, seconds=CLOSE_SECONDS)
        except AgentboxError as error:
            return await self.spending.unknown(payment, error)
        if unheard and reply.status == 401:  # It takes no signature of ours, so it took no money.
            return await self.spending.fail(payment, "not-heard", cause)
        settled = await self._settle_by_receipt(payment, reply, cause)
        return settled or await self.spending.unknown(
            payment, "the seller has not given its verdict"
        )

    async def _settle_by_receipt(
        self, payment: Payment, reply: Reply, cause: str
    ) -> Payment | None:
        header = reply.headers.get(seller_receipt.HEADER, "")
        key = payment.idempotency_key
        receipt = seller_receipt.from_header(header, payment.seller, payment.payer, key)
        if receipt is None:
            return None
        proof = msgspec.structs.asdict(receipt)
        outcome = receipt.value("outcome")
        if outcome == "paid" and receipt.value("price") == str(payment.amount_sats):
            return await self.spending.settle(payment, "paid", seller_receipt=proof)
        if outcome not in ("refunded", "void"):
            return None
        reason = "refunded" if outcome == "refunded" else _why_void(payment, reply)
        message = f"Nothing was paid. {cause or 'The seller did not deliver.'}"
        own = _cost(reply) if reason == "price-changed" else payment.own_sats
        return await self.spending.fail(
            payment, reason, message, seller_receipt=proof, own_sats=own
        )

    async def _pay_older_seller(self, payment: Payment, request: Request) -> Bought:
        """Such a seller has no look-up and no refund: only its answer says what it took."""
        try:
            reply = await self.sender.signed(payment, request)
        except AgentboxError as error:
            return await self.spending.unknown(payment, error), None
        debited = _cost(reply)
        if reply.status == 402 or (debited is None and reply.status in (401, 403)):
            reason = "insufficient-balance" if reply.status == 402 else "not-heard"
            message = f"Nothing was paid. {_describe(reply)}"
            return await self.spending.fail(payment, reason, message), reply
        if debited is None and reply.status >= 400:
            return await self.spending.unknown(payment, _describe(reply)), reply
        sats = payment.counted if debited is None else debited
        return await self.spending.settle(payment, "paid", amount_sats=sats), reply


def _priced(draft: Payment, listed: int) -> Payment:
    own = draft.own_sats if draft.listed_sats == listed else None
    return replace(draft, amount_sats=own or listed, listed_sats=listed, own_sats=own)


def _cost(reply: Reply) -> int | None:
    cost = reply.headers.get("X-Cost", "")
    return int(cost) if _COST.fullmatch(cost) else None


def _with_terms(draft: Payment, offer: LedgerOffer) -> Payment:
    """The look-up is signed too, so it goes only to the seller's own origin and usual path."""
    with suppress(Invalid):
        seller = pubkey_of(offer.pay_to or "")
        sales = as_sent(offer.sales_endpoint or "/", draft.url)
        same_origin = sales.origin() == URL(draft.url).origin()
        usual_path = sales.raw_path.endswith(seller_receipt.SALES_PATH)
        if same_origin and usual_path and not sales.raw_query_string:
            return replace(draft, seller=seller, sales_url=str(sales))
    return draft


def _agreement(payment: Payment, sats: int) -> list[list[str]]:
    limit = ["max_bytes", str(MAX_ANSWER_BYTES)]
    return [["price", str(sats)], ["idempotency", payment.idempotency_key], limit]


def _why_void(payment: Payment, reply: Reply) -> str:
    if reply.status != 402:
        return "not-charged"
    return "insufficient-balance" if _cost(reply) == payment.amount_sats else "price-changed"


def _describe(reply: Reply) -> str:
    said = ""
    if reply.status >= 400:
        with suppress(ValueError, RecursionError):
            said = f": {msgspec.json.decode(reply.body, type=Failure).message!r:.400}"
    return f"The seller answered HTTP {reply.status}{said}."
