"""The stored requests for approval."""

import secrets
from typing import Any

import apsw
import msgspec

from agentbox.api.governance import Approval
from agentbox.storage.database import Transaction

_CODE_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"  # None that a reader could take for another.
_decode = msgspec.json.Decoder(Approval).decode


def save(tx: Transaction, approval: Approval) -> None:
    fixed = (approval.request_event_id, approval.code, approval.requester_pubkey, approval.digest)
    tx.execute(
        "INSERT INTO approvals (id, code, agent, digest, status, expires_at, record) "
        "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
        "SET status = excluded.status, expires_at = excluded.expires_at, record = excluded.record",
        (*fixed, approval.status, approval.expires_at, msgspec.json.encode(approval)),
    )


def new_code(db: apsw.Connection) -> str:
    while True:
        code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(6))
        if not find(db, code):
            return code


def find(db: apsw.Connection, id_or_code: str) -> Approval | None:
    return _first(db, "id = ?1 OR code = ?1", id_or_code.strip().lower())


def pending(db: apsw.Connection) -> list[Approval]:
    """Those past their time too, until they are marked as expired."""
    return sorted(_select(db, "status = 'pending'"), key=lambda approval: approval.created_at)


def still_open(db: apsw.Connection, now: float) -> list[Approval]:
    """Those that wait, and those that are approved and can still be spent."""
    where = "status IN ('pending', 'approved') AND (status = 'pending' OR expires_at > ?)"
    return _select(db, where, now)


def open_for(db: apsw.Connection, agent: str, digest: str, now: float) -> Approval | None:
    """A request for this very action that waits, or is approved and not yet spent."""
    where = "agent = ? AND digest = ? AND status IN ('pending', 'approved') AND expires_at > ?"
    return _first(db, where, agent, digest, now)


def around(db: apsw.Connection, approval: Approval) -> list[Approval]:
    """The same agent's other requests, from the one that it made last before this one."""
    this = "(SELECT rowid FROM approvals WHERE id = ?2)"
    last = f"(SELECT coalesce(max(rowid), 0) FROM approvals WHERE agent = ?1 AND rowid < {this})"
    where = f"agent = ?1 AND id != ?2 AND rowid >= {last}"
    return _select(db, where, approval.requester_pubkey, approval.request_event_id)


def _first(db: apsw.Connection, where: str, *bindings: Any) -> Approval | None:
    return next(iter(_select(db, f"{where} LIMIT 1", *bindings)), None)


def _select(db: apsw.Connection, where: str, *bindings: Any) -> list[Approval]:
    rows = db.execute(f"SELECT record FROM approvals WHERE {where}", bindings)
    return [_decode(record) for (record,) in rows]
