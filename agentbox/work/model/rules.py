"""Whether a record counts under its task's policy.

A rule looks only at the record and at what it cites, so a record that counts on one box counts on
every box, whatever else has arrived there.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from agentbox.api import work_records as wire
from agentbox.api.work_records import RISKS, Body
from agentbox.work.model.records import Record, noun, owner_of, short

B = TypeVar("B", bound=Body)


class Ignored(Exception):
    """The reason why a record changes nothing."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Ignored(reason)


@dataclass
class TaskRecords:
    """A task, the delegations in its space, and those of its records that count."""

    task: Record[wire.Task]
    delegations: dict[str, Record[wire.Delegation]]
    counted: dict[str, Record[Any]] = field(default_factory=dict)

    @property
    def policy(self) -> wire.Policy:
        return self.task.body.policy

    @property
    def deciders(self) -> set[str]:
        return {self.task.signer, owner_of(self.task.body.space)}

    @property
    def is_informal(self) -> bool:
        """It has no check, approval or reward, so its holder may close it."""
        return not (self.policy.checks or self.policy.human_approval or self.task.body.reward_sats)

    def get(self, record_id: str | None, kind: type[B]) -> Record[B]:
        found = self.counted.get(record_id or "")
        if found is None or not isinstance(found.body, kind):
            which = f"{noun(kind)} {short(record_id)}" if record_id else noun(kind)
            raise Ignored(f"the {which} that it needs is missing or does not count")
        return found

    def digests(self, result: wire.Result) -> tuple[str, ...]:
        given = self.given_with(self.get(result.assignment, wire.Assignment).body)
        return tuple(artifact.sha256 for artifact in (*given, *result.artifacts))

    def given_with(self, assignment: wire.Assignment) -> tuple[wire.Artifact, ...]:
        """The task's artifacts, and then the patch that it inherits from its blockers, if any."""
        inherited = assignment.inheritance and self.get(assignment.inheritance, wire.Inheritance)
        return (*self.task.body.artifacts, *(inherited.body.artifacts if inherited else ()))

    def covers(
        self, granted: Record[wire.Delegation], permission: wire.Permission, at: float
    ) -> bool:
        terms = granted.body
        task = self.task.body
        ends = [
            other.body.until
            for other in self.delegations.values()
            if other.body.revokes == granted.id and other.signer == granted.signer
        ]
        return (
            not terms.revokes
            and granted.signer in self.deciders
            and permission in terms.permissions
            and terms.space == task.space
            and (not terms.domains or task.domain in terms.domains)
            and RISKS.index(task.risk) <= RISKS.index(terms.risk)
            and at <= min([terms.until, *ends])
        )

    def delegated(
        self, record: Record[wire.Assignment] | Record[wire.Decision], permission: wire.Permission
    ) -> bool:
        granted = self.delegations.get(record.body.delegation or "")
        return bool(
            granted
            and granted.body.delegate == record.signer
            and self.covers(granted, permission, record.at)
        )

    def passes(
        self, result: str, verifications: Iterable[str], *, or_unproven: bool = False
    ) -> bool:
        """Whether these show that a result passed every required check."""
        passed = {
            wire.Check(name=v.body.check, verifier=v.signer)
            for v in (self.get(i, wire.Verification) for i in verifications)
            if v.body.result == result
            and (v.body.verdict == "passed" or (or_unproven and is_unproven(v.body)))
        }
        return passed >= set(self.policy.checks)


def is_unproven(verification: wire.Verification) -> bool:
    return verification.verdict == "inconclusive" and verification.unproven


def objection(known: TaskRecords, record: Record[Any]) -> str | None:
    try:
        _RULES[type(record.body)](known, record)
    except Ignored as reason:
        return str(reason)
    return None


def _link(known: TaskRecords, link: Record[wire.Link]) -> None:
    require(link.signer in known.deciders, "only the requester or the space's owner links a task")


def _inheritance(known: TaskRecords, record: Record[wire.Inheritance]) -> None:
    require(record.signer == known.task.signer, "only the requester says what a task starts from")
    require(all(a.role == "patch" for a in record.body.artifacts), "its artifact is no patch")


def _bid(known: TaskRecords, bid: Record[wire.Bid]) -> None:
    require(bid.signer in known.policy.workers, "the task is not offered to its signer")


def _recommendation(known: TaskRecords, record: Record[wire.Recommendation]) -> None:
    require(record.signer in known.policy.matchers, "its signer is not a matcher of this task")
    for ranked in record.body.ranking:
        require(known.get(ranked.bid, wire.Bid).signer == ranked.worker, "it misnames a bidder")


def _assignment(known: TaskRecords, record: Record[wire.Assignment]) -> None:
    body = record.body
    require(
        record.signer == known.policy.coordinator or known.delegated(record, "task.assign"),
        "its signer is neither the task's coordinator nor a delegate",
    )
    allowed = known.policy.attempts
    require(body.attempt <= allowed, f"the task allows {allowed} attempts")
    if body.inheritance:
        known.get(body.inheritance, wire.Inheritance)
    if body.bid:
        require(known.get(body.bid, wire.Bid).signer == body.worker, "the bid is another worker's")
    if body.recommendation:
        ranking = known.get(body.recommendation, wire.Recommendation).body.ranking
        fit = any(ranked.bid == body.bid and ranked.eligible for ranked in ranking)
        require(fit, "the recommendation does not find that bid eligible")
    if body.attempt > 1:
        ending = known.counted.get(body.after or "")
        ended = ending and ends_attempt(ending.body)
        before = ended and known.get(ended, wire.Assignment).body.attempt
        require(before == body.attempt - 1, "it does not follow the end of the attempt before")


def ends_attempt(body: Body) -> str | None:
    """The assignment that a record ends while leaving its task open."""
    match body:
        case wire.Decision(ruling="rework") | wire.Result(outcome="declined" | "unresolved"):
            return body.assignment
    return None


def _note(known: TaskRecords, note: Record[wire.Note]) -> None:
    require(not note.body.edit or note.signer == known.task.signer, "only the requester edits")
    if note.signer not in known.deciders:
        holder = known.get(note.body.assignment, wire.Assignment).body.worker
        require(note.signer == holder, "its signer does not hold the task")


def _result(known: TaskRecords, result: Record[wire.Result]) -> None:
    body = result.body
    if body.assignment is None and body.outcome == "declined":
        require(result.signer in known.policy.workers, "the task is not offered to its signer")
        return
    holder = known.get(body.assignment, wire.Assignment).body.worker
    require(result.signer == holder, "its signer does not hold the task")
    require(body.outcome != "completed" or body.artifacts, "completed work needs an artifact")
    require(sum(a.role == "patch" for a in body.artifacts) < 2, "a result has one patch at most")


def _verification(known: TaskRecords, record: Record[wire.Verification]) -> None:
    body = record.body
    result = known.get(record.body.result, wire.Result)
    check = wire.Check(name=body.check, verifier=record.signer)
    require(check in known.policy.checks, "the task does not name its signer for that check")
    require(result.body.outcome == "completed", "there is no completed work to check")
    require(
        record.signer != result.signer or known.policy.self_verification,
        "nobody verifies their own work",
    )
    require(body.checked == known.digests(result.body), "it checked other artifacts")


def _decision(known: TaskRecords, record: Record[wire.Decision]) -> None:
    body = record.body
    holder = None
    if body.assignment or body.ruling in ("accept", "rework"):
        holder = known.get(body.assignment, wire.Assignment).body.worker
    if record.signer not in known.deciders:
        closes_own = body.ruling == "close" and record.signer == holder and known.is_informal
        require(
            closes_own or known.delegated(record, "task.accept"),
            "its signer is not the requester, the space's owner or a delegate",
        )
        if body.ruling == "accept":
            require(record.signer != holder, "a delegate does not accept its own work")
    if body.ruling == "accept":
        result = known.get(body.result, wire.Result)
        require(result.body.assignment == body.assignment, "the result is another attempt's")
        require(result.body.outcome == "completed", "there is no completed work to accept")
        passes = known.passes(result.id, body.verifications, or_unproven=True)
        require(passes, "a required check has not passed")
        approved = body.approval and record.signer == known.task.signer
        if known.policy.human_approval:
            require(approved, "the requester's operator must approve first")


def _stamp(known: TaskRecords, stamp: Record[wire.Stamp]) -> None:
    body = stamp.body
    evidence = [known.get(i, wire.Verification) for i in body.verifications]
    require(evidence, "it rests on no verification")
    require(body.domain == known.task.body.domain, "its domain is not the task's")
    require(
        body.subject not in (stamp.signer, known.task.signer, *(v.signer for v in evidence)),
        "nobody vouches for themselves",
    )
    for verification in evidence:
        worker = known.get(verification.body.result, wire.Result).signer
        require(worker == body.subject, "the work that was checked is another's")
    if body.assessment == "verified":
        require(known.passes(evidence[0].body.result, body.verifications), "a check did not pass")
    else:
        require(all(v.body.verdict == "failed" for v in evidence), "a check did not fail")


def _settlement(known: TaskRecords, record: Record[wire.Settlement]) -> None:
    body = record.body
    decision = known.get(record.body.decision, wire.Decision).body
    require(record.signer == known.task.signer, "only the requester settles")
    require(decision.ruling == "accept", "the work was not accepted")
    require(body.payee == known.get(decision.result, wire.Result).signer, "it pays another key")
    require(body.sats == known.task.body.reward_sats, "it is not the task's reward")


def _retraction(known: TaskRecords, record: Record[wire.Retraction]) -> None:
    target = known.counted.get(record.body.target)
    require(
        target and isinstance(target.body, RETRACTABLE),
        "it names no stamp, label or verification of this task",
    )


def _label(known: TaskRecords, label: Record[wire.Label]) -> None:
    require(label.signer in known.policy.labelers, "its signer is not a labeler of this task")


RETRACTABLE = (wire.Stamp, wire.Label, wire.Verification)
_RULES: dict[type, Callable[[TaskRecords, Any], None]] = {
    wire.Task: lambda *_: None,
    wire.Link: _link,
    wire.Inheritance: _inheritance,
    wire.Bid: _bid,
    wire.Recommendation: _recommendation,
    wire.Assignment: _assignment,
    wire.Note: _note,
    wire.Result: _result,
    wire.Verification: _verification,
    wire.Decision: _decision,
    wire.Stamp: _stamp,
    wire.Settlement: _settlement,
    wire.Retraction: _retraction,
    wire.Label: _label,
}
