"""pay_fetch: an HTTP request that is paid for if it must be, and if the policy allows."""

import secrets
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

import msgspec
from msgspec.structs import replace
from yarl import URL

from agentbox.api.payments import Fetched, PayFetch
from agentbox.config.payments import origin_of
from agentbox.config.section import BadSetting
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.outbound import MAX_REDIRECTS, REDIRECTS, Reply
from agentbox.errors import AgentboxError, Invalid, Unavailable
from agentbox.payments.buying import store
from agentbox.payments.buying.challenge import (
    LEDGER,
    Challenge,
    L402Offer,
    LedgerOffer,
    X402Offer,
    classify,
)
from agentbox.payments.buying.http import Request, Sender, as_sent, checked_headers, moved
from agentbox.payments.buying.ledger_rail import LedgerRail
from agentbox.payments.buying.lightning_rail import LightningRail
from agentbox.payments.buying.spend_policy import Denial
from agentbox.payments.buying.spending import Spending
from agentbox.payments.buying.store import Payment
from agentbox.pod import paths


@dataclass
class Buyer(Part):
    core: Core
    spending: Spending
    sender: Sender
    ledger_rail: LedgerRail
    lightning_rail: LightningRail

    @PayFetch.handler
    async def _fetch(self, caller: str, asked: PayFetch) -> Fetched:
        headers = checked_headers(asked.headers)
        body = _body(asked)
        request = Request(asked.method, str(as_sent(asked.url)), headers, body)
        if caller != self.core.operator:
            head = "\n".join([asked.url, *(f"{name}: {value}" for name, value in headers.items())])
            self.core.privacy.check(head.encode() + b"\n" + body, "this request")
        draft = self.spending.draft(
            caller,
            asked.key or secrets.token_hex(16),
            store.digest(request.method, request.url, sha256(body).hexdigest()),
            purpose="fetch",
            origin="",
            memo="",
            scheme="unknown",
            amount_sats=0,
        )
        return await Purchase(self, request).make(draft, asked.wait_seconds)


class Purchase:
    """One call of pay_fetch."""

    def __init__(self, buyer: Buyer, request: Request) -> None:
        self._core, self._spending, self._sender = buyer.core, buyer.spending, buyer.sender
        self._ledger, self._lightning = buyer.ledger_rail, buyer.lightning_rail
        self._request = request
        self._reply: Reply | None = None
        self._offers_lightning = False
        self._ledger_failed = False

    async def make(self, draft: Payment, wait_seconds: int) -> Fetched:
        payment = await self._spending.pay_once(draft, self._attempt, wait_seconds)
        if payment and await self._ledger.has_own_price(payment, self._request):
            self._reply = None
            payment = await self._spending.pay_once(draft, self._attempt, wait_seconds)
        if payment and self._falls_to_lightning(payment):
            self._reply, self._ledger_failed = None, True
            payment = await self._spending.pay_once(draft, self._attempt, wait_seconds)
        if payment and payment.outcome == "paid" and self._reply is None:
            self._reply = await self._collect(payment)
        if payment:
            return _fetched(self._reply or _explanation(payment), payment)
        assert self._reply
        return _fetched(self._reply, None)

    async def _attempt(self, draft: Payment) -> Payment | None:
        """Ask unsigned first. The policy is asked at each hop, and about the one that charges."""
        request = self._request
        for _ in range(MAX_REDIRECTS + 1):
            draft = self._addressed(draft, request)
            is_agent = draft.payer != self._core.operator
            if is_agent and (denial := self._spending.refuses_origin(draft.origin)):
                return await self._spending.refuse(draft, denial)
            reply = await self._sender.send(request, trusted=draft.trusted)
            moves = request.method in ("GET", "HEAD") and reply.status in REDIRECTS
            if not (moves and (location := reply.headers.get("Location"))):
                payment, self._reply = await self._pay(draft, request, reply)
                return payment
            request = moved(request, str(as_sent(location, request.url)))
        raise Unavailable(f"{draft.origin} redirects more than {MAX_REDIRECTS} times")

    async def _pay(
        self, draft: Payment, request: Request, reply: Reply
    ) -> tuple[Payment | None, Reply | None]:
        if reply.status in (401, 402):
            challenge = self._challenge(draft, reply)
            offer = challenge.offer
            draft = replace(draft, scheme=challenge.scheme, auth_scheme=challenge.auth_scheme)
            if self._offers_lightning and (reused := await self._with_credential(draft)):
                reply = reused
            elif isinstance(offer, LedgerOffer):
                return await self._ledger.buy(draft, request, offer)
            elif isinstance(offer, L402Offer):
                return await self._by_lightning(draft, offer), None
            elif reply.status == 402:
                return await self._spending.refuse(draft, _unpayable(challenge)), None
            elif self._signs_for_a_peers_pod(draft.payer, request):
                reply = await self._sender.signed(draft, request)  # It agrees to no price.
                if reply.status == 402:  # Only those who sign in are offered it.
                    return await self._pay(draft, request, reply)
            elif self._sells_to_signers(draft, request):
                return await self._ledger.buy(replace(draft, scheme=LEDGER), request, None)
        if draft.approval:  # It has become free while it waited.
            await self._spending.refuse(draft, Denial("not-needed", "The seller asks for nothing."))
        return None, reply

    def _challenge(self, draft: Payment, reply: Reply) -> Challenge:
        in_headers = classify(reply.status, reply.headers, b"")  # A ledger's offer is in the body.
        self._offers_lightning = isinstance(in_headers.offer, L402Offer)
        if self._offers_lightning and self._is_past_the_ledger(draft):
            return in_headers
        return classify(reply.status, reply.headers, reply.body)

    def _falls_to_lightning(self, payment: Payment) -> bool:
        """Only if the ledger certainly took nothing, and Lightning would not fail the same way."""
        has_no_funds = payment.reason in ("insufficient-balance", "not-heard")
        failed = payment.scheme == LEDGER and payment.outcome == "failed" and has_no_funds
        return failed and self._offers_lightning and self._lightning.has_wallet()

    def _is_past_the_ledger(self, draft: Payment) -> bool:
        """An invoice that waits for approval must not give way to the ledger that failed."""
        earlier = store.latest(self._core.db.reader, draft.payer, draft.key)
        waits = earlier is not None and earlier.scheme == "l402" and not earlier.settled
        return self._ledger_failed or waits

    async def _by_lightning(self, draft: Payment, offer: L402Offer) -> Payment:
        if denial := self._spending.refuses_seller(draft.origin):
            return await self._spending.refuse(draft, denial)
        return await self._lightning.pay(replace(draft, macaroon=offer.macaroon), offer.invoice)

    async def _with_credential(self, draft: Payment) -> Reply | None:
        """An L402 credential is good until it is challenged again."""
        if (earlier := store.with_credential(self._core.db.reader, draft.payer, draft.url)) is None:
            return None
        reply = await self._present(earlier)
        return None if reply.status in (401, 402) else reply

    async def _collect(self, paid: Payment) -> Reply | None:
        """Send the proof, which costs nothing, and only to the URL that was paid."""
        with suppress(AgentboxError):
            if paid.macaroon:
                return await self._present(paid)
            if paid.seller:
                return await self._ledger.again(paid, moved(self._request, paid.url))
        return None

    async def _present(self, paid: Payment) -> Reply:
        proof = f"{paid.auth_scheme} {paid.macaroon}:{paid.preimage}"
        request = moved(self._request, paid.url)
        return await self._sender.send(request, trusted=paid.trusted, authorization=proof)

    def _signs_for_a_peers_pod(self, payer: str, request: Request) -> bool:
        """The payer's mandates there serve no guest, and no site that redirects to it."""
        if payer != self._core.operator and request.method not in ("GET", "HEAD"):
            return False  # An agent writes there by pod_write, which asks for each folder.
        is_asked_for = request is self._request and "authorization" not in request.headers
        in_a_pod = paths.locate(request.url, self._spending.peer_urls) is not None
        return in_a_pod and is_asked_for and for_operator(self._core.grants)

    def _sells_to_signers(self, draft: Payment, request: Request) -> bool:
        """A seller of the original kind answers 401, as does all that is merely private.

        So the box signs only for a seller that is listed by name. A box of our kind answers 402.
        """
        policy = self._spending.policy
        listed = policy.enabled and draft.origin in policy.allow_origins
        boxes = {*self._spending.peer_origins, *map(origin_of, self._core.addresses.bases)}
        return listed and draft.origin not in boxes and "authorization" not in request.headers

    def _addressed(self, draft: Payment, request: Request) -> Payment:
        try:
            origin = origin_of(str(URL(request.url).origin()))
        except BadSetting:
            raise Invalid(f"{request.url!r:.200} has no usable host name") from None
        memo = self._core.privacy.mask(f"{request.method} {request.url}")
        trusted = self._spending.trusts(origin)
        return replace(draft, origin=origin, url=request.url, memo=memo, trusted=trusted)


def _body(asked: PayFetch) -> bytes:
    if asked.text is not None and asked.base64 is not None:
        raise Invalid("Give the body as text or as base64, not both.")
    try:
        if asked.base64:
            return b64decode(asked.base64, validate=True)
        return (asked.text or "").encode()
    except ValueError:
        raise Invalid("The body is not valid base64 or UTF-8. Encode it again.") from None


def _unpayable(challenge: Challenge) -> Denial:
    if challenge.scheme == "x402":
        price = challenge.offer.price if isinstance(challenge.offer, X402Offer) else "payment"
        message = f"The seller wants {price} by x402, and this box has no EVM rail to pay it with."
        return Denial("rail-not-available", message)
    cause = challenge.reason or "it is neither a ledger's, L402 nor x402"
    return Denial("unrecognised-scheme", f"The seller's 402 cannot be paid: {cause}.")


def _explanation(payment: Payment) -> Reply:
    """The box's own answer, where it has none of the seller's to give."""
    status, error, message = 402, payment.reason, payment.message
    if payment.outcome == "failed":
        error = "payment-failed"
    elif payment.outcome == "paid":
        can_repeat = payment.seller or payment.macaroon
        cure = "Call again with the same key." if can_repeat else "Its seller would charge again."
        status, error = 502, "not-delivered"
        message = f"It is paid, but has no answer. {cure}"
    said = {"error": error, "reason": payment.reason, "message": message, "scheme": payment.scheme}
    body = msgspec.json.encode(said | {"key": payment.key})
    headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    return Reply(payment.url, status, headers, body)


def _fetched(reply: Reply, payment: Payment | None) -> Fetched:
    headers: dict[str, str] = {}
    for name, value in reply.headers.items():
        name, value = _printable(name).lower(), _printable(value)
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    if headers.pop("content-encoding", None):  # The body has been decoded.
        headers.pop("content-length", None)
    try:
        body = {"text": reply.body.decode()}
    except UnicodeDecodeError:
        body = {"base64": b64encode(reply.body).decode()}
    receipt = payment and payment.receipt
    return Fetched(url=reply.url, status=reply.status, headers=headers, receipt=receipt, **body)


def _printable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()
