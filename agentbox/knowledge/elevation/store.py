"""The stored proposals, each with the request in which the operator was asked."""

from typing import Any

import apsw
import msgspec
from msgspec import Struct

from agentbox.api.knowledge import Proposal, ProposalPage, SearchProposals
from agentbox.storage.database import Transaction


class Submission(Struct):
    proposal: Proposal
    requester: str
    host: str
    """The URL that the operator was shown. The proposal goes nowhere else."""
    request: str
    asked_at: int


def save(tx: Transaction, submission: Submission, **changes: Any) -> Proposal:
    proposal = submission.proposal = msgspec.structs.replace(submission.proposal, **changes)
    row = (proposal.proposal_urn, submission.request, submission.requester, proposal.state)
    tx.execute(
        "INSERT OR REPLACE INTO proposals (urn, request, requester, state, record) "
        "VALUES (?, ?, ?, ?, ?)",
        (*row, msgspec.json.encode(submission)),
    )
    return proposal


def named(db: apsw.Connection, urn: str) -> Submission | None:
    return next(iter(_select(db, "urn = ?", urn)), None)


def asked_in(db: apsw.Connection, request: str) -> Submission | None:
    return next(iter(_select(db, "request = ?", request)), None)


def approved(db: apsw.Connection) -> list[Submission]:
    return _select(db, "state = 'approved'")


def waiting(db: apsw.Connection, requester: str) -> int:
    sql = "SELECT count(*) FROM proposals WHERE requester = ? AND state = 'pending'"
    return int(db.execute(sql, (requester,)).get)


def latest(db: apsw.Connection, requester: str | None, limit: int) -> list[Submission]:
    return _select(db, "?1 IS NULL OR requester = ?1 ORDER BY seq DESC LIMIT ?2", requester, limit)


def page(db: apsw.Connection, asked: SearchProposals) -> ProposalPage:
    matching = (
        "FROM proposals WHERE instr(lower(CAST(record AS TEXT) ->> '$.proposal.term'), lower(?))"
    )
    query = asked.query.strip()
    total = db.execute(f"SELECT count(*) {matching}", (query,)).get
    listing = f"SELECT seq, record {matching} AND seq < ? ORDER BY seq DESC LIMIT ?"
    rows = list(db.execute(listing, (query, asked.before, asked.limit + 1)))
    shown = rows[: asked.limit]
    found = [msgspec.json.decode(record, type=Submission).proposal for _, record in shown]
    return ProposalPage(found, total, shown[-1][0] if len(rows) > len(shown) else None)


def _select(db: apsw.Connection, where: str, *bindings: Any) -> list[Submission]:
    rows = db.execute(f"SELECT record FROM proposals WHERE {where}", bindings)
    return [msgspec.json.decode(record, type=Submission) for (record,) in rows]
