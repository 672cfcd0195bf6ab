"""Receipts as they are shown, and the search over them."""

import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from agentbox.api.payments import Receipt
from agentbox.api.receipts import ReceiptPage, SearchReceipts
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound
from agentbox.governance import store as approvals
from agentbox.mesh.peers import Peers
from agentbox.payments.buying.store import Payment
from agentbox.storage.matching import Search
from agentbox.times import utc

_SEARCHED = ("memo", "origin", "agent", "key", "purpose", "amount_sats", "message")
_PATHS = ", ".join(f"'$.{name}'" for name in _SEARCHED)
_RECEIPTS = Search("payments", "seq", f"json_extract(CAST(record AS TEXT), {_PATHS})", "record")


def payer_named(core: Core, peers: Peers, name: str | None) -> str | None:
    if not name:
        return None
    with suppress(NotFound):
        return core.key_ever_named(name)
    return peers.resolve(name)


def receipt_of(core: Core, payment: Payment) -> Receipt:
    # Format 1 stored no name for an agent that paid what it owed after it was removed.
    agent = core.name_ever_given(payment.payer)
    return msgspec.structs.replace(payment.receipt, agent=agent, **_since_approved(core, payment))


def _since_approved(core: Core, payment: Payment) -> dict[str, str]:
    """An approval changes no payment. Only the buyer's next call does, which may never come."""
    is_waiting = payment.outcome == "pending-approval"
    approval = is_waiting and approvals.find(core.db.reader, payment.approval or "")
    if not (approval and approval.status == "approved"):
        return {}
    if approval.expires_at <= time.time():
        message = f"Request {approval.code} was approved, but not used in time. Nothing was paid."
        return {"reason": "approval-unused", "message": message}
    message = (
        f"Request {approval.code} is approved. It is paid if the buyer calls again with the same "
        f"key, {payment.key}, by {utc(approval.expires_at)}."
    )
    return {"reason": "approved", "message": message}


@dataclass
class ReceiptSearch(Part):
    core: Core
    peers: Peers

    @SearchReceipts.handler
    async def _search(self, _: str, asked: SearchReceipts) -> ReceiptPage:
        payer = payer_named(self.core, self.peers, asked.agent)
        equal = {"payer": payer, "key": asked.key or None, "outcome": asked.outcome}
        page = await self.core.db.read(
            lambda db: _RECEIPTS.page(db, asked.query, asked.before, asked.limit, equal)
        )
        payments = (msgspec.json.decode(record, type=Payment) for _, record in page.rows)
        receipts = [receipt_of(self.core, payment) for payment in payments]
        return ReceiptPage(receipts, total=page.total, next=page.next)
