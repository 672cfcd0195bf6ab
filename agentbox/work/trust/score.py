"""Trust: what the evidence on this box says of a worker, in one domain, by one space's policy."""

import time
from statistics import median
from typing import NamedTuple

from apsw import Connection

from agentbox.api import work_records as said
from agentbox.api.work_evidence import Trust
from agentbox.work.model.records import Record
from agentbox.work.store import queries

HALF_LIFE_SECONDS = 90 * 86400
LATEST_STAMPS = 200
"""Of each attestor's."""


class Judge(NamedTuple):
    """A space's owner, and the attestors and labelers that it names."""

    owner: str
    policy: said.Policy


class Mark(NamedTuple):
    record: str
    task: str
    at: int
    verified: bool
    seconds: int | None


def score(marks: list[Mark], now: float) -> float:
    """The 1 below the line is a doubt that only evidence outweighs, so the unknown score 0."""
    weights = [0.5 ** (max(0, now - mark.at) / HALF_LIFE_SECONDS) for mark in marks]
    good = sum(weight for weight, mark in zip(weights, marks, strict=True) if mark.verified)
    return round(good / (sum(weights) + 1), 4)


def assess(
    db: Connection, judge: Judge, subject: str, domain: str, *, without: str | None = None
) -> Trust:
    """`without` leaves out what one task led to."""
    now, found = time.time(), []
    for attestor in _independent(db, judge, subject, judge.policy.attestors):
        rows = db.execute(
            "SELECT record, task, at, verified, seconds FROM work_stamps "
            "WHERE (subject, domain, attestor) = (?, ?, ?) ORDER BY at DESC LIMIT ?",
            (subject, domain, attestor, LATEST_STAMPS),
        )
        found += [mark for row in rows if (mark := Mark(*row)).task != without]
    paces = [mark.seconds for mark in found if mark.verified and mark.seconds]
    labels = labels_of(db, subject, domain, _independent(db, judge, subject, judge.policy.labelers))
    return Trust(
        subject=subject,
        domain=domain,
        score=score(found, now),
        verified=len({mark.task for mark in found if mark.verified}),
        failed=len({mark.task for mark in found if not mark.verified}),
        pace_seconds=round(median(paces)) if paces else None,
        stamps=[mark.record for mark in found],
        labels=[label.id for label in labels if not without or label.task != without],
    )


def labels_of(
    db: Connection, subject: str, domain: str, labelers: list[str]
) -> list[Record[said.Label]]:
    """Those in force. A label falls with any of the stamps that it names, if that is known."""

    def withdrawn(record_id: str) -> bool:
        target = queries.record(db, record_id)
        retractions = queries.about(db, record_id, said.Retraction)
        return any(target and retraction.signer == target.signer for retraction in retractions)

    return [
        label
        for label in queries.about(db, subject, said.Label, limit=200)
        if label.signer in labelers
        and (label.body.domain, label.body.label) == (domain, label_for(domain))
        and time.time() < label.body.valid_until
        and not any(map(withdrawn, (label.id, *label.body.evidence)))
    ]


def label_for(domain: str) -> str:
    return f"trusted-for-{domain}"


def _independent(db: Connection, judge: Judge, subject: str, keys: tuple[str, ...]) -> list[str]:
    """An operator's word for their own agent counts in that operator's spaces only."""
    operator = queries.operator_of(db, subject)
    own_space = operator == judge.owner
    return [k for k in dict.fromkeys(keys) if own_space or queries.operator_of(db, k) != operator]
