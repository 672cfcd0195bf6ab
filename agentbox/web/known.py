"""The URLs that an agent did not compose: the operator wrote them, or a page or search gave them.

Nothing else adds one. So a URL stays composed through a cell, memory, the pod, mail and any tool.
"""

from collections.abc import Sequence
from enum import Enum
from hashlib import sha256
from typing import NamedTuple

from apsw import Connection

from agentbox.identity.grants import Grants
from agentbox.identity.rights import Terms
from agentbox.storage.database import Transaction

MAX_KNOWN_URLS = 5000
"""Of each origin, for each reader. The oldest are forgotten."""
_ROWS = "FROM known_urls WHERE (agent, guest, written) = (?1, ?2, ?3)"


class Origin(Enum):
    FOUND = 0
    WRITTEN = 1


class Reader(NamedTuple):
    """An agent, and whom it works for. What it met for one party is unknown for another."""

    agent: str
    guest: str


def remember(
    tx: Transaction, reader: Reader, origin: Origin, urls: Sequence[str], sources: Terms
) -> None:
    if not urls:
        return
    group = (*reader, origin.value)
    tx.executemany(
        "INSERT OR REPLACE INTO known_urls (agent, guest, written, digest, sources) "
        "VALUES (?, ?, ?, ?, ?)",
        [(*group, _digest(url), " ".join(sources)) for url in urls],
    )
    tx.execute(
        f"DELETE {_ROWS} AND seq <= (SELECT seq {_ROWS} ORDER BY seq DESC LIMIT 1 OFFSET ?4)",
        (*group, MAX_KNOWN_URLS),
    )


def origin_of(db: Connection, grants: Grants, reader: Reader, url: str) -> Origin | None:
    """`None` for a composed URL."""
    rows = db.execute(
        "SELECT written, sources FROM known_urls WHERE (agent, guest, digest) = (?, ?, ?) "
        "ORDER BY written DESC",
        (*reader, _digest(url)),
    ).fetchall()
    standing = (written for written, sources in rows if grants.stand(tuple(str(sources).split())))
    return next(map(Origin, standing), None)


def _digest(url: str) -> bytes:
    return sha256(url.encode()).digest()[:16]
