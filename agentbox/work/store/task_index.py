"""The tables that answer questions across tasks. Each row is a fold over one task's records."""

from collections.abc import Callable

import msgspec
from apsw import Connection

from agentbox.api import work_records as said
from agentbox.api.work import TaskSummary
from agentbox.storage.database import Transaction
from agentbox.work.model.state import ENDINGS, Story
from agentbox.work.names import Directory
from agentbox.work.store import queries
from agentbox.work.store.writer import Log

_decode = msgspec.json.Decoder(TaskSummary).decode


class Board:
    def __init__(self, log: Log, directory: Directory) -> None:
        self._log, self._directory = log, directory
        self.listeners: list[Callable[[Transaction, Story, bool], object]] = []
        """Each also hears whether the task is held back: open, and not ready."""
        log.on_story.append(self._project)

    def _project(self, tx: Transaction, story: Story) -> None:
        task, body = story.task, story.task.body
        links = [(task.id, link.body.relation, link.body.other) for link in story.all(said.Link)]
        tx.executemany("INSERT OR IGNORE INTO work_links VALUES (?, ?, ?)", links)
        is_open = story.status == "open"
        blocked = is_open and bool(blockers(tx, story))
        ready = is_open and not blocked and self._directory.recognises(tx, task)
        found = _summarise(story, ready=ready, blocked=blocked)
        before = tx.execute("SELECT status FROM work_tasks WHERE id = ?", (task.id,)).get
        seq = tx.execute("SELECT seq FROM work_records WHERE id = ?", (task.id,)).get
        tx.execute(
            "INSERT OR REPLACE INTO work_tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(seq, task.id, body.space, found.status, ready, body.priority),
                *(found.parent, found.worker, msgspec.json.encode(found)),
            ),
        )
        history = [(attempt.worker, seq) for attempt in story.attempts]
        tx.executemany("INSERT OR IGNORE INTO work_history VALUES (?, ?)", history)
        _project_stamps(tx, story)
        for listener in self.listeners:
            listener(tx, story, is_open and not ready)
        if story.final and before not in ENDINGS.values():
            behind = "SELECT task FROM work_links WHERE other = ? AND relation = 'blocks'"
            for other in queries.column(tx, behind, task.id):
                self._log.refresh(tx, other)


def blockers(db: Connection, story: Story) -> list[str]:
    """The tasks that block this one and have not ended."""
    status = "SELECT status FROM work_tasks WHERE id = ?"
    ended = ENDINGS.values()
    return [i for i in story.linked("blocks") if db.execute(status, (i,)).get not in ended]


def leads_to(db: Connection, start: str, relation: said.Relation, goal: str) -> bool:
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


def _summarise(story: Story, *, ready: bool, blocked: bool) -> TaskSummary:
    task, attempt = story.task, story.latest
    return TaskSummary(
        **msgspec.structs.asdict(story.facts),
        id=task.id,
        title=task.body.title,
        space=task.body.space,
        ready=ready,
        blocked=blocked,
        priority=task.body.priority,
        domain=task.body.domain,
        requester=task.signer,
        worker=attempt.worker if attempt and (story.final or story.live) else None,
        attempt=len(story.attempts),
        parent=next(iter(story.linked("parent")), None),
        created_at=task.at,
        updated_at=story.updated_at,
    )


def _project_stamps(tx: Transaction, story: Story) -> None:
    if not story.all(said.Stamp):
        return
    tx.execute("DELETE FROM work_stamps WHERE task = ?", (story.task.id,))
    for stamp in story.stamps:
        body = stamp.body
        tx.execute(
            "INSERT INTO work_stamps VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(body.task, stamp.signer, body.subject, body.domain, stamp.at),
                *(body.assessment == "verified", body.seconds, stamp.id),
            ),
        )
