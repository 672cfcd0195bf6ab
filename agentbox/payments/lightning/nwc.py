"""The operator's Lightning wallet, reached by Nostr Wallet Connect."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from agentbox.api import payments as api
from agentbox.config.payments import WALLET_SECRET
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Forbidden, Invalid, Unavailable
from agentbox.nostr import nip47
from agentbox.nostr.event import Event
from agentbox.nostr.nip47 import Connection, Result
from agentbox.payments.lightning import bolt11
from agentbox.payments.lightning.bolt11 import Invoice

if TYPE_CHECKING:
    from agentbox.relay.client import RelayClient

PAY_SECONDS, ASK_SECONDS = 60, 20
MOST_LINKS = 16


class NotSent(Unavailable):
    """The wallet certainly did not get the request."""


class Refused(Unavailable):
    """The wallet answered with an error."""

    def __init__(self, fault: nip47.Fault, *, may_be_of_a_repeat: bool) -> None:
        super().__init__(f"The wallet said {fault.code:.40}: {fault.message:.300}")
        self.fault = fault.code
        self.may_be_of_a_repeat = may_be_of_a_repeat
        """A wallet that got the request from two relays may have obeyed the other copy."""


class Wallet(Part):
    """Each call has links of its own, so that no payment shares state with another."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._links = asyncio.Semaphore(MOST_LINKS)

    def connection(self) -> Connection:
        if (uri := self._core.secret(WALLET_SECRET)) is None:
            raise NotSent(
                "This box has no Lightning wallet. Its operator can run `agentbox wallet connect`."
            )
        try:
            connection = nip47.parse_connection(uri)
        except Invalid as error:
            raise NotSent(f"The secret {WALLET_SECRET} is unusable. {error}") from None
        self._core.privacy.remember(connection.client.secret.hex())
        return connection

    async def pay(self, wallet: str | None, invoice: str) -> Result:
        return await self._call(wallet, "pay_invoice", {"invoice": invoice}, PAY_SECONDS)

    async def look_up(self, wallet: str | None, payment_hash: str | None) -> Result | None:
        """`None` if the wallet has never heard of it."""
        try:
            return await self._call(wallet, "lookup_invoice", {"payment_hash": payment_hash})
        except Refused as refused:
            if refused.fault == "NOT_FOUND":
                return None
            raise

    async def invoice(self, wallet: str | None, sats: int, memo: str, seconds: int) -> Invoice:
        asked = {"amount": 1000 * sats, "description": memo, "expiry": seconds}
        made = await self._call(wallet, "make_invoice", asked)
        try:
            invoice = bolt11.decode(made.invoice or "")
        except Invalid as error:
            raise Unavailable(f"The wallet made a bad invoice. {error}") from None
        if invoice.msat != 1000 * sats:
            raise Unavailable(f"The wallet made an invoice for {invoice.sats} sats, not {sats}.")
        return invoice

    @api.GetWallet.handler
    async def _status(self, *_: object) -> api.WalletStatus:
        connection = self.connection()
        try:
            msat = (await self._call(None, "get_balance", {})).balance
        except Refused as refused:
            if refused.fault not in ("RESTRICTED", "NOT_IMPLEMENTED"):
                raise
            msat = None
        sats = msat and msat // 1000
        relays = list(connection.relays)
        return api.WalletStatus(connection.wallet, connection.client.pubkey, relays, sats)

    @api.MakeInvoice.handler
    async def _make_invoice(self, caller: str, asked: api.MakeInvoice) -> api.IssuedInvoice:
        core = self._core
        if caller != core.operator:
            core.privacy.check(asked.memo, "this invoice's memo")
        made = await self.invoice(None, asked.sats, asked.memo, asked.seconds)
        name = f"urn:lightning:{made.payment_hash}"
        await core.db.write(
            lambda tx: core.activity.record(tx, caller, "invoice", name, amount_sats=made.sats)
        )
        return api.IssuedInvoice(made.text, made.payment_hash, made.sats, made.expires_at)

    async def _call(
        self, wallet: str | None, method: str, params: Mapping[str, Any], seconds: int = ASK_SECONDS
    ) -> Result:
        """`wallet` is the one that the call must reach; another would know nothing of it."""
        connection = self.connection()
        if wallet not in (None, connection.wallet):
            raise NotSent(f"This belongs to the wallet {wallet}. Connect that one again.")
        call = _Call(connection, method, params, expires_at=int(time.time()) + seconds)
        response = None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._links:
                response = await call.first_answer()
        if response is None:
            causes = " ".join(call.causes.values())
            if len(call.causes) < len(call.relays):
                causes = f"None came in {seconds} s. {causes}"
            failure = Unavailable if call.sent_to else NotSent
            raise failure(f"The wallet gave no answer. {causes}".rstrip())
        if response.error:
            raise Refused(response.error, may_be_of_a_repeat=len(call.sent_to) > 1)
        return response.result or Result()


class _Call:
    """One request, sent as the same event to all of the wallet's relays: it may listen on any."""

    def __init__(
        self, connection: Connection, method: str, params: Mapping[str, Any], expires_at: int
    ) -> None:
        self.relays = set(connection.relays)
        self.sent_to = set[str]()
        """The relays that may have passed it on."""
        self.causes: dict[str, str] = {}
        self._connection = connection
        self._sign = partial(
            nip47.request, connection, method=method, params=params, expires_at=expires_at
        )
        self._request: Event | None = None
        self._searching = set(self.relays)
        self._search_ended = asyncio.Event()

    async def first_answer(self) -> nip47.Response | None:
        tries = [asyncio.create_task(self._try(url)) for url in self.relays]
        try:
            for finished in asyncio.as_completed(tries):
                if response := await finished:
                    return response
            return None
        finally:
            for each in tries:
                each.cancel()
            await asyncio.wait(tries)

    async def _try(self, url: str) -> nip47.Response | None:
        from agentbox.relay.client import RelayClient

        connection = self._connection
        try:
            async with RelayClient(url, [connection.client], private=True) as link:
                found = await link.fetch([{"kinds": [nip47.INFO], "authors": [connection.wallet]}])
                self._searched(url, found)
                await self._search_ended.wait()
                if self._request is None:
                    raise NotSent(f"It has not announced itself on {url}. Check that it runs.")
                return await self._ask(link, self._request)
        except Forbidden as error:
            self.causes[url] = _refusal(connection, url, str(error))
        except AgentboxError as error:
            self.causes[url] = str(error)
        self._searched(url, [])
        return None

    def _searched(self, url: str, found: list[Event]) -> None:
        """The wallet's info event says how to encrypt the request. One relay's copy is enough."""
        self._searching.discard(url)
        if found and self._request is None:
            self._request = self._sign(max(found, key=lambda info: info.created_at))
        if self._request or not self._searching:
            self._search_ended.set()

    async def _ask(self, link: "RelayClient", request: Event) -> nip47.Response:
        wanted = {"kinds": [nip47.RESPONSE], "authors": [self._connection.wallet]}
        # An answer is not stored, so the subscription must be open before it is asked for.
        async with aclosing(link.subscribe([wanted | {"#e": [request.id]}])) as answers:
            while await anext(answers):
                pass
            self.sent_to.add(link.url)
            (taken,) = await link.publish([request])
            if not taken.accepted:
                self.sent_to.discard(link.url)
                raise Forbidden(taken.reason)
            answer = await anext(answers)
        assert answer, "a subscription ends its stored events only once"
        return nip47.read_response(self._connection, answer)


def _refusal(connection: Connection, url: str, reason: str) -> str:
    return (
        f"The relay {url} refused the key {connection.client.pubkey} ({reason}). If that relay "
        f"is a box's, list this key and the wallet's, {connection.wallet}, in relay.wallet_keys."
    )
