"""The stored attempts to pay, and the totals that budgets are judged by."""

import time
from hashlib import sha256
from typing import Any

import apsw
import msgspec
from msgspec.structs import replace

from agentbox.api.payments import Receipt
from agentbox.identity.did import PREFIX as DID_PREFIX
from agentbox.identity.urn import Urn, content_address
from agentbox.jobs.job import DAY_SECONDS
from agentbox.storage.database import Transaction

_OPEN = "outcome IN ('pending', 'pending-approval')"  # As its index spells it.
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Payment(Receipt, frozen=True, kw_only=True, omit_defaults=True):
    """A receipt, with what it takes to finish the payment after a restart."""

    seq: int = 0
    """Its row, or 0 until it is stored."""
    attempt: int = 1
    request: str = ""
    """A digest of what the key stands for."""
    counted: int = 0
    """What it takes from the budgets of the day on which it was created."""
    url: str = ""
    trusted: bool = False
    """Whether the seller may have a private address."""
    seller: str | None = None
    """The key that signs the seller's receipts."""
    sales_url: str | None = None
    listed_sats: int | None = None
    """The price that the seller named to an unsigned request."""
    own_sats: int | None = None
    """The price that it then named to this payer, if that was another."""
    wallet: str | None = None
    payment_hash: str | None = None
    macaroon: str | None = None
    auth_scheme: str = "L402"

    @property
    def payer(self) -> str:
        return self.owner_did.removeprefix(DID_PREFIX)

    @property
    def day(self) -> int:
        return self.created_at // DAY_SECONDS

    @property
    def has_reported_fee(self) -> bool:
        """A paid one has a message only if its wallet did not say what fee it took."""
        return self.outcome == "paid" and not self.message

    @property
    def receipt(self) -> Receipt:
        return Receipt(**{name: getattr(self, name) for name in Receipt.__struct_fields__})

    def mint(self, kind: str, **named: str) -> Urn:
        facts = {
            "origin": self.origin,
            "amount_sats": self.amount_sats,
            "outcome": self.outcome,
            "idempotency_key": self.idempotency_key,
        }
        return Urn(kind, self.payer, content_address(_sorted_json(facts | named)))


_decode = msgspec.json.Decoder(Payment).decode


def digest(*parts: object) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()


def today() -> int:
    return int(time.time()) // DAY_SECONDS


def save(tx: Transaction, payment: Payment, counted: int) -> Payment:
    """Store a payment as it now stands, with so many sats of it counted as spent."""
    if change := counted - payment.counted:
        tx.execute(
            "INSERT INTO spending (day, payer, origin, sats) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET sats = sats + excluded.sats",
            (payment.day, payment.payer, payment.origin, change),
        )
    urn = payment.mint("receipt", scheme=payment.scheme)
    activity = payment.mint("activity", type=f"pay-{payment.scheme}")
    seq = payment.seq or tx.execute("SELECT ifnull(max(seq), 0) + 1 FROM payments").get
    p = replace(payment, seq=seq, urn=str(urn), activity=str(activity), counted=counted)
    payment_hash = p.payment_hash if p.outcome in ("paid", "pending") else None
    opens = p.url if p.macaroon and p.outcome == "paid" else None
    tx.execute(
        "INSERT INTO payments (seq, payer, key, outcome, address, payment_hash, credential_for, "
        "record) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (seq) DO UPDATE "
        "SET (outcome, address, payment_hash, credential_for, record) = (?4, ?5, ?6, ?7, ?8)",
        (seq, p.payer, p.key, p.outcome, urn.local, payment_hash, opens, msgspec.json.encode(p)),
    )
    return p


def spent(db: apsw.Connection, payer: str, day: int) -> tuple[int, int]:
    """By the whole box, and by one payer."""
    sums = "SELECT sum(sats), sum(sats) FILTER (WHERE payer = ?) FROM spending WHERE day = ?"
    by_box, by_payer = db.execute(sums, (payer, day)).get
    return by_box or 0, by_payer or 0


def spending(db: apsw.Connection, day: int) -> dict[str, dict[str, int]]:
    """Sats by payer and origin."""
    found: dict[str, dict[str, int]] = {}
    rows = db.execute("SELECT payer, origin, sats FROM spending WHERE day = ? AND sats", (day,))
    for payer, origin, sats in rows:
        found.setdefault(payer, {})[origin] = sats
    return found


def latest(db: apsw.Connection, payer: str, key: str) -> Payment | None:
    return _newest(db, "key = ? AND payer = ?", key, payer)


def numbered(db: apsw.Connection, seq: int) -> Payment:
    return _select(db, "seq = ?", seq)[0]


def named(db: apsw.Connection, urn: Urn) -> Payment | None:
    return _newest(db, "address = ? AND +payer = ?", urn.local, urn.scope)


def of_invoice(db: apsw.Connection, payment_hash: str) -> Payment | None:
    return _newest(db, "payment_hash = ?", payment_hash)


def with_credential(db: apsw.Connection, payer: str, url: str) -> Payment | None:
    return _newest(db, "credential_for = ? AND payer = ?", url, payer)


def unsettled(db: apsw.Connection, outcome: str) -> list[Payment]:
    return _select(db, f"{_OPEN} AND outcome = ?", outcome)


def open_invoices(db: apsw.Connection, day: int) -> list[Payment]:
    """That day's Lightning payments whose outcome, and so whose fee, is not known."""
    found = _select(db, f"{_OPEN} AND outcome = 'pending' AND +payment_hash IS NOT NULL")
    return [payment for payment in found if payment.day == day]


def recent_invoices(db: apsw.Connection) -> list[Payment]:
    """The last hundred Lightning payments that are paid or pending."""
    last = "SELECT seq FROM payments WHERE payment_hash IS NOT NULL ORDER BY +seq DESC LIMIT 100"
    return _select(db, f"seq IN ({last})")


def page(
    db: apsw.Connection, payer: str | None, key: str | None, limit: int, offset: int
) -> list[Payment]:
    wanted = {column: value for column, value in (("key", key), ("payer", payer)) if value}
    where = " AND ".join(f"{column} = ?" for column in wanted) or "true"
    return _select(
        db, f"{where} ORDER BY seq DESC LIMIT ? OFFSET ?", *wanted.values(), limit, offset
    )


def _newest(db: apsw.Connection, where: str, *bindings: Any) -> Payment | None:
    return next(iter(_select(db, f"{where} ORDER BY seq DESC LIMIT 1", *bindings)), None)


def _select(db: apsw.Connection, where: str, *bindings: Any) -> list[Payment]:
    rows = db.execute(f"SELECT record FROM payments WHERE {where}", bindings)
    return [_decode(record) for (record,) in rows]
