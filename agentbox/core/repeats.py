"""Acting once on a request with a key, however often a client that lost the answer sends it."""

import time
from collections.abc import Callable
from hashlib import sha256
from typing import Protocol, TypeVar

import msgspec

from agentbox.storage.database import Transaction

Id = TypeVar("Id", str, int)


class Keyed(Protocol):
    @property
    def key(self) -> str | None: ...


def once(tx: Transaction, caller: str, order: Keyed, make: Callable[[], Id]) -> Id:
    """The id of what it made, now or before. A request that differs in anything is another."""
    if not order.key:
        return make()
    digest = sha256(msgspec.json.encode([caller, type(order).__name__, order])).hexdigest()
    made: Id | None = tx.execute("SELECT made FROM keyed_requests WHERE digest = ?", (digest,)).get
    if made is None:
        made = make()
        insert = "INSERT INTO keyed_requests (digest, made, at) VALUES (?, ?, ?)"
        tx.execute(insert, (digest, made, int(time.time())))
    return made


def was_made(tx: Transaction, made: str) -> bool:
    return bool(tx.execute("SELECT 1 FROM keyed_requests WHERE made = ?", (made,)).get)
