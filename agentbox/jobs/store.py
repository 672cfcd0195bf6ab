"""The table of jobs. A row is there from the write that causes the job until it is done."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from apsw import Connection

from agentbox.jobs.job import Job
from agentbox.storage.database import Transaction

AT_ONCE = 0
"""The `due_at` of a job that waits for no time, so that a clock that is set back delays none."""


class Row(NamedTuple):
    id: int
    kind: str
    subject: str
    lane: str
    created_at: int
    due_at: float
    attempts: int
    acted: bool
    failed: bool
    error: str | None
    payload: bytes


def put(tx: Transaction, job: Job, due_at: float) -> None:
    tx.execute(
        "INSERT OR REPLACE INTO jobs (kind, subject, lane, created_at, due_at, payload) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (job.kind, job.subject, job.lane, int(time.time()), due_at, msgspec.json.encode(job)),
    )


def delete(tx: Transaction, job_id: int) -> None:
    tx.execute("DELETE FROM jobs WHERE id = ?", (job_id,))


def mark_acted(tx: Transaction, job: Job) -> None:
    tx.execute("UPDATE jobs SET acted = 1 WHERE (kind, subject) = (?, ?)", (job.kind, job.subject))


def mark_all_acted(tx: Transaction) -> None:
    tx.execute("UPDATE jobs SET acted = 1")


def note_failure(tx: Transaction, job_id: int, error: str, *, lasting: bool) -> None:
    tx.execute(
        "UPDATE jobs SET attempts = attempts + 1, error = ?, failed = ? WHERE id = ?",
        (error, lasting, job_id),
    )


def forget_error(tx: Transaction, job_id: int) -> None:
    """For a job whose passing failure is over, though the job is not."""
    tx.execute("UPDATE jobs SET error = NULL WHERE id = ? AND NOT failed", (job_id,))


def make_due(tx: Transaction, job_id: int) -> None:
    tx.execute(
        "UPDATE jobs SET failed = 0, due_at = ?, created_at = ? WHERE id = ?",
        (AT_ONCE, int(time.time()), job_id),
    )


def by_id(db: Connection, job_id: int) -> Row | None:
    return _first(db, "id = ?", job_id)


def by_subject(db: Connection, kind: str, subject: str) -> Row | None:
    return _first(db, "(kind, subject) = (?, ?)", kind, subject)


def of_kind(db: Connection, kind: str) -> list[Row]:
    return list(_select(db, "kind = ? ORDER BY id", kind))


def in_lane(db: Connection, lane: str) -> list[Row]:
    return list(_select(db, "lane = ? AND NOT failed ORDER BY due_at, id", lane))


def next_in_lane(db: Connection, lane: str, limit: int) -> list[Row]:
    due = "lane = ? AND NOT failed AND due_at <= ? ORDER BY due_at, id LIMIT ?"
    return list(_select(db, due, lane, time.time(), limit))


def page(
    db: Connection, *, only_failed: bool, after: int, limit: int, unless_failed: Iterable[str] = ()
) -> list[Row]:
    """Jobs of the kinds in `unless_failed` are left out while all is well with them."""
    kinds = ", ".join(f"'{kind}'" for kind in unless_failed)
    which = "failed" if only_failed else f"(failed OR kind NOT IN ({kinds}))"
    return list(_select(db, f"{which} AND id > ? ORDER BY id LIMIT ?", after, limit))


def due_lanes(db: Connection, now: float) -> list[str]:
    due = "SELECT DISTINCT lane FROM jobs INDEXED BY jobs_by_time WHERE NOT failed AND due_at <= ?"
    return [lane for (lane,) in db.execute(due, (now,))]


def next_time(db: Connection, now: float) -> float | None:
    soonest: float | None = db.execute(
        "SELECT min(due_at) FROM jobs WHERE NOT failed AND due_at > ?", (now,)
    ).get
    return soonest


def count_failed(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM jobs WHERE failed").get)


def _select(db: Connection, clauses: str, *bindings: str | float) -> Iterator[Row]:
    rows = db.execute(f"SELECT {', '.join(Row._fields)} FROM jobs WHERE {clauses}", bindings)
    return map(Row._make, rows)


def _first(db: Connection, clauses: str, *bindings: str | float) -> Row | None:
    found = list(_select(db, clauses, *bindings))
    return found[0] if found else None
