"""The keys of this box that a peer's tasks ask for. Joining the space gives them a place."""

from typing import Any

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.storage.database import Transaction
from agentbox.work.model.records import Record, named_in, owner_of, space_address
from agentbox.work.signers import OwnKeys
from agentbox.work.store import queries

_THE_SPACE_ITSELF = ""
"""Its row remembers the latest task, for the assignment that follows a refused one."""


def note(tx: Transaction, keys: OwnKeys, sender: str, record: Record[Any]) -> None:
    """For a record that a peer's operator has sent, whether or not it is admitted."""
    body = record.body
    if isinstance(body, wire.Task):
        address = body.space
        wanted = [_THE_SPACE_ITSELF, *filter(keys.holds, named_in(body.policy))]
    elif isinstance(body, wire.Assignment) and keys.holds(body.worker):
        address = _space_of(tx, body.task)
        wanted = [body.worker]
    else:
        return
    space = queries.head(tx, wire.Space, address)
    if space is None or keys.holds(owner_of(address)):
        return
    if sender in (space.signer, *(queries.operator_of(tx, key) for key in space.body.requesters)):
        tx.executemany(
            "INSERT OR REPLACE INTO work_invitations (space, key, task) VALUES (?, ?, ?)",
            [(space_address(space.signer, space.body.name), key, record.task) for key in wanted],
        )


def invited(db: Connection, address: str) -> list[str]:
    keys = queries.column(db, "SELECT key FROM work_invitations WHERE space = ?", address)
    return [key for key in keys if key != _THE_SPACE_ITSELF]


def forget(tx: Transaction, address: str) -> None:
    tx.execute("DELETE FROM work_invitations WHERE space = ?", (address,))


def _space_of(db: Connection, task: str) -> str:
    if (known := queries.record(db, task)) and isinstance(known.body, wire.Task):
        return known.body.space
    latest = "SELECT space FROM work_invitations WHERE task = ? LIMIT 1"
    return db.execute(latest, (task,)).get or ""
