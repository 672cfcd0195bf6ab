"""Who may read an artifact. Anyone can write a digest in a record, so a digest gives no right.

An artifact belongs to a task or a space only if whoever named it there could read it: a key of
this box that was checked, or a peer that sent the bytes.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from apsw import Connection

from agentbox.api.work_records import Artifact
from agentbox.errors import NotFound
from agentbox.storage.database import Transaction
from agentbox.work.access import Access
from agentbox.work.model.records import short
from agentbox.work.model.state import TaskState
from agentbox.work.store import queries

Scope = Literal["uploader", "peer", "task", "space"]


def add(tx: Transaction, sha256: str, kind: Scope, name: str) -> None:
    insert = "INSERT OR IGNORE INTO work_artifact_scopes (sha256, kind, name) VALUES (?, ?, ?)"
    tx.execute(insert, (sha256, kind, name))
    mark_used(tx, sha256)


def mark_used(tx: Transaction, sha256: str) -> None:
    """Pruning goes by this time."""
    tx.execute("UPDATE work_artifacts SET used_at = ? WHERE sha256 = ?", (int(time.time()), sha256))


def has(db: Connection, sha256: str, kind: Scope, name: str) -> bool:
    query = "SELECT 1 FROM work_artifact_scopes WHERE (sha256, kind, name) = (?, ?, ?)"
    return bool(db.execute(query, (sha256, kind, name)).get)


def names(db: Connection, sha256: str, kind: Scope) -> list[str]:
    query = "SELECT name FROM work_artifact_scopes WHERE (sha256, kind) = (?, ?)"
    return queries.column(db, query, sha256, kind)


def require_in_task(db: Connection, task: str, artifacts: Iterable[Artifact]) -> None:
    """Before the box reads artifacts on a task's behalf. A peer's record may name any digest."""
    for artifact in artifacts:
        if not has(db, artifact.sha256, "task", task):
            raise NotFound(
                f"The artifact {short(artifact.sha256)} was not sent to this box with that task."
            )


def may_read(db: Connection, access: Access, key: str, sha256: str) -> bool:
    if access.can_read_all(key) or has(db, sha256, "uploader", key):
        return True
    if any(access.can_read(db, key, space) for space in names(db, sha256, "space")):
        return True
    for task in names(db, sha256, "task"):
        with suppress(NotFound):
            if key in _readers(access.readable_task(db, key, task)):
                return True
    return False


def _readers(state: TaskState) -> set[str]:
    """Those who work on a task or judge it. To see it, or be offered it, is not enough."""
    workers = {attempt.worker for attempt in state.attempts} - state.out
    if state.latest and not state.latest.ending:
        workers.add(state.latest.worker)
    verifiers = {check.verifier for check in state.policy.checks}
    delegates = state.delegates("task.accept", time.time())
    return {*workers, *verifiers, *delegates, *state.deciders, *state.policy.auditors}
