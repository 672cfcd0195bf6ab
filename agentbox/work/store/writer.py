"""One log, one door: `admit` is the only writer of records."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from agentbox.api import work_records as said
from agentbox.api.work_records import Body
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Forbidden, Invalid, TooLarge
from agentbox.identity.urn import event_iri
from agentbox.nostr.event import encode
from agentbox.storage.database import Transaction
from agentbox.work.model import records
from agentbox.work.model.records import Record, short
from agentbox.work.model.state import Story
from agentbox.work.signers import Ring
from agentbox.work.store import queries

B = TypeVar("B", bound=Body)
MAX_CLOCK_LEAD_SECONDS = 86400
"""A refusal is final and strands its task, so a clock in the wrong time zone must pass."""
MAX_RECORDS_PER_SIGNER = 250
"""In one task. Results and decisions are let in for as many again, so that it can still end."""


class Log:
    def __init__(self, core: Core, ring: Ring) -> None:
        self._core, self._ring = core, ring
        self.on_record: list[Callable[[Transaction, Record[Any]], object]] = []
        self.on_story: list[Callable[[Transaction, Story], object]] = []
        """Each hears how a task stands after a change, in the transaction that makes it."""

    def write(self, tx: Transaction, key: str, body: B, after: Iterable[str] = ()) -> Record[B]:
        """Sign and admit a record of this box's. One that would change nothing is refused."""
        record = self.sign(tx, key, body, after)
        for story in self.admit(tx, [record]):
            if reason := story.ignored.get(record.id):
                raise Forbidden(f"That {record.noun} would not count: {reason}.")
        return record

    def sign(self, tx: Transaction, key: str, body: B, after: Iterable[str] = ()) -> Record[B]:
        """It cites its signer's participant record, so that the two travel together."""
        if self._core.agent_name(key):
            self._core.privacy.check(repr(body), f"that {records.noun(type(body))}")
        return records.sign(self._ring.signer(key), body, [*after, self.participant(tx, key).id])

    def participant(
        self, tx: Transaction, key: str, domains: dict[str, tuple[str, ...]] | None = None
    ) -> Record[said.Participant]:
        """The record that introduces one of this box's keys. `domains` makes a new version."""
        ring, known = self._ring, queries.head(tx, said.Participant, key)
        if known and domains is None:
            return known
        body = said.Participant(
            name=ring.name(key) or "",
            version=known.body.version + 1 if known else 1,
            roles=ring.roles(key),
            capabilities={"worker": domains} if domains else {},
            operator=ring.operator,
            countersignature=ring.signer(ring.operator).sign(records.countersigned(key)),
        )
        self.admit(tx, [record := records.sign(ring.signer(key), body)])
        return record

    def admit(
        self, tx: Transaction, batch: Sequence[Record[Any]], via: str | None = None
    ) -> list[Story]:
        """Store verified records with all that follows from them. A known one changes nothing."""
        new = [record for record in batch if self._store(tx, record, via)]
        for space in {r.body.space for r in new if isinstance(r.body, said.Delegation)}:
            self.reconsider(tx, space)
        touched = dict.fromkeys(record.task for record in new if record.task)
        return [story for task in touched if (story := self.refresh(tx, task))]

    def refresh(self, tx: Transaction, task: str) -> Story | None:
        if story := queries.story(tx, task):
            for listener in self.on_story:
                listener(tx, story)
        return story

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
        now, event = int(time.time()), record.event
        if record.at > now + MAX_CLOCK_LEAD_SECONDS:
            raise Invalid(f"{record} is dated in the future. Check the clocks of both boxes.")
        if record.task and record.task != record.id:
            self._check_own_task(tx, record, now)
            _check_room(tx, record)
        tx.execute(
            "INSERT INTO work_records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (record.id, event.kind, record.task, _about(record), via, now, encode(event)),
        )
        if name := _head_name(record, own=self._ring.holds(record.signer)):
            tx.execute(
                "INSERT INTO work_heads VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE "
                "SET version = ?3, record = ?4 WHERE (version, ?4) < (?3, record)",
                (event.kind, name, record.body.version, record.id),
            )
        actor = record.signer if self._ring.holds(record.signer) else via
        self._core.activity.record(
            tx, actor, "admit", event_iri(record.id), record=record.noun, task=record.task
        )
        for listener in self.on_record:
            listener(tx, record)
        return True

    def _check_own_task(self, tx: Transaction, record: Record[Any], now: int) -> None:
        """The requester's box pays, so it alone settles what depends on time or on order."""
        task, body = queries.record(tx, record.task or ""), record.body
        if task is None or not self._ring.holds(task.signer):
            return
        for artifact in body.files():
            if not queries.has_artifact(tx, artifact):
                raise Invalid(
                    f"The artifact {short(artifact.sha256)} is not here. Upload it first."
                )
        if isinstance(body, said.Assignment | said.Decision):
            story = queries.find_story(tx, task.id)
            _check_in_time(story, body, now)
            if isinstance(body, said.Assignment) and not self._ring.holds(record.signer):
                _check_worker(tx, story, body.worker)


def _check_in_time(story: Story, body: said.Assignment | said.Decision, now: int) -> None:
    if story.final:
        raise Forbidden(f"The task is already {story.status}.")
    need: said.Permission = "task.accept" if isinstance(body, said.Decision) else "task.assign"
    granted = story.delegations.get(body.delegation or "")
    if body.delegation and not (granted and story.covers(granted, need, now)):
        raise Forbidden("That delegation has ended, or does not cover this task.")


def _check_worker(tx: Transaction, story: Story, worker: str) -> None:
    """The input goes to whoever is assigned, so another box chooses only among those named."""
    space = queries.head(tx, said.Space, story.task.body.space)
    named = story.policy.workers or (space.body.policy.workers if space else ())
    if worker not in (*named, *(attempt.worker for attempt in story.attempts)):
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
    ending = isinstance(record.body, said.Result | said.Decision | said.Settlement)
    limit = MAX_RECORDS_PER_SIGNER * (2 if ending else 1)
    if tx.execute(count, (record.task,)).get < limit:
        return
    signed = f"{count} AND CAST(event AS TEXT) ->> 'pubkey' = ?"
    if tx.execute(signed, (record.task, record.signer)).get >= limit:
        raise TooLarge(f"One key may add {limit} records to a task. Go on in a new task.")


def _about(record: Record[Any]) -> str | None:
    match body := record.body:
        case said.Participant():
            return body.operator
        case said.Delegation():
            return body.space
        case said.Assignment() | said.Decision():
            return body.delegation
        case said.Label():
            return body.subject
        case said.Retraction():
            return body.target
    return None


def _head_name(record: Record[Any], *, own: bool) -> str | None:
    match body := record.body:
        case said.Participant():
            return record.signer
        case said.Space():
            return records.space_address(record.signer, body.name)
        case said.Reference() if own:
            return f"{body.space}/{body.name}"
    return None
