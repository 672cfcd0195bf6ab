"""The tables that answer questions across tasks. Each row is a fold over one task's records."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.work import TaskSummary
from agentbox.storage.database import Transaction
from agentbox.work.model.state import ENDINGS, TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import inheritance, queries, search

_decode = msgspec.json.Decoder(TaskSummary).decode


@dataclass
class TaskIndex(WorkPart):
    listeners: list[Callable[[Transaction, TaskState, bool], object]]
    """Each also hears whether the task is held back: open, and not ready."""

    def update(self, tx: Transaction, state: TaskState) -> None:
        task = state.task
        tx.executemany(
            "INSERT OR IGNORE INTO work_links (task, relation, other) VALUES (?, ?, ?)",
            [(task.id, link.body.relation, link.body.other) for link in state.all(wire.Link)],
        )
        is_open = state.status == "open"
        blocked = is_open and bool(blockers(tx, state) or inheritance.is_due(tx, state))
        ready = is_open and not blocked and self.access.recognises(tx, task)
        had_ended = _has_ended(tx, task.id)
        is_known = tx.execute("SELECT 1 FROM work_tasks WHERE id = ?", (task.id,)).get
        seq = tx.execute("SELECT seq FROM work_records WHERE id = ?", (task.id,)).get
        found = _summarise(state, ready=ready, blocked=blocked)
        columns = found.space, found.status, ready, found.priority, found.parent, found.worker
        tx.execute(
            "INSERT OR REPLACE INTO work_tasks (seq, id, space, status, ready, priority, parent, "
            "worker, summary) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (seq, task.id, *columns, msgspec.json.encode(found)),
        )
        if state.edits or not is_known:
            search.index(tx, seq, state)
        history = [(attempt.worker, seq) for attempt in state.attempts]
        tx.executemany("INSERT OR IGNORE INTO work_history (worker, task) VALUES (?, ?)", history)
        _index_stamps(tx, state)
        for listener in self.listeners:
            listener(tx, state, is_open and not ready)
        if state.final and not had_ended:
            behind = "SELECT task FROM work_links WHERE other = ? AND relation = 'blocks'"
            for other in queries.column(tx, behind, task.id):
                self.log.refresh(tx, other)


def blockers(db: Connection, state: TaskState) -> list[str]:
    """The tasks that block this one and have not ended."""
    return [task for task in state.linked("blocks") if not _has_ended(db, task)]


def _has_ended(db: Connection, task: str) -> bool:
    return db.execute("SELECT status FROM work_tasks WHERE id = ?", (task,)).get in ENDINGS.values()


def leads_to(db: Connection, start: str, relation: wire.Relation, goal: str) -> bool:
    back = "SELECT 1 FROM work_links WHERE other = ? AND relation = ? LIMIT 1"
    if start == goal or not db.execute(back, (goal, relation)).get:
        return start == goal
    reached = (
        "WITH RECURSIVE reached (id) AS (VALUES (?1) UNION "
        "SELECT other FROM work_links, reached WHERE task = id AND relation = ?2) "
        "SELECT 1 FROM reached WHERE id = ?3 LIMIT 1"
    )
    return bool(db.execute(reached, (start, relation, goal)).get)


def summary(db: Connection, task: str) -> TaskSummary:
    return _decode(db.execute("SELECT summary FROM work_tasks WHERE id = ?", (task,)).get)


def ready(
    db: Connection, limit: int, *, space: str | None = None, parent: str | None = None
) -> list[TaskSummary]:
    # The unary plus keeps SQLite to the parent's index, which is the narrower one.
    in_space = "+space = ?" if parent else "space = ?"
    return _page(db, {in_space: space, "parent = ?": parent}, "priority, seq", limit, "ready")


def latest(
    db: Connection,
    limit: int,
    *,
    space: str | None = None,
    status: str | None = None,
    before: str | None = None,
) -> list[TaskSummary]:
    older = "seq < (SELECT seq FROM work_tasks WHERE id = ?)"
    return _page(db, {"space = ?": space, "status = ?": status, older: before}, "seq DESC", limit)


def unfinished(db: Connection, limit: int) -> tuple[list[TaskSummary], int]:
    """The latest tasks that have not ended, and how many there are in all."""
    not_ended = f"status NOT IN {tuple(ENDINGS.values())}"
    count = db.execute(f"SELECT count(*) FROM work_tasks WHERE {not_ended}").get
    return _page(db, {}, "seq DESC", limit, not_ended), count


def worked_on(db: Connection, worker: str, limit: int) -> list[str]:
    query = "SELECT id FROM work_history h JOIN work_tasks ON seq = task WHERE h.worker = ?"
    return queries.column(db, f"{query} ORDER BY task DESC LIMIT ?", worker, limit)


def load(db: Connection, worker: str, apart_from: str) -> int:
    held = (
        "SELECT 1 FROM work_tasks INDEXED BY work_tasks_held "
        "WHERE worker = ? AND status = 'assigned' AND id != ? LIMIT 100"
    )
    return len(db.execute(held, (worker, apart_from)).fetchall())


def _page(
    db: Connection, conditions: dict[str, str | None], order: str, limit: int, always: str = "1"
) -> list[TaskSummary]:
    given = {clause: value for clause, value in conditions.items() if value}
    query = f"SELECT summary FROM work_tasks WHERE {' AND '.join([always, *given])}"
    rows = db.execute(f"{query} ORDER BY {order} LIMIT ?", (*given.values(), limit))
    return [_decode(found) for (found,) in rows]


def _summarise(state: TaskState, *, ready: bool, blocked: bool) -> TaskSummary:
    task = state.task
    attempt = state.latest
    return TaskSummary(
        **msgspec.structs.asdict(state.facts),
        id=task.id,
        title=state.body.title,
        space=task.body.space,
        ready=ready,
        blocked=blocked,
        priority=state.body.priority,
        domain=task.body.domain,
        requester=task.signer,
        worker=attempt.worker if attempt and (state.final or state.live) else None,
        attempt=len(state.attempts),
        parent=state.parent,
        created_at=task.at,
        updated_at=state.updated_at,
    )


def _index_stamps(tx: Transaction, state: TaskState) -> None:
    if not state.all(wire.Stamp):
        return
    tx.execute("DELETE FROM work_stamps WHERE task = ?", (state.task.id,))
    for stamp in state.stamps:
        body = stamp.body
        verified = body.assessment == "verified"
        tx.execute(
            "INSERT INTO work_stamps (task, attestor, subject, domain, at, verified, seconds, "
            "record) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                body.task,
                stamp.signer,
                body.subject,
                body.domain,
                stamp.at,
                verified,
                body.seconds,
                stamp.id,
            ),
        )
