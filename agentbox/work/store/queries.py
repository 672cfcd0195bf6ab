"""Reading the work log. Each function takes a connection, so it serves a transaction too."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.work_records import Body
from agentbox.errors import Invalid, NotFound
from agentbox.identity.urn import ADDRESS_PREFIX
from agentbox.nostr.event import decode
from agentbox.work.model.records import Record, in_order, read
from agentbox.work.model.state import TaskState, fold

B = TypeVar("B", bound=Body)
_ID_OR_ITS_START = re.compile("[0-9a-f]{4,64}")


def select(db: Connection, clauses: str, *bindings: Any) -> list[Record[Any]]:
    rows = db.execute(f"SELECT event FROM work_records {clauses}", bindings)
    return [read(decode(event)) for (event,) in rows]


def column(db: Connection, query: str, *bindings: Any) -> list[str]:
    return [value for (value,) in db.execute(query, bindings)]


def record(db: Connection, record_id: str) -> Record[Any] | None:
    return next(iter(select(db, "WHERE id = ?", record_id)), None)


def about(db: Connection, subject: str, kind: type[B], limit: int = -1) -> list[Record[B]]:
    """Newest first."""
    clauses = "WHERE about = ? AND kind = ? ORDER BY seq DESC LIMIT ?"
    return select(db, clauses, subject, kind.kind, limit)


def head(db: Connection, kind: type[B], name: str) -> Record[B] | None:
    clauses = "WHERE id = (SELECT record FROM work_heads WHERE kind = ? AND name = ?)"
    return next(iter(select(db, clauses, kind.kind, name)), None)


def heads(db: Connection, kind: type[B], prefix: str = "", limit: int = -1) -> list[Record[B]]:
    clauses = (
        "JOIN work_heads h ON id = record WHERE h.kind = ? AND name >= ? AND name < ? "
        "ORDER BY name LIMIT ?"
    )
    return select(db, clauses, kind.kind, prefix, prefix + "~", limit)


def state(db: Connection, task_id: str) -> TaskState | None:
    records = select(db, "WHERE task = ?", task_id)
    task = next((r for r in records if r.id == task_id and isinstance(r.body, wire.Task)), None)
    if task is None:
        return None
    return fold(task, [*records, *about(db, task.body.space, wire.Delegation)])


def find_state(db: Connection, typed: str) -> TaskState:
    found = state(db, find_id(db, typed, "task"))
    assert found
    return found


def find_record(db: Connection, typed: str) -> Record[Any]:
    return select(db, "WHERE id = ?", find_id(db, typed, "record"))[0]


def find_id(db: Connection, typed: str, what: Literal["task", "record", "artifact"]) -> str:
    """A whole id from its first digits, or from a bead's URN."""
    start = typed.strip().lower().rpartition(ADDRESS_PREFIX)[2]
    found = []
    if _ID_OR_ITS_START.fullmatch(start):
        column = "sha256" if what == "artifact" else "id"
        query = f"SELECT {column} FROM work_{what}s WHERE {column} >= ? AND {column} < ? LIMIT 2"
        found = db.execute(query, (start, start + "g")).fetchall()
    if len(found) > 1:
        raise Invalid(f"More than one {what} has an id that starts with {start}. Give more of it.")
    if not found:
        where = "`agentbox task list`" if what == "task" else "`agentbox trace`"
        raise NotFound(f"No {what} has the id {typed!r:.80}. {where} shows the ids.")
    return str(found[0][0])


def operator_of(db: Connection, key: str) -> str:
    """A key that has named no operator stands for itself."""
    participant = head(db, wire.Participant, key)
    return participant.body.operator if participant else key


def has_artifact(db: Connection, artifact: wire.Artifact) -> bool:
    size = db.execute("SELECT size FROM work_artifacts WHERE sha256 = ?", (artifact.sha256,)).get
    return bool(size == artifact.size)


def has_record(db: Connection, record_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM work_records WHERE id = ?", (record_id,)).get)


def came_by_mail(db: Connection, record_id: str) -> bool:
    return bool(db.execute("SELECT via FROM work_records WHERE id = ?", (record_id,)).get)


def arrival(db: Connection, record_id: str) -> int:
    return int(db.execute("SELECT arrived_at FROM work_records WHERE id = ?", (record_id,)).get)


def with_causes(
    db: Connection, ids: Iterable[str], wanted: Callable[[str], bool] = bool
) -> list[Record[Any]]:
    """These records and all that led to them, causes first. The log holds every record's causes."""
    seen = set(ids)
    due = list(seen)
    found = []
    while due:
        record_id = due.pop()
        if wanted(record_id):
            (one,) = select(db, "WHERE id = ?", record_id)
            found.append(one)
            due += set(one.causes) - seen
            seen.update(one.causes)
    return in_order(found)


def refusals(db: Connection, task: str) -> dict[str, str]:
    """The first refusal of a record of the task, by the operator of each peer that made one."""
    rows = db.execute(
        "SELECT peer, refusal, min(d.seq) FROM work_records r JOIN work_deliveries d "
        "ON record = id WHERE task = ? AND refusal IS NOT NULL GROUP BY peer",
        (task,),
    )
    return {peer: refusal for peer, refusal, _ in rows}
