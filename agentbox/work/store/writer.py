"""The work log. `admit` is the only writer of records."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from agentbox.api import work_records as wire
from agentbox.api.work_records import Body
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Forbidden, Invalid, TooLarge
from agentbox.identity.urn import event_iri
from agentbox.nostr.event import encode
from agentbox.storage.database import Transaction
from agentbox.work.model import records
from agentbox.work.model.records import Record, short
from agentbox.work.model.state import TaskState
from agentbox.work.signers import OwnKeys
from agentbox.work.store import queries

B = TypeVar("B", bound=Body)
MAX_CLOCK_LEAD_SECONDS = 86400
"""A refusal is final and strands its task, so a clock in the wrong time zone must pass."""
MAX_RECORDS_PER_SIGNER = 250
"""In one task. Results and decisions are let in for as many again, so that it can still end."""


@dataclass
class WorkLog:
    core: Core
    keys: OwnKeys
    on_record: list[Callable[[Transaction, Record[Any]], object]] = field(default_factory=list)
    on_change: list[Callable[[Transaction, TaskState], object]] = field(default_factory=list)
    """Each hears how a task stands after a change, in the transaction that makes it."""

    def write(self, tx: Transaction, key: str, body: B, after: Iterable[str] = ()) -> Record[B]:
        """Sign and admit a record of this box's. One that would change nothing is refused."""
        record = self.sign(tx, key, body, after)
        for state in self.admit(tx, [record]):
            if reason := state.ignored.get(record.id):
                raise Forbidden(f"That {record.noun} would not count: {reason}.")
        return record

    def sign(self, tx: Transaction, key: str, body: B, after: Iterable[str] = ()) -> Record[B]:
        """It cites its signer's participant record, so that the two travel together."""
        text = "\n".join(_strings(msgspec.to_builtins(body)))
        is_agent = self.core.agent_name(key) is not None
        self.core.privacy.check(text, f"that {records.noun(type(body))}", known_only=not is_agent)
        return records.sign(self.keys.signer(key), body, [*after, self.participant(tx, key).id])

    def participant(
        self, tx: Transaction, key: str, domains: dict[str, tuple[str, ...]] | None = None
    ) -> Record[wire.Participant]:
        """The record that introduces one of this box's keys. `domains` makes a new version."""
        known = queries.head(tx, wire.Participant, key)
        if known and domains is None:
            return known
        body = wire.Participant(
            name=self.keys.name(key) or "",
            version=known.body.version + 1 if known else 1,
            roles=self.keys.roles(key),
            capabilities={"worker": domains} if domains else {},
            operator=self.core.operator,
            countersignature=self.core.signers.operator.sign(records.countersigned(key)),
        )
        record = records.sign(self.keys.signer(key), body)
        self.admit(tx, [record])
        return record

    def admit(
        self, tx: Transaction, batch: Sequence[Record[Any]], via: str | None = None
    ) -> list[TaskState]:
        """Store verified records with all that follows from them. A known one changes nothing."""
        new = [record for record in batch if self._store(tx, record, via)]
        for space in {r.body.space for r in new if isinstance(r.body, wire.Delegation)}:
            self.reconsider(tx, space)
        touched = dict.fromkeys(record.task for record in new if record.task)
        return [state for task in touched if (state := self.refresh(tx, task))]

    def refresh(self, tx: Transaction, task: str) -> TaskState | None:
        if state := queries.state(tx, task):
            for listener in self.on_change:
                listener(tx, state)
        return state

    def reconsider(self, tx: Transaction, address: str) -> None:
        """After a change in who may act in a space, make its unfinished tasks follow."""
        unfinished = (
            "SELECT id FROM work_tasks WHERE space = ? AND status IN "
            "('open', 'assigned', 'completed', 'verified', 'failed', 'conflict', 'exhausted')"
        )
        for task in queries.column(tx, unfinished, address):
            self.refresh(tx, task)

    def _store(self, tx: Transaction, record: Record[Any], via: str | None) -> bool:
        if queries.has_record(tx, record.id):
            return False
        if absent := next((i for i in record.causes if not queries.has_record(tx, i)), None):
            raise Invalid(f"{record} cites {short(absent)}, which this box does not have.")
        now = int(time.time())
        event = record.event
        if record.at > now + MAX_CLOCK_LEAD_SECONDS:
            raise Invalid(f"{record} is dated in the future. Check the clocks of both boxes.")
        if record.task and record.task != record.id:
            self._check_own_task(tx, record, via, now)
            _check_room(tx, record)
        tx.execute(
            "INSERT INTO work_records (id, kind, task, about, via, arrived_at, event) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (record.id, event.kind, record.task, _about(record), via, now, encode(event)),
        )
        if name := _head_name(record, own=self.keys.holds(record.signer)):
            tx.execute(
                "INSERT INTO work_heads (kind, name, version, record) VALUES (?1, ?2, ?3, ?4) "
                "ON CONFLICT DO UPDATE SET version = ?3, record = ?4 "
                "WHERE (version, ?4) < (?3, record)",
                (event.kind, name, record.body.version, record.id),
            )
        actor = record.signer if self.keys.holds(record.signer) else via
        self.core.activity.record(
            tx, actor, "admit", event_iri(record.id), record=record.noun, task=record.task
        )
        for listener in self.on_record:
            listener(tx, record)
        return True

    def _check_own_task(
        self, tx: Transaction, record: Record[Any], via: str | None, now: int
    ) -> None:
        """The requester's box pays, so it alone settles what depends on time or on order."""
        task = queries.record(tx, record.task or "")
        if task is None or not self.keys.holds(task.signer):
            return
        body = record.body
        for artifact in () if via else body.files():  # A peer's record has waited for its own.
            if not queries.has_artifact(tx, artifact):
                raise Invalid(f"The artifact {short(artifact.sha256)} is not here. Upload it.")
        if isinstance(body, wire.Assignment | wire.Decision):
            state = queries.find_state(tx, task.id)
            _check_in_time(state, body, now)
            if isinstance(body, wire.Assignment) and not self.keys.holds(record.signer):
                _check_worker(tx, state, body.worker)


def _strings(value: object) -> Iterator[str]:
    """The texts in a JSON value. In its encoding, escapes could hide a secret."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _strings(item)


def _check_in_time(state: TaskState, body: wire.Assignment | wire.Decision, now: int) -> None:
    if state.final:
        raise Forbidden(f"The task is already {state.status}.")
    need: wire.Permission = "task.accept" if isinstance(body, wire.Decision) else "task.assign"
    granted = state.delegations.get(body.delegation or "")
    if body.delegation and not (granted and state.covers(granted, need, now)):
        raise Forbidden("That delegation has ended, or does not cover this task.")


def _check_worker(tx: Transaction, state: TaskState, worker: str) -> None:
    """The input goes to whoever is assigned, so another box chooses only among those named."""
    space = queries.head(tx, wire.Space, state.task.body.space)
    named = state.policy.workers or (space.body.policy.workers if space else ())
    if worker not in (*named, *(attempt.worker for attempt in state.attempts)):
        raise Forbidden("That worker is not one of the task's, nor of its space's.")


@contextmanager
def undone_if_refused(tx: Transaction) -> Iterator[None]:
    """Lets a transaction go on to store a refusal, with nothing left of what was refused."""
    effects = len(tx.effects)
    tx.execute("SAVEPOINT admission")
    try:
        yield
    except AgentboxError:
        tx.execute("ROLLBACK TO admission; RELEASE admission")
        del tx.effects[effects:]
        raise
    tx.execute("RELEASE admission")


def _check_room(tx: Transaction, record: Record[Any]) -> None:
    count = "SELECT count(*) FROM work_records WHERE task = ?"
    ending = isinstance(record.body, wire.Result | wire.Decision | wire.Settlement)
    limit = MAX_RECORDS_PER_SIGNER * (2 if ending else 1)
    if tx.execute(count, (record.task,)).get < limit:
        return
    signed = f"{count} AND CAST(event AS TEXT) ->> 'pubkey' = ?"
    if tx.execute(signed, (record.task, record.signer)).get >= limit:
        raise TooLarge(f"One key may add {limit} records to a task. Go on in a new task.")


def _about(record: Record[Any]) -> str | None:
    match body := record.body:
        case wire.Participant():
            return body.operator
        case wire.Delegation():
            return body.space
        case wire.Assignment() | wire.Decision():
            return body.delegation
        case wire.Label():
            return body.subject
        case wire.Retraction():
            return body.target
    return None


def _head_name(record: Record[Any], *, own: bool) -> str | None:
    match body := record.body:
        case wire.Participant():
            return record.signer
        case wire.Space():
            return records.space_address(record.signer, body.name)
        case wire.Reference() if own:
            return f"{body.space}/{body.name}"
    return None
