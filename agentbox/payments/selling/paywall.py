"""Selling one answer: the challenge, the debit, the refund, and the signed receipt."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import apsw
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from agentbox.api.operation import Failure
from agentbox.api.payments import KEY_PATTERN
from agentbox.background import Background, retry
from agentbox.core.authentication import Proof
from agentbox.core.core import Core, Part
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

Answer = web.StreamResponse
Serve = Callable[[], Awaitable[Answer]]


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


class Paywall(Part):
    def __init__(self, core: Core, peers: Peers) -> None:
        self._core, self._peers = core, peers
        self._background = Background()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        db = self._core.db
        # An answer leaves only after its sale is stored as paid, so these buyers got none.
        for sale in sales.unfinished(db.reader):
            await self._refund(sale)
        async with self._background:
            yield

    async def sell(
        self,
        request: web.Request,
        proof: Proof | None,
        price: int,
        serve: Serve,
        only_reads: bool = False,
    ) -> Answer:
        """`serve` must check the body against the proof, and give an answer not yet sent."""
        if proof and self._core.grants.holds(proof.key, Role.BANNED):
            raise Forbidden("This key is banned from this box; only its operator can lift that.")
        if (order := _order(proof)) is None:
            if proof and proof.spent:
                await proof.spent
            return self._challenge(request, price, proof.key if proof else None, agreed=False)
        db = self._core.db
        answer = None
        if only_reads and self._account(db.reader, order, price):
            # It changes nothing, so it can be made before it is paid for, which saves a commit.
            answer = await _answer(serve, order.max_bytes)

        # The token is stored as used by the time this commits, so a refused one cannot pay later.
        sale, is_new = await db.write(lambda tx: self._open(tx, order, price, request.path, answer))
        if not is_new:
            return await self._repeat(sale, order, serve)
        if sale.outcome == "void":
            refusal = self._challenge(request, price, order.buyer, agreed=order.sats == price)
            return self.with_receipt(refusal, sale)
        if answer is None:
            answer, sale = await self._serve_debited(sale, order, serve)
        return self._billed(answer, sale, sale.sats if sale.outcome == "paid" else 0)

    async def _serve_debited(self, sale: Sale, order: Order, serve: Serve) -> tuple[Answer, Sale]:
        write = self._core.db.write
        try:
            answer = await _answer(serve, order.max_bytes)
            return answer, await write(lambda tx: self._finish(tx, sale, _delivery(answer)))
        except BaseException:
            # The cause may be a full disk, so the refund must outlast this request.
            self._background.start(retry(lambda: self._refund(sale), "refunding a sale"))
            raise

    async def _refund(self, sale: Sale) -> None:
        await self._core.db.write(lambda tx: self._finish(tx, sale, None))

    def _finish(self, tx: Transaction, opened: Sale, delivery: Delivery | None) -> Sale:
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

    def with_receipt(self, answer: Answer, sale: Sale) -> Answer:
        receipt = seller_receipt.sign_receipt(self._core.signers.operator, sale)
        answer.headers[seller_receipt.HEADER] = seller_receipt.to_header(receipt)
        answer.headers.update(NO_STORE)
        return answer

    def terms(self, request: web.Request) -> dict[str, object]:
        """How to pay here, as the end of an entry of `accepts`."""
        root = urlsplit(self._core.addresses.base_for(request.headers)).path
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

    def _open(
        self, tx: Transaction, order: Order, price: int, path: str, answer: Answer | None
    ) -> tuple[Sale, bool]:
        """Debit a key unless it was used before. Gives its sale, and whether that is new."""
        if earlier := sales.find(tx, order.buyer, order.key):
            return earlier, False
        now = int(time.time())
        if (account := self._account(tx, order, price)) is None:
            # Not stored: anyone can sign, and a refusal must cost no disk.
            return Sale(order.buyer, order.key, "void", now), True
        ledger.transfer(tx, "sale", account, ledger.SALES, price, f"{order.key} {path!a:.200}")
        sale = Sale(order.buyer, order.key, "pending", now, order.request, account, price)
        if answer is None:
            return sales.save(tx, sale), True
        return self._finish(tx, sale, _delivery(answer)), True

    async def _repeat(self, sale: Sale, order: Order, serve: Serve) -> Answer:
        if sale.request and sale.request != order.request:
            raise Conflict(f"The key {sale.key} was used for another request. Use a new key.")
        answer = await _answer(lambda: self._redeliver(sale, serve), None)
        return self._billed(answer, sale, 0)

    async def _redeliver(self, sale: Sale, serve: Serve) -> Answer:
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

    def _billed(self, answer: Answer, sale: Sale, sats: int) -> Answer:
        answer.headers.update(_money_headers(sats, self._balance(sale.buyer)))
        return self.with_receipt(answer, sale)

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
    method = (event.value("method") or "").upper()
    payload = event.value("payload") or EMPTY_BODY
    request = store.digest(method, event.value("u"), payload)
    max_bytes = int(most) if _NUMBER.fullmatch(most) else None
    return Order(proof.key, checked_key(key), int(sats), request, max_bytes)


async def _answer(serve: Serve, max_bytes: int | None) -> Answer:
    try:
        answer = await serve()
        if max_bytes is not None and (answer.content_length or 0) > max_bytes:
            raise TooLarge(f"The answer is over the {max_bytes} bytes that the buyer can take.")
    except AgentboxError as error:
        message = str(error).encode(errors="replace").decode()
        return json_response(Failure(error.code, message), error.status)
    return answer


def _delivery(answer: Answer) -> Delivery | None:
    """302 and 303 point to the result of work that is done; other redirects only misdirect."""
    if not (200 <= answer.status < 300 or answer.status in (302, 303)):
        return None
    headers = {str(name): value for name, value in answer.headers.items()}
    if not isinstance(answer, web.Response):
        return Delivery(answer.status, headers, None)
    return Delivery(answer.status, headers, answer.body if isinstance(answer.body, bytes) else b"")


def _money_headers(cost: int, balance: int) -> dict[str, str]:
    return {"X-Cost": str(cost), "X-Pay-Currency": "sats", "X-Balance": str(balance)}
