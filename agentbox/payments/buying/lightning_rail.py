"""Paying an invoice: once, with its outcome looked up when the wallet leaves it in doubt."""

import time
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from agentbox.errors import Invalid, Unavailable
from agentbox.jobs.job import DAY_SECONDS
from agentbox.nostr.nip47 import Result
from agentbox.payments.buying.spend_policy import Denial
from agentbox.payments.buying.spending import Spending
from agentbox.payments.buying.store import Payment
from agentbox.payments.lightning import bolt11
from agentbox.payments.lightning.nwc import NotSent, Refused, Wallet

# A payment on its way can be held up for 2,016 blocks, which is about two weeks.
GIVE_UP_DAYS = 21
# A wallet gives these before it tries. Any other error may hide a payment that is on its way.
_NEVER_TRIED = frozenset(
    {"INSUFFICIENT_BALANCE", "QUOTA_EXCEEDED", "RATE_LIMITED", "RESTRICTED", "UNAUTHORIZED"}
    | {"NOT_IMPLEMENTED", "UNSUPPORTED_ENCRYPTION"}
)


@dataclass
class LightningRail:
    spending: Spending
    wallet: Wallet

    def has_wallet(self) -> bool:
        with suppress(NotSent):
            return bool(self.wallet.connection())
        return False

    async def pay(self, draft: Payment, text: str, agreed: int | None = None) -> Payment:
        """The amount is the invoice's own. If one was `agreed`, it must be that."""
        try:
            invoice = bolt11.decode(text)
        except Invalid as error:
            return await self.spending.refuse(draft, Denial("invalid-invoice", str(error)))
        draft = replace(
            draft, amount_sats=invoice.sats, invoice=invoice.text, payment_hash=invoice.payment_hash
        )
        if agreed is not None and invoice.msat != 1000 * agreed:
            message = f"The invoice is for {invoice.msat} msat, not the {agreed} sats agreed."
            return await self.spending.refuse(draft, Denial("amount-mismatch", message))
        try:
            draft = replace(draft, wallet=self.wallet.connection().wallet)
        except NotSent as error:
            return await self.spending.refuse(draft, Denial("rail-not-available", str(error)))
        payment = await self.spending.reserve(draft)
        return await self._send(payment) if payment.outcome == "pending" else payment

    async def _send(self, payment: Payment) -> Payment:
        try:
            result = await self.wallet.pay(payment.wallet, payment.invoice or "")
        except NotSent as error:
            return await self.spending.fail(payment, "wallet-unreachable", str(error))
        except Refused as refused:
            if refused.fault in _NEVER_TRIED and not refused.may_be_of_a_repeat:
                return await self.spending.fail(payment, "wallet-refused", str(refused))
            return await self._resolve(payment, refused=refused)
        except Unavailable:
            return await self._resolve(payment)
        if result.fees_paid is None:
            with suppress(Unavailable):
                found = await self.wallet.look_up(payment.wallet, payment.payment_hash)
                if found and found.settled:
                    result = replace(result, fees_paid=found.fees_paid)
        return await self._paid(payment, result) or await self._resolve(payment)

    async def look_up(self, payment: Payment) -> Payment:
        if payment.wallet is None:
            return payment
        if payment.outcome == "failed":
            payment = await self._reconsider(payment)
        return await self._resolve(payment) if payment.outcome == "pending" else payment

    async def _reconsider(self, failed: Payment) -> Payment:
        """Alby Hub marks a payment as failed when it loses its node, which may go on to pay."""
        with suppress(Unavailable):
            found = await self.wallet.look_up(failed.wallet, failed.payment_hash)
            if found and (found.settled or found.says("pending")):
                return await self.spending.reopen(failed)
        return failed

    async def _resolve(self, payment: Payment, refused: Refused | None = None) -> Payment:
        try:
            found = await self.wallet.look_up(payment.wallet, payment.payment_hash)
        except Unavailable as error:
            return await self.spending.unknown(payment, refused or error)
        # Older wallets give no state, and then the preimage alone is the proof.
        may_be_paid = found and (found.settled or not found.state)
        if found and may_be_paid and (paid := await self._paid(payment, found)):
            return paid
        if _has_failed(payment, found, refused):
            cause = str(refused or "The wallet did not pay the invoice.")
            return await self.spending.fail(payment, "not-paid", cause)
        doubt = "the wallet shows neither a failure nor a preimage that fits the invoice"
        return await self.spending.unknown(payment, refused or doubt)

    async def _paid(self, payment: Payment, result: Result) -> Payment | None:
        preimage = (result.preimage or "").lower()
        if not bolt11.decode(payment.invoice or "").is_paid_by(preimage):
            return None
        if result.fees_paid is None:
            fee = payment.counted - payment.amount_sats
            message = "The wallet did not say what fee it took, so the whole reserve is counted."
        else:
            fee = bolt11.whole_sats(result.fees_paid)
            message = ""
        return await self.spending.settle(
            payment, "paid", preimage=preimage, fee_sats=fee, message=message
        )


def _has_failed(payment: Payment, found: Result | None, refused: Refused | None) -> bool:
    """Neither "not found" nor "expired" is a failure.

    Some wallets list a payment only once it has settled. Alby Hub calls whatever is unsettled
    expired once the invoice's time is up, even a payment that is on its way.
    """
    too_old = time.time() > payment.created_at + GIVE_UP_DAYS * DAY_SECONDS
    if found is None:
        final = {"PAYMENT_FAILED", *_NEVER_TRIED}
        return too_old or (refused is not None and refused.fault in final)
    return found.says("failed") or (too_old and found.says("expired"))
