"""The stored sales, and the recent answers that a buyer may ask for again."""

import time

import apsw
import msgspec
from msgspec import Struct

from agentbox.errors import Damaged
from agentbox.payments.seller_receipt import Sale
from agentbox.storage.database import Transaction

KEPT_SECONDS, KEPT_BYTES = 86400, 256 * 1024 * 1024
VOID_SECONDS = 3600
"""A voided key must refuse every token that was signed for it, and none lives this long."""
_COLUMNS = ", ".join(Sale.__struct_fields__)


class Delivery(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: bytes | None
    """`None` for a file that was streamed; its ETag stands for it."""
    end: bool = True
    """A zeroed page passes its checksum. This field makes such a record fail to decode."""


def find(db: apsw.Connection, buyer: str, key: str) -> Sale | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM sales WHERE buyer = ? AND key = ?", (buyer, key)).get
    return Sale(*row) if row else None


def unfinished(db: apsw.Connection) -> list[Sale]:
    where = "outcome IN ('pending', 'void') AND outcome = 'pending'"  # As its index spells it.
    return [Sale(*row) for row in db.execute(f"SELECT {_COLUMNS} FROM sales WHERE {where}")]


def save(tx: Transaction, sale: Sale) -> Sale:
    row = msgspec.structs.astuple(sale)
    tx.execute(f"INSERT OR REPLACE INTO sales ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
    return sale


def keep(tx: Transaction, delivery: Delivery) -> int:
    """Give its position. The oldest make room for it."""
    record = msgspec.msgpack.encode(delivery)
    last = tx.execute("SELECT seq FROM sqlite_sequence WHERE name = 'deliveries'").get
    position: int = (last or 0) + len(record)
    insert = "INSERT INTO deliveries (position, at, record) VALUES (?, ?, ?)"
    tx.execute(insert, (position, int(time.time()), record))
    if position > KEPT_BYTES:
        tx.execute("DELETE FROM deliveries WHERE position <= ?", (position - KEPT_BYTES,))
    return position


def kept(db: apsw.Connection, position: int | None) -> Delivery | None:
    query = "SELECT record FROM deliveries WHERE position = ? AND at >= ?"
    record = db.execute(query, (position, int(time.time()) - KEPT_SECONDS)).get
    try:
        return msgspec.msgpack.decode(record, type=Delivery) if record else None
    except ValueError:
        raise Damaged(
            "This was paid, but the answer that was kept is damaged. Buy it anew."
        ) from None
