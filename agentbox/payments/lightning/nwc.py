"""The operator's Lightning wallet, reached by Nostr Wallet Connect."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING, Any

from agentbox.api import payments as api
from agentbox.config.payments import WALLET_SECRET
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Invalid, Unavailable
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

    def __init__(self, fault: nip47.Fault) -> None:
        super().__init__(f"The wallet said {fault.code:.40}: {fault.message:.300}")
        self.fault = fault.code


class Wallet(Part):
    """Each call has a link of its own, so that no payment shares state with another."""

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
        expires_at = int(time.time()) + seconds
        if wallet not in (None, connection.wallet):
            raise NotSent(f"This belongs to the wallet {wallet}. Connect that one again.")
        sent = False
        try:
            async with asyncio.timeout(seconds), self._links, AsyncExitStack() as stack:
                link, info = await _reach(connection, stack)
                request = nip47.request(connection, info, method, params, expires_at)
                wanted = {"kinds": [nip47.RESPONSE], "authors": [connection.wallet]}
                # An answer is not stored, so the subscription must be open before it is asked for.
                answers = link.subscribe([wanted | {"#e": [request.id]}])
                await stack.enter_async_context(aclosing(answers))
                while await anext(answers):
                    pass
                sent = True
                (taken,) = await link.publish([request])
                if not taken.accepted:
                    raise NotSent(_refusal(connection, link.url, taken.reason))
                answer = await anext(answers)
                assert answer, "a subscription ends its stored events only once"
                response = nip47.read_response(connection, answer)
        except NotSent:
            raise
        except (AgentboxError, TimeoutError) as error:
            cause = str(error) or f"none came in {seconds} s"
            failure = Unavailable if sent else NotSent
            raise failure(f"The wallet gave no answer: {cause}") from None
        if response.error:
            raise Refused(response.error)
        return response.result or Result()


async def _reach(connection: Connection, stack: AsyncExitStack) -> tuple["RelayClient", Event]:
    """The first of the wallet's relays that has its info event."""
    from agentbox.relay.client import RelayClient

    causes = []
    for url in connection.relays:
        try:
            link = RelayClient(url, [connection.client], private=True)
            await stack.enter_async_context(link)
            if found := await link.fetch([{"kinds": [nip47.INFO], "authors": [connection.wallet]}]):
                return link, max(found, key=lambda info: info.created_at)
            causes.append(f"The wallet has not announced itself on {url}. Check that it runs.")
        except Unavailable as error:
            causes.append(str(error))
        except AgentboxError as error:
            causes.append(_refusal(connection, url, str(error)))
    raise NotSent(" ".join(causes))


def _refusal(connection: Connection, url: str, reason: str) -> str:
    return (
        f"The relay {url} refused the key {connection.client.pubkey} ({reason}). If that relay "
        f"is a box's, list this key and the wallet's, {connection.wallet}, in relay.wallet_keys."
    )
