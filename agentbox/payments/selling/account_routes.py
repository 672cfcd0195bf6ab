"""The routes at which buyers learn the terms, their own balance, and what became of a key.

Any key may sign for itself here, so these are not operations, which need a grant.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec
from aiohttp import web

from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response
from agentbox.errors import NotFound, TooLarge
from agentbox.identity.did import did
from agentbox.payments import seller_receipt
from agentbox.payments.buying.challenge import LEDGER
from agentbox.payments.seller_receipt import SALES_PATH, Sale
from agentbox.payments.selling import ledger, sales
from agentbox.payments.selling.deposits import DEPOSIT_PATH, Deposit, Deposits
from agentbox.payments.selling.paywall import INFO_PATH, NO_STORE, Paywall, checked_key
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

BALANCE_PATH = "/v1/pay/balance"
MAX_BODY_BYTES = 4096


@dataclass
class AccountRoutes(Part):
    core: Core
    paywall: Paywall
    deposits: Deposits
    priced_in_pods: Callable[[], Iterable[tuple[str, int]]]

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.get("/.well-known/x402.json", self._catalogue),
            web.get("/.well-known/webledgers/webledgers.json", self._web_ledger),
            web.get(INFO_PATH, self._info),
            web.get("/pay/.info", self._info),
            web.get(BALANCE_PATH, self._balance),
            web.get("/pay/.balance", self._balance),
            web.post(DEPOSIT_PATH, self._deposit),
            web.get(DEPOSIT_PATH + "/{hash}", self._deposit_status),
            web.get(SALES_PATH + "/{key}", self._sale),
            web.post(SALES_PATH + "/{key}/close", self._close),
        ]

    async def _catalogue(self, request: web.Request) -> web.Response:
        routes = [(r.path, r.price_sats, r.description) for r in self.core.settings.payments.routes]
        routes += [(path, price, "") for path, price in self.priced_in_pods()]
        catalogue = {
            "x402Version": 1,
            "description": "agentbox payment surfaces",
            "operator": did(self.core.operator),
            "generatedAt": timestamp(time.time()),
            "accepts": [{"scheme": LEDGER, "currency": "sats", **self.paywall.terms(request)}],
            "routes": [
                {"path": path, "price_sats": price, "description": description}
                for path, price, description in routes
                if price
            ],
        }
        headers = {"Cache-Control": "public, max-age=60", "Access-Control-Allow-Origin": "*"}
        return json_response(catalogue, 200, **headers)

    async def _info(self, request: web.Request) -> web.Response:
        info = {"currency": "sats", "unit": "sat", "operator_did": did(self.core.operator)}
        return json_response(info | {"balance": BALANCE_PATH} | self.paywall.terms(request))

    async def _balance(self, request: web.Request) -> web.Response:
        account, _ = await self._signed(request)
        held = ledger.balance(self.core.db.reader, account)
        own = {
            "did": held.account,
            "balance_sats": held.balance_sats,
            "credit_limit_sats": held.credit_limit_sats,
            "currency": "sats",
            "balance": held.balance_sats,
            "unit": "sat",
        }
        headers = {"X-Balance": str(held.balance_sats), "X-Pay-Currency": "sats"}
        return json_response(own, 200, **NO_STORE, **headers)

    async def _web_ledger(self, request: web.Request) -> web.Response:
        account, _ = await self._signed(request)
        held = ledger.balance(self.core.db.reader, account)
        document = {
            "@context": "https://w3id.org/webledgers",
            "type": "WebLedger",
            "name": "agentbox",
            "description": f"Your balance with {did(self.core.operator)}",
            "defaultCurrency": "satoshi",
            "updated": int(time.time()),
            "entries": [{"type": "Entry", "url": held.account, "amount": str(held.balance_sats)}],
        }
        return json_response(document, 200, **NO_STORE)

    async def _deposit(self, request: web.Request) -> web.Response:
        account, body = await self._signed(request)
        return self._render_deposit(await self.deposits.open(account, body), 201)

    async def _deposit_status(self, request: web.Request) -> web.Response:
        account, _ = await self._signed(request)
        deposit = await self.deposits.status(account, request.match_info["hash"].lower())
        return self._render_deposit(deposit, 200)

    def _render_deposit(self, deposit: Deposit, status: int) -> web.Response:
        shown = {
            "credited": deposit.state == "credited",
            "invoice": deposit.invoice,
            "payment_hash": deposit.payment_hash,
            "amount_sats": deposit.sats,
            "expires_at": deposit.expires_at,
            "balance_sats": ledger.balance(self.core.db.reader, deposit.account).balance_sats,
        }
        return json_response(shown, status, **NO_STORE)

    async def _sale(self, request: web.Request) -> web.StreamResponse:
        buyer, _ = await self._signed(request)
        if sale := sales.find(self.core.db.reader, buyer, checked_key(request.match_info["key"])):
            return self._render_sale(sale)
        raise NotFound("That key has paid nothing so far. POST to its /close to make that final.")

    async def _close(self, request: web.Request) -> web.StreamResponse:
        buyer, _ = await self._signed(request)
        void = Sale(buyer, checked_key(request.match_info["key"]), "void", int(time.time()))

        def close(tx: Transaction) -> Sale:
            return sales.find(tx, buyer, void.key) or sales.save(tx, void)

        return self._render_sale(await self.core.db.write(close))

    def _render_sale(self, sale: Sale) -> web.StreamResponse:
        receipt = seller_receipt.sign_receipt(self.core.signers.operator, sale)
        shown = {
            "idempotency_key": sale.key,
            "outcome": sale.outcome,
            "amount_sats": sale.sats,
            "receipt": msgspec.structs.asdict(receipt),
        }
        return self.paywall.with_receipt(json_response(shown), sale)

    async def _signed(self, request: web.Request) -> tuple[str, bytes]:
        proof = self.core.auth.require_proof(request)
        size = request.content_length
        if request.can_read_body and (size is None or size > MAX_BODY_BYTES):
            raise TooLarge(f"Send at most {MAX_BODY_BYTES} bytes here, with a Content-Length.")
        return proof.key, await proof.confirmed_body(request)
