"""The stored sales, and the recent answers that a buyer may ask for again."""

import time

import apsw
import msgspec
from msgspec import Struct

from agentbox.payments.seller_receipt import Sale
from agentbox.storage.database import Transaction

KEPT_SECONDS, KEPT_BYTES = 86400, 256 * 1024 * 1024
VOID_SECONDS = 3600
"""Far longer than any token lives that a voided key has to keep out."""


class Delivery(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: bytes | None
    """`None` for a file that was streamed; its ETag stands for it."""


def find(db: apsw.Connection, buyer: str, key: str) -> Sale | None:
    row = db.execute("SELECT * FROM sales WHERE (buyer, key) = (?, ?)", (buyer, key)).get
    return Sale(*row) if row else None


def unfinished(db: apsw.Connection) -> list[Sale]:
    where = "outcome IN ('pending', 'void') AND outcome = 'pending'"  # As its index spells it.
    return [Sale(*row) for row in db.execute(f"SELECT * FROM sales WHERE {where}")]


def save(tx: Transaction, sale: Sale) -> Sale:
    row = msgspec.structs.astuple(sale)
    tx.execute("INSERT OR REPLACE INTO sales VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
    return sale


def keep(tx: Transaction, delivery: Delivery) -> int:
    """Give its position. The oldest make room for it."""
    record = msgspec.msgpack.encode(delivery)
    last = tx.execute("SELECT seq FROM sqlite_sequence WHERE name = 'deliveries'").get
    position: int = (last or 0) + len(record)
    tx.execute("INSERT INTO deliveries VALUES (?, ?, ?)", (position, int(time.time()), record))
    if position > KEPT_BYTES:
        tx.execute("DELETE FROM deliveries WHERE position <= ?", (position - KEPT_BYTES,))
    return position


def kept(db: apsw.Connection, position: int | None) -> Delivery | None:
    record = db.execute("SELECT record FROM deliveries WHERE position = ?", (position,)).get
    return msgspec.msgpack.decode(record, type=Delivery) if record else None


def forget_old(tx: Transaction) -> None:
    now = int(time.time())
    tx.execute("DELETE FROM deliveries WHERE at < ?", (now - KEPT_SECONDS,))
    tx.execute(
        "DELETE FROM sales WHERE outcome IN ('pending', 'void') AND outcome = 'void' AND at < ?",
        (now - VOID_SECONDS,),
    )
