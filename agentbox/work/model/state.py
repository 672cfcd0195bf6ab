"""The fold: how a task stands, from the set of its records alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from agentbox.api import work_records as wire
from agentbox.api.work_records import Artifact, Body, Status
from agentbox.work.model.records import Record, in_order
from agentbox.work.model.rules import TaskRecords, ends_attempt, objection

B = TypeVar("B", bound=Body)
ENDINGS: dict[str, Status] = {"accept": "accepted", "cancel": "cancelled", "close": "closed"}
_WORST_FIRST = ("failed", "inconclusive", "passed")


@dataclass(frozen=True)
class Attempt:
    assignment: Record[wire.Assignment]
    contested: bool
    """There is a second assignment for it."""
    result: Record[wire.Result] | None
    verifications: dict[wire.Check, Record[wire.Verification]]
    ending: Record[Any] | None
    """What ended it and left the task open."""

    @property
    def number(self) -> int:
        return self.assignment.body.attempt

    @property
    def worker(self) -> str:
        return self.assignment.body.worker

    @property
    def patch(self) -> Artifact | None:
        return first(self.result.body.artifacts, "patch") if self.result else None

    def having(self, verdict: wire.Verdict) -> list[Record[wire.Verification]]:
        return [v for v in self.verifications.values() if v.body.verdict == verdict]


def first(artifacts: Iterable[Artifact], role: str) -> Artifact | None:
    return next((artifact for artifact in artifacts if artifact.role == role), None)


@dataclass
class TaskState(TaskRecords):
    records: list[Record[Any]] = field(default_factory=list)
    """In causal order, the ignored ones too."""
    ignored: dict[str, str] = field(default_factory=dict)
    _by_kind: defaultdict[type, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def all(self, kind: type[B]) -> list[Record[B]]:
        """Those that count, in causal order."""
        return self._by_kind.get(kind, [])

    @property
    def edits(self) -> list[Record[wire.Note]]:
        return [note for note in self.all(wire.Note) if note.body.edit]

    @cached_property
    def body(self) -> wire.Task:
        """The task as its requester has edited it."""
        edits = (asdict(note.body.edit) for note in self.edits if note.body.edit)
        changes = {name: new for edit in edits for name, new in edit.items() if new is not None}
        return replace(self.task.body, **changes)

    @property
    def parent(self) -> str | None:
        """A parent that was posted again is linked again."""
        return next(reversed(self.linked("parent")), None)

    @cached_property
    def withdrawn(self) -> set[str]:
        retractions = self.all(wire.Retraction)
        return {r.body.target for r in retractions if not self.is_dispute(r)}

    def is_dispute(self, retraction: Record[wire.Retraction]) -> bool:
        return retraction.signer != self.counted[retraction.body.target].signer

    @cached_property
    def final(self) -> Record[wire.Decision] | None:
        """Of rival endings, one that was paid stands, and then the requester's."""
        paid = {settlement.body.decision for settlement in self.all(wire.Settlement)}
        return min(
            (d for d in self.all(wire.Decision) if d.body.ruling in ENDINGS),
            key=lambda d: (d.id not in paid, d.signer not in self.deciders, d.id),
            default=None,
        )

    @cached_property
    def attempts(self) -> list[Attempt]:
        rivals = defaultdict(list)
        for assignment in self.all(wire.Assignment):
            rivals[assignment.body.attempt].append(assignment)
        return [self._attempt(rivals[number]) for number in sorted(rivals)]

    @property
    def latest(self) -> Attempt | None:
        """The attempt that was accepted, or else the last."""
        chosen = self.final and self.final.body.assignment
        fitting = [attempt for attempt in self.attempts if attempt.assignment.id == chosen]
        return (fitting or self.attempts)[-1] if self.attempts else None

    @property
    def live(self) -> Attempt | None:
        attempt = self.latest
        return attempt if attempt and not attempt.ending and not self.final else None

    @cached_property
    def facts(self) -> wire.Facts:
        attempt = self.latest
        final = self.final
        result = attempt and attempt.result
        checks = len(set(self.policy.checks))
        verified = bool(attempt and checks and len(attempt.having("passed")) == checks)
        return wire.Facts(
            status=ENDINGS[final.body.ruling] if final else self._progress(verified),
            completed=bool(result and result.body.outcome == "completed"),
            verified=verified,
            accepted=bool(final and final.body.ruling == "accept"),
            paid=bool(self.all(wire.Settlement)),
        )

    @property
    def status(self) -> Status:
        return self.facts.status

    @property
    def is_unproven(self) -> bool:
        """Every check has run and found nothing worse, but not every one has passed."""
        attempt = self.latest
        if not (attempt and attempt.result and self.policy.checks) or self.facts.verified:
            return False
        found = [verification.id for verification in attempt.verifications.values()]
        return self.passes(attempt.result.id, found, or_unproven=True)

    @property
    def updated_at(self) -> int:
        return max(record.at for record in self.counted.values())

    @cached_property
    def out(self) -> set[str]:
        """The workers who declined, gave up or were relieved."""
        declined = {r.signer for r in self.all(wire.Result) if r.body.assignment is None}
        gone = (a for a in self.attempts if a.ending and not self.was_sent_back(a))
        return declined | {attempt.worker for attempt in gone}

    @staticmethod
    def was_sent_back(attempt: Attempt) -> bool:
        ending = attempt.ending and attempt.ending.body
        return isinstance(ending, wire.Decision) and ending.result is not None

    @cached_property
    def bids(self) -> dict[str, Record[wire.Bid]]:
        """Each worker's last."""
        return {bid.signer: bid for bid in self.all(wire.Bid)}

    @property
    def standing_bids(self) -> list[Record[wire.Bid]]:
        return [bid for worker, bid in self.bids.items() if worker not in self.out]

    @property
    def yet_to_bid(self) -> list[str]:
        return [w for w in self.policy.workers if w not in self.bids and w not in self.out]

    def recommendation(self, matcher: str, attempt: int) -> Record[wire.Recommendation] | None:
        """The one that ranks the most standing bids. A bid that was made again is a new one."""
        standing = {bid.id for bid in self.standing_bids}

        def reach(advice: Record[wire.Recommendation]) -> tuple[int, str]:
            return sum(ranked.bid in standing for ranked in advice.body.ranking), advice.id

        made = self.all(wire.Recommendation)
        fitting = [r for r in made if r.signer == matcher and r.body.attempt == attempt]
        return max(fitting, key=reach, default=None)

    @cached_property
    def stamps(self) -> list[Record[wire.Stamp]]:
        """One for each attestor and subject, whose evidence still stands."""
        standing = (
            stamp
            for stamp in self.all(wire.Stamp)
            if self.withdrawn.isdisjoint([stamp.id, *stamp.body.verifications])
        )
        return list({(stamp.signer, stamp.body.subject): stamp for stamp in standing}.values())

    @property
    def inheritance(self) -> Record[wire.Inheritance] | None:
        """The one that the next attempt starts from, if it changes anything."""
        return next((one for one in self.all(wire.Inheritance)[-1:] if one.body.artifacts), None)

    @property
    def inherited(self) -> Artifact | None:
        """The patch to the snapshot that the latest attempt started from, or the first will."""
        if self.latest is None:
            return self.inheritance.body.artifacts[0] if self.inheritance else None
        cited = self.latest.assignment.body.inheritance
        return first(self.get(cited, wire.Inheritance).body.artifacts, "patch") if cited else None

    def linked(self, relation: wire.Relation) -> list[str]:
        links = self.all(wire.Link)
        return list(dict.fromkeys(x.body.other for x in links if x.body.relation == relation))

    def delegates(self, permission: wire.Permission, now: float) -> dict[str, str]:
        """Each delegate's key, and the id of its delegation."""
        granted = self.delegations.values()
        return {d.body.delegate: d.id for d in granted if self.covers(d, permission, now)}

    def _progress(self, verified: bool) -> Status:
        if (attempt := self.live) is None:
            return "exhausted" if len(self.attempts) >= self.policy.attempts else "open"
        if attempt.contested:
            return "conflict"
        if attempt.result is None:
            return "assigned"
        return "verified" if verified else "failed" if attempt.having("failed") else "completed"

    def _attempt(self, rivals: list[Record[wire.Assignment]]) -> Attempt:
        final = self.final.body.cites() if self.final else []
        every = self.all(wire.Verification)
        checked = {v.body.result for v in every}

        def standing(record: Record[Any]) -> tuple[bool, bool, str]:
            """A rival that is signed later does not displace what was accepted or checked."""
            return record.id not in final, record.id not in checked, record.id

        assignment = min(rivals, key=standing)
        ids = {rival.id for rival in rivals}
        results = [r for r in self.all(wire.Result) if r.body.assignment == assignment.id]
        result = min(results, key=standing, default=None)
        verifications: dict[wire.Check, Record[wire.Verification]] = {}
        for v in sorted(every, key=lambda v: _WORST_FIRST.index(v.body.verdict)):
            if result and v.body.result == result.id and v.id not in self.withdrawn:
                verifications.setdefault(wire.Check(name=v.body.check, verifier=v.signer), v)
        possible: list[Record[Any]] = [*self.all(wire.Decision), *([result] if result else [])]
        ending = next((record for record in possible if ends_attempt(record.body) in ids), None)
        return Attempt(assignment, len(rivals) > 1, result, verifications, ending)


def fold(task: Record[wire.Task], records: Iterable[Record[Any]]) -> TaskState:
    """`records` may hold anything: the task's own and the delegations are picked out."""
    records = [task, *records]
    granted = sorted((r for r in records if isinstance(r.body, wire.Delegation)), key=str)
    state = TaskState(task, {record.id: record for record in granted})
    state.records = in_order(record for record in records if record.task == task.id)
    for record in state.records:
        if reason := objection(state, record):
            state.ignored[record.id] = reason
        else:
            state.counted[record.id] = record
            state._by_kind[type(record.body)].append(record)
    return state
