"""Paying an invoice: once, with its outcome looked up when the wallet leaves it in doubt."""

import time

from msgspec.structs import replace

from agentbox.errors import Invalid, Unavailable
from agentbox.nostr.nip47 import Result
from agentbox.payments import bolt11
from agentbox.payments.book import DAY_SECONDS, Payment
from agentbox.payments.policy import Denial
from agentbox.payments.purse import Purse
from agentbox.payments.wallet import PAY_SECONDS, NotSent, Refused, Wallet
from agentbox.runtime.core import Core

CLOCK_SLACK_SECONDS = 600
# A wallet gives these before it tries. Any other error may hide a payment that is on its way.
_NEVER_TRIED = frozenset(
    {"INSUFFICIENT_BALANCE", "QUOTA_EXCEEDED", "RATE_LIMITED", "RESTRICTED", "UNAUTHORIZED"}
    | {"NOT_IMPLEMENTED", "UNSUPPORTED_ENCRYPTION"}
)


class Lightning:
    def __init__(self, core: Core, purse: Purse, wallet: Wallet) -> None:
        self._db, self._purse, self._wallet = core.db, purse, wallet
        purse.look_ups.append(self._look_up)

    async def pay(self, draft: Payment, invoice: str, agreed: int | None = None) -> Payment:
        """The amount is the invoice's own. If one was `agreed`, it must be that."""
        draft, denial = self._read(draft, invoice, agreed)
        if denial:
            return await self._purse.refuse(draft, denial)
        payment = await self._db.write(lambda tx: self._purse.reserve(tx, draft))
        return await self._send(payment) if payment.outcome == "pending" else payment

    def _read(self, draft: Payment, text: str, agreed: int | None) -> tuple[Payment, Denial | None]:
        try:
            invoice = bolt11.decode(text)
        except Invalid as error:
            return draft, Denial("invalid-invoice", str(error))
        draft = replace(
            draft, amount_sats=invoice.sats, invoice=invoice.text, payment_hash=invoice.payment_hash
        )
        if agreed is not None and invoice.msat != 1000 * agreed:
            message = f"The invoice is for {invoice.msat} msat, not the {agreed} sats agreed."
            return draft, Denial("amount-mismatch", message)
        if invoice.expires_at <= time.time():
            return draft, Denial("invalid-invoice", "The invoice has expired. Get a new one.")
        try:
            return replace(draft, wallet=self._wallet.connection().wallet), None
        except NotSent as error:
            return draft, Denial("rail-not-available", str(error))

    async def _send(self, payment: Payment) -> Payment:
        try:
            result = await self._wallet.pay(payment.wallet, payment.invoice or "")
        except NotSent as error:
            return await self._failed(payment, "wallet-unreachable", str(error))
        except Refused as refused:
            if refused.fault in _NEVER_TRIED:
                return await self._failed(payment, "wallet-refused", str(refused))
            return await self._look_up(payment, refused)
        except Unavailable:
            return await self._look_up(payment)
        return await self._paid(payment, result) or await self._look_up(payment)

    async def _look_up(self, payment: Payment, refused: Refused | None = None) -> Payment:
        if payment.wallet is None:
            return payment
        asked_at = time.time()
        try:
            found = await self._wallet.look_up(payment.wallet, payment.payment_hash)
        except Unavailable as error:
            return await self._purse.unknown(payment, error)
        if found and found.settled:
            cause = "the wallet's preimage does not fit the invoice"
            return await self._paid(payment, found) or await self._purse.unknown(payment, cause)
        if found.failed if found else (refused or asked_at > _last_chance(payment)):
            cause = str(refused or "The wallet did not pay the invoice.")
            return await self._failed(payment, "not-paid", cause)
        cause = "the wallet is still paying" if found else "the wallet may yet get the request"
        return await self._purse.unknown(payment, cause)

    async def _paid(self, payment: Payment, result: Result) -> Payment | None:
        preimage = (result.preimage or "").lower()
        if not bolt11.decode(payment.invoice or "").is_paid_by(preimage):
            return None
        fee = bolt11.whole_sats(result.fees_paid or 0)
        return await self._purse.settle(payment, "paid", preimage=preimage, fee_sats=fee)

    async def _failed(self, payment: Payment, reason: str, message: str) -> Payment:
        return await self._purse.settle(payment, "failed", reason=reason, message=message)


def _last_chance(payment: Payment) -> int:
    """A relay may deliver late, and a wallet may ignore a request's expiry, not an invoice's."""
    expires_at = bolt11.decode(payment.invoice or "").expires_at
    return min(expires_at, payment.created_at + DAY_SECONDS) + PAY_SECONDS + CLOCK_SLACK_SECONDS
