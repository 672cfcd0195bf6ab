"""Which blockers' results a task starts from. It is held back until they are merged."""

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.work.model.next_steps import Move
from agentbox.work.model.state import TaskState, first
from agentbox.work.store import queries


def accepted_blockers(db: Connection, state: TaskState) -> list[TaskState]:
    """Those with a patch to the same repository, which a snapshot's name stands for.

    There are none until every blocker has ended.
    """
    if (snapshot := first(state.task.body.artifacts, "snapshot")) is None:
        return []
    found = []
    for task in state.linked("blocks"):
        blocker = queries.state(db, task)
        if blocker is None or not blocker.final:
            return []
        theirs = first(blocker.task.body.artifacts, "snapshot")
        has_patch = blocker.facts.accepted and blocker.latest and blocker.latest.patch
        if has_patch and theirs and theirs.name == snapshot.name:
            found.append(blocker)
    return found


def moves(db: Connection, state: TaskState) -> list[Move]:
    """The one move in a task that is held back."""
    merged = {task for record in state.all(wire.Inheritance) for task in record.body.blockers}
    accepted = {blocker.task.id for blocker in accepted_blockers(db, state)}
    return [Move(state.task.signer, "inherit", str(len(accepted)))] if accepted - merged else []


def is_due(db: Connection, state: TaskState) -> bool:
    return bool(moves(db, state))
