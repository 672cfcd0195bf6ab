"""Trust: what the evidence on this box says of a worker, in one domain, by one space's policy."""

import time
from statistics import median
from typing import NamedTuple

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.work_evidence import Trust
from agentbox.work.model.records import Record, owner_of
from agentbox.work.store import queries

HALF_LIFE_SECONDS = 90 * 86400
LATEST_STAMPS = 200
"""Of each attestor's."""


class StampRow(NamedTuple):
    record: str
    task: str
    at: int
    verified: bool
    seconds: int | None


def score(stamps: list[StampRow], now: float) -> float:
    """The 1 in the divisor makes a worker with no stamps score 0, and one stamp prove little."""
    weights = [0.5 ** (max(0, now - stamp.at) / HALF_LIFE_SECONDS) for stamp in stamps]
    good = sum(weight for weight, stamp in zip(weights, stamps, strict=True) if stamp.verified)
    return round(good / (sum(weights) + 1), 4)


def in_task(db: Connection, task: wire.Task, subject: str, without: str | None = None) -> Trust:
    return assess(db, owner_of(task.space), task.policy, subject, task.domain, without)


def assess(
    db: Connection,
    owner: str,
    policy: wire.Policy,
    subject: str,
    domain: str,
    without: str | None = None,
) -> Trust:
    """By a space's owner and policy. `without` leaves out what one task led to."""
    found = []
    for attestor in _independent(db, owner, subject, policy.attestors):
        rows = db.execute(
            "SELECT record, task, at, verified, seconds FROM work_stamps "
            "WHERE (subject, domain, attestor) = (?, ?, ?) ORDER BY at DESC LIMIT ?",
            (subject, domain, attestor, LATEST_STAMPS),
        )
        found += [stamp for stamp in map(StampRow._make, rows) if stamp.task != without]
    paces = [stamp.seconds for stamp in found if stamp.verified and stamp.seconds]
    labels = labels_of(db, subject, domain, _independent(db, owner, subject, policy.labelers))
    return Trust(
        subject=subject,
        domain=domain,
        score=score(found, time.time()),
        verified=len({stamp.task for stamp in found if stamp.verified}),
        failed=len({stamp.task for stamp in found if not stamp.verified}),
        pace_seconds=round(median(paces)) if paces else None,
        stamps=[stamp.record for stamp in found],
        labels=[label.id for label in labels if not without or label.task != without],
    )


def labels_of(
    db: Connection, subject: str, domain: str, labelers: list[str]
) -> list[Record[wire.Label]]:
    """Those in force. A label falls with any of the stamps that it names, if that is known."""

    def withdrawn(record_id: str) -> bool:
        target = queries.record(db, record_id)
        retractions = queries.about(db, record_id, wire.Retraction)
        return any(target and retraction.signer == target.signer for retraction in retractions)

    return [
        label
        for label in queries.about(db, subject, wire.Label, limit=200)
        if label.signer in labelers
        and (label.body.domain, label.body.label) == (domain, label_for(domain))
        and time.time() < label.body.valid_until
        and not any(map(withdrawn, (label.id, *label.body.evidence)))
    ]


def label_for(domain: str) -> str:
    return f"trusted-for-{domain}"


def _independent(db: Connection, owner: str, subject: str, keys: tuple[str, ...]) -> list[str]:
    """An operator's word for their own agent counts in that operator's spaces only."""
    operator = queries.operator_of(db, subject)
    own_space = operator == owner
    return [k for k in dict.fromkeys(keys) if own_space or queries.operator_of(db, k) != operator]
