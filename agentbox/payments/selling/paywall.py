"""Selling one answer: the challenge, the debit, the refund, and the signed receipt."""

import re
import time
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import apsw
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from agentbox.api.operation import Failure
from agentbox.api.payments import KEY_PATTERN
from agentbox.core.authentication import Proof
from agentbox.core.core import Core
from agentbox.core.responses import json_response
from agentbox.errors import AgentboxError, Conflict, Forbidden, Invalid, TooLarge
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.mesh.peers import Peers
from agentbox.nostr.nip98 import EMPTY_BODY
from agentbox.payments import seller_receipt
from agentbox.payments.buying import store
from agentbox.payments.buying.challenge import LEDGER
from agentbox.payments.seller_receipt import Sale
from agentbox.payments.selling import ledger, sales
from agentbox.payments.selling.deposits import DEPOSIT_PATH
from agentbox.payments.selling.sales import Delivery
from agentbox.storage.database import Transaction

INFO_PATH = "/v1/pay/info"
# A price, a balance and what was bought are each for one buyer at one moment.
NO_STORE = {"Cache-Control": "no-store"}
_KEY = re.compile(KEY_PATTERN + r"(~[0-9]{1,9})?")
_NUMBER = re.compile(r"[0-9]{1,18}")

Serve = Callable[[], Awaitable[web.StreamResponse]]


class Gone(Conflict):
    status, code = 410, "gone"


class Order(Struct, frozen=True):
    """What a buyer has signed."""

    buyer: str
    key: str
    sats: int
    request: str
    max_bytes: int | None


def checked_key(key: str) -> str:
    if not _KEY.fullmatch(key):
        raise Invalid("An idempotency key is 1 to 160 letters, digits and ._:-, such as a UUID.")
    return key


class Till:
    def __init__(self, core: Core, peers: Peers) -> None:
        self._core, self._peers = core, peers
        # An answer leaves only after its sale is stored as paid, so these buyers got none.
        self._unanswered = sales.unfinished(core.db.reader)

    async def sell(
        self,
        request: web.Request,
        proof: Proof | None,
        price: int,
        serve: Serve,
        only_reads: bool = False,
    ) -> web.StreamResponse:
        """`serve` must check the body against the proof, and give an answer not yet sent."""
        if proof and self._core.grants.holds(proof.key, Role.BANNED):
            raise Forbidden("This key is banned from this box; only its operator can lift that.")
        if (order := _order(proof)) is None:
            if proof and proof.spent:
                await proof.spent
            return self._challenge(request, price, proof.key if proof else None, agreed=False)
        db, answer = self._core.db, None
        if only_reads and self._account(db.reader, order, price):
            # It changes nothing, so it can be made before it is paid for, which saves a commit.
            answer = await _answer(serve, order.max_bytes)

        def open_sale(tx: Transaction) -> tuple[Sale, bool]:
            if earlier := sales.find(tx, order.buyer, order.key):
                return earlier, False
            sale = self._debit(tx, order, price, request.path)
            return sale if answer is None else self.finish(tx, sale, _delivery(answer)), True

        # This commits no sooner than the token's use, so a refusal holds for that token for good.
        sale, is_new = await db.write(open_sale)
        if not is_new:
            return await self._repeat(sale, order, serve)
        if sale.outcome == "void":
            refusal = self._challenge(request, price, order.buyer, agreed=order.sats == price)
            return self.attested(refusal, sale)
        if answer is None:
            answer, sale = await self._serve_debited(sale, order, serve)
        return self._billed(answer, sale, sale.sats if sale.outcome == "paid" else 0)

    async def _serve_debited(
        self, sale: Sale, order: Order, serve: Serve
    ) -> tuple[web.StreamResponse, Sale]:
        write = self._core.db.write
        try:
            answer = await _answer(serve, order.max_bytes)
            return answer, await write(lambda tx: self.finish(tx, sale, _delivery(answer)))
        except BaseException:
            self._unanswered.append(sale)
            await self.refund_unanswered()
            raise

    async def refund_unanswered(self) -> None:
        """What the disk does not take now stays owed until the next call."""
        owed, self._unanswered = self._unanswered, []
        try:
            if owed:
                await self._core.db.write(lambda tx: [self.finish(tx, s, None) for s in owed])
        except Exception:
            self._unanswered += owed
            raise

    def finish(self, tx: Transaction, opened: Sale, delivery: Delivery | None) -> Sale:
        """Keep the money for a delivery, and give it back for none. Only the first call counts."""
        if (sale := sales.find(tx, opened.buyer, opened.key) or opened).outcome != "pending":
            return sale
        if delivery:
            sale = replace(sale, outcome="paid", delivery=sales.keep(tx, delivery))
        else:
            sale = replace(sale, outcome="refunded")
            ledger.transfer(tx, "refund", ledger.SALES, sale.account, sale.sats, sale.key)
        self._core.activity.record(
            tx,
            sale.buyer,
            "sale",
            did(sale.account),
            outcome="ok" if delivery else "error",
            amount_sats=sale.sats,
            idempotency_key=sale.key,
        )
        return sales.save(tx, sale)

    def attested(self, answer: web.StreamResponse, sale: Sale) -> web.StreamResponse:
        receipt = seller_receipt.attest(self._core.signers.operator, sale)
        answer.headers[seller_receipt.HEADER] = seller_receipt.to_header(receipt)
        answer.headers.update(NO_STORE)
        return answer

    def terms(self, request: web.Request) -> dict[str, object]:
        """How to pay here, as the end of an entry of `accepts`."""
        root = urlsplit(self._core.addresses.base_for(request.host)).path
        return {
            "pay_to": did(self._core.operator),
            "ledger": "web-ledger",
            "deposit": root + DEPOSIT_PATH,
            "info": root + INFO_PATH,
            "sales": root + seller_receipt.SALES_PATH,
        }

    def _account(self, db: apsw.Connection, order: Order, price: int) -> str | None:
        """The account that pays, if the order agrees to the price and one covers it."""
        peer = self._peers.of(order.buyer)
        accounts = (order.buyer, peer.operator) if peer else (order.buyer,)
        covering = (account for account in accounts if ledger.covers(db, account, price))
        return next(covering, None) if order.sats == price else None

    def _debit(self, tx: Transaction, order: Order, price: int, path: str) -> Sale:
        sale = Sale(order.buyer, order.key, "void", int(time.time()))
        if (account := self._account(tx, order, price)) is None:
            return sale  # Not stored: anyone can sign, and a refusal must cost no disk.
        ledger.transfer(tx, "sale", account, ledger.SALES, price, f"{order.key} {path!a:.200}")
        sale = replace(sale, outcome="pending", request=order.request, account=account, sats=price)
        return sales.save(tx, sale)

    async def _repeat(self, sale: Sale, order: Order, serve: Serve) -> web.StreamResponse:
        if sale.request and sale.request != order.request:
            raise Conflict(f"The key {sale.key} was used for another request. Use a new key.")
        answer = await _answer(lambda: self._redeliver(sale, serve), None)
        return self._billed(answer, sale, 0)

    async def _redeliver(self, sale: Sale, serve: Serve) -> web.StreamResponse:
        if sale.outcome == "pending":
            raise Conflict(f"The request with the key {sale.key} is being served. Ask again soon.")
        if sale.outcome != "paid":
            raise Conflict(f"The key {sale.key} is {sale.outcome} and cost nothing. Use a new key.")
        if kept := sales.kept(self._core.db.reader, sale.delivery):
            if kept.body is not None:
                return web.Response(status=kept.status, headers=kept.headers, body=kept.body)
            if (fresh := await serve()).headers.get("ETag") == kept.headers.get("ETag"):
                return fresh
        raise Gone("This was paid and answered, and that answer is no longer kept. Buy it anew.")

    def _billed(self, answer: web.StreamResponse, sale: Sale, sats: int) -> web.StreamResponse:
        answer.headers.update(_money_headers(sats, self._balance(sale.buyer)))
        return self.attested(answer, sale)

    def _balance(self, buyer: str | None) -> int:
        return ledger.balance(self._core.db.reader, buyer).balance_sats if buyer else 0

    def _challenge(
        self, request: web.Request, price: int, buyer: str | None, *, agreed: bool
    ) -> web.Response:
        """Older buyers compare the fields before `accepts` byte for byte."""
        held = self._balance(buyer)
        message = (
            f"Insufficient balance. This request costs {price} sats; "
            f"current balance is {held} sats."
        )
        if not agreed and held >= price:
            message = (
                f"This request costs {price} sats. To agree, sign it by NIP-98 with the tags "
                f'["price","{price}"] and ["idempotency",KEY].'
            )
        challenge = {
            "error": "payment-required",
            "message": message,
            "cost_sats": price,
            "balance_sats": held,
            "currency": "sats",
            "deposit_endpoint": DEPOSIT_PATH,
            "info_endpoint": INFO_PATH,
            "accepts": [
                {"scheme": LEDGER, "currency": "sats", "amount": price, **self.terms(request)}
            ],
        }
        return json_response(challenge, 402, **NO_STORE, **_money_headers(price, held))


def _order(proof: Proof | None) -> Order | None:
    if proof is None or (event := proof.event) is None:
        return None
    sats, key, most = (event.value(tag) or "" for tag in ("price", "idempotency", "max_bytes"))
    if not (_NUMBER.fullmatch(sats) and key):
        return None
    method, payload = (event.value("method") or "").upper(), event.value("payload") or EMPTY_BODY
    request = store.digest(method, event.value("u"), payload)
    max_bytes = int(most) if _NUMBER.fullmatch(most) else None
    return Order(proof.key, checked_key(key), int(sats), request, max_bytes)


async def _answer(serve: Serve, max_bytes: int | None) -> web.StreamResponse:
    try:
        answer = await serve()
        if max_bytes is not None and (answer.content_length or 0) > max_bytes:
            raise TooLarge(f"The answer is over the {max_bytes} bytes that the buyer can take.")
    except AgentboxError as error:
        message = str(error).encode(errors="replace").decode()
        return json_response(Failure(error.code, message), error.status)
    return answer


def _delivery(answer: web.StreamResponse) -> Delivery | None:
    """302 and 303 point to the result of work that is done; other redirects only misdirect."""
    if not (200 <= answer.status < 300 or answer.status in (302, 303)):
        return None
    headers = {str(name): value for name, value in answer.headers.items()}
    if not isinstance(answer, web.Response):
        return Delivery(answer.status, headers, None)
    return Delivery(answer.status, headers, answer.body if isinstance(answer.body, bytes) else b"")


def _money_headers(cost: int, balance: int) -> dict[str, str]:
    return {"X-Cost": str(cost), "X-Pay-Currency": "sats", "X-Balance": str(balance)}
