"""Handlings: the moves that are now this box's keys' to make, with their leases and fences."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from apsw import Connection

from agentbox.storage.database import Transaction
from agentbox.work.model.next_steps import BY_THE_BOX, Kind, Move, moves
from agentbox.work.model.state import Story
from agentbox.work.names import Directory
from agentbox.work.store.task_index import Board

THE_BOX = ""
COUNTED_UP_TO = 100
IN_VIEWS = "set_aside IS NULL AND move IN ('bid', 'assign', 'work', 'review')"


class Handling(NamedTuple):
    seq: int
    task: str
    participant: str
    move: Kind
    cue: str
    priority: int
    fence: int
    leased_until: int
    wakes: int
    set_aside: str | None


class Handlings:
    def __init__(self, board: Board, directory: Directory) -> None:
        self._directory = directory
        self.on_open: list[Callable[[Handling], object]] = []
        self.on_end: list[Callable[[Handling], object]] = []
        """Both are called once the change is on disk."""
        board.listeners.append(self._follow)

    def reopen(self, tx: Transaction, task: str) -> bool:
        rows: list[Any] = tx.execute(
            "UPDATE work_handlings SET set_aside = NULL WHERE task = ? AND set_aside != '' "
            "RETURNING *",
            (task,),
        ).fetchall()
        for row in rows:
            _tell(tx, self.on_open, Handling(*row))
        return bool(rows)

    def _follow(self, tx: Transaction, story: Story, held_back: bool) -> None:
        due = dict.fromkeys(
            move._replace(key=THE_BOX) if move.kind in BY_THE_BOX else move
            for move in (() if held_back else moves(story, time.time()))
            if self._directory.acts(tx, story, move.key)
        )
        for handling in of_task(tx, story.task.id):
            if due.pop(Move(handling.participant, handling.move, handling.cue), "lapsed"):
                tx.execute("DELETE FROM work_handlings WHERE seq = ?", (handling.seq,))
                _tell(tx, self.on_end, handling)
        for move in due:
            row = tx.execute(
                "INSERT INTO work_handlings (task, participant, move, cue, priority) "
                "VALUES (?, ?, ?, ?, ?) RETURNING *",
                (story.task.id, *move, story.task.body.priority),
            ).get
            _tell(tx, self.on_open, Handling(*row))


def _tell(tx: Transaction, listeners: list[Callable[[Handling], object]], what: Handling) -> None:
    for listener in listeners:
        tx.after_commit(partial(listener, what))


def select(db: Connection, clauses: str, *bindings: Any) -> list[Handling]:
    return [
        Handling(*row) for row in db.execute(f"SELECT * FROM work_handlings {clauses}", bindings)
    ]


def find(db: Connection, seq: int) -> Handling | None:
    return next(iter(select(db, "WHERE seq = ?", seq)), None)


def of_task(db: Connection, task: str) -> list[Handling]:
    return select(db, "WHERE task = ?", task)


def count(db: Connection, key: str) -> int:
    some = f"SELECT 1 FROM work_handlings WHERE participant = ? AND {IN_VIEWS} LIMIT ?"
    return int(db.execute(f"SELECT count(*) FROM ({some})", (key, COUNTED_UP_TO)).get)


def lease(tx: Transaction, key: str, task: str | None, until: int) -> Handling | None:
    """The next that nobody holds. Naming a task takes its Handling over, from an older View too."""
    mine = f"WHERE participant = ? AND {IN_VIEWS}"
    if task:
        found = select(tx, f"{mine.replace('participant', '+participant')} AND task = ?", key, task)
    else:
        order = "ORDER BY priority, fence, seq LIMIT 1"
        found = select(tx, f"{mine} AND leased_until <= ? {order}", key, int(time.time()))
    if not found:
        return None
    take = "UPDATE work_handlings SET fence = fence + 1, leased_until = ? WHERE seq = ? RETURNING *"
    return Handling(*tx.execute(take, (until, found[0].seq)).get)


def release(tx: Transaction, seq: int, fence: int) -> None:
    free = "UPDATE work_handlings SET leased_until = 0 WHERE seq = ? AND fence = ?"
    tx.execute(free, (seq, fence))


def set_aside(tx: Transaction, seq: int, reason: str) -> None:
    """With no reason, there was simply nothing to do."""
    tx.execute("UPDATE work_handlings SET set_aside = ? WHERE seq = ?", (reason, seq))
