"""Whether a record counts under its task's policy.

A rule looks only at the record and at what it cites, so a record that counts on one box counts on
every box, whatever else has arrived there.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from agentbox.api import work_records as said
from agentbox.api.work_records import RISKS, Body
from agentbox.work.model.records import Record, noun, owner_of, short

B = TypeVar("B", bound=Body)


class Void(Exception):
    """The reason why a record changes nothing."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Void(reason)


@dataclass
class Case:
    """A task, the delegations in its space, and those of its records that count."""

    task: Record[said.Task]
    delegations: dict[str, Record[said.Delegation]]
    counted: dict[str, Record[Any]] = field(default_factory=dict)

    @property
    def policy(self) -> said.Policy:
        return self.task.body.policy

    @property
    def deciders(self) -> set[str]:
        return {self.task.signer, owner_of(self.task.body.space)}

    @property
    def is_informal(self) -> bool:
        """Nothing hangs on it, so its holder may close it."""
        return not (self.policy.checks or self.policy.human_approval or self.task.body.reward_sats)

    def get(self, record_id: str | None, kind: type[B]) -> Record[B]:
        found = self.counted.get(record_id or "")
        if found is None or not isinstance(found.body, kind):
            which = f"{noun(kind)} {short(record_id)}" if record_id else noun(kind)
            raise Void(f"the {which} that it needs is missing or does not count")
        return found

    def digests(self, result: said.Result) -> tuple[str, ...]:
        return tuple(a.sha256 for a in (*self.task.body.artifacts, *result.artifacts))

    def covers(
        self, granted: Record[said.Delegation], permission: said.Permission, at: float
    ) -> bool:
        terms, task = granted.body, self.task.body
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
        self, record: Record[said.Assignment] | Record[said.Decision], permission: said.Permission
    ) -> bool:
        granted = self.delegations.get(record.body.delegation or "")
        return bool(
            granted
            and granted.body.delegate == record.signer
            and self.covers(granted, permission, record.at)
        )

    def passes(self, result: str, verifications: Iterable[str]) -> bool:
        """Whether these show that a result passed every required check."""
        passed = {
            said.Check(name=v.body.check, verifier=v.signer)
            for v in (self.get(i, said.Verification) for i in verifications)
            if v.body.result == result and v.body.verdict == "passed"
        }
        return passed >= set(self.policy.checks)


def objection(case: Case, record: Record[Any]) -> str | None:
    try:
        _RULES[type(record.body)](case, record)
    except Void as void:
        return str(void)
    return None


def _link(case: Case, link: Record[said.Link]) -> None:
    require(link.signer in case.deciders, "only the requester or the space's owner links a task")


def _bid(case: Case, bid: Record[said.Bid]) -> None:
    require(bid.signer in case.policy.workers, "the task is not offered to its signer")


def _recommendation(case: Case, record: Record[said.Recommendation]) -> None:
    require(record.signer in case.policy.matchers, "its signer is not a matcher of this task")
    for ranked in record.body.ranking:
        require(case.get(ranked.bid, said.Bid).signer == ranked.worker, "it misnames a bidder")


def _assignment(case: Case, record: Record[said.Assignment]) -> None:
    body, policy = record.body, case.policy
    require(
        record.signer == policy.coordinator or case.delegated(record, "task.assign"),
        "its signer is neither the task's coordinator nor a delegate",
    )
    require(body.attempt <= policy.attempts, f"the task allows {policy.attempts} attempts")
    if body.bid:
        require(case.get(body.bid, said.Bid).signer == body.worker, "the bid is another worker's")
    if body.recommendation:
        ranking = case.get(body.recommendation, said.Recommendation).body.ranking
        fit = any(ranked.bid == body.bid and ranked.eligible for ranked in ranking)
        require(fit, "the recommendation does not find that bid eligible")
    if body.attempt > 1:
        ending = case.counted.get(body.after or "")
        ended = ending and ends_attempt(ending.body)
        before = ended and case.get(ended, said.Assignment).body.attempt
        require(before == body.attempt - 1, "it does not follow the end of the attempt before")


def ends_attempt(body: Body) -> str | None:
    """The assignment that a record ends while leaving its task open."""
    match body:
        case said.Decision(ruling="rework") | said.Result(outcome="declined" | "unresolved"):
            return body.assignment
    return None


def _note(case: Case, note: Record[said.Note]) -> None:
    if note.signer not in case.deciders:
        holder = case.get(note.body.assignment, said.Assignment).body.worker
        require(note.signer == holder, "its signer does not hold the task")


def _result(case: Case, result: Record[said.Result]) -> None:
    body = result.body
    if body.assignment is None and body.outcome == "declined":
        require(result.signer in case.policy.workers, "the task is not offered to its signer")
        return
    holder = case.get(body.assignment, said.Assignment).body.worker
    require(result.signer == holder, "its signer does not hold the task")
    require(body.outcome != "completed" or body.artifacts, "completed work needs an artifact")
    require(sum(a.role == "patch" for a in body.artifacts) < 2, "a result has one patch at most")


def _verification(case: Case, record: Record[said.Verification]) -> None:
    body, result = record.body, case.get(record.body.result, said.Result)
    check = said.Check(name=body.check, verifier=record.signer)
    require(check in case.policy.checks, "the task does not name its signer for that check")
    require(result.body.outcome == "completed", "there is no completed work to check")
    require(
        record.signer != result.signer or case.policy.self_verification,
        "nobody verifies their own work",
    )
    require(body.checked == case.digests(result.body), "it checked other artifacts")


def _decision(case: Case, record: Record[said.Decision]) -> None:
    body, policy = record.body, case.policy
    holder = None
    if body.assignment or body.ruling in ("accept", "rework"):
        holder = case.get(body.assignment, said.Assignment).body.worker
    if record.signer not in case.deciders:
        closes_own = body.ruling == "close" and record.signer == holder and case.is_informal
        require(
            closes_own or case.delegated(record, "task.accept"),
            "its signer is not the requester, the space's owner or a delegate",
        )
        if body.ruling == "accept":
            require(record.signer != holder, "a delegate does not accept its own work")
    if body.ruling == "accept":
        result = case.get(body.result, said.Result)
        require(result.body.assignment == body.assignment, "the result is another attempt's")
        require(result.body.outcome == "completed", "there is no completed work to accept")
        require(case.passes(result.id, body.verifications), "a required check has not passed")
        approved = body.approval and record.signer == case.task.signer
        require(
            approved or not policy.human_approval, "the requester's operator must approve first"
        )


def _stamp(case: Case, stamp: Record[said.Stamp]) -> None:
    body = stamp.body
    evidence = [case.get(i, said.Verification) for i in body.verifications]
    require(evidence, "it rests on no verification")
    require(body.domain == case.task.body.domain, "its domain is not the task's")
    require(
        body.subject not in (stamp.signer, case.task.signer, *(v.signer for v in evidence)),
        "nobody vouches for themselves",
    )
    for verification in evidence:
        worker = case.get(verification.body.result, said.Result).signer
        require(worker == body.subject, "the work that was checked is another's")
    if body.assessment == "verified":
        require(case.passes(evidence[0].body.result, body.verifications), "a check did not pass")
    else:
        require(all(v.body.verdict == "failed" for v in evidence), "a check did not fail")


def _settlement(case: Case, record: Record[said.Settlement]) -> None:
    body, decision = record.body, case.get(record.body.decision, said.Decision).body
    require(record.signer == case.task.signer, "only the requester settles")
    require(decision.ruling == "accept", "the work was not accepted")
    require(body.payee == case.get(decision.result, said.Result).signer, "it pays another key")
    require(body.sats == case.task.body.reward_sats, "it is not the task's reward")


def _retraction(case: Case, record: Record[said.Retraction]) -> None:
    target = case.counted.get(record.body.target)
    require(
        target and isinstance(target.body, RETRACTABLE),
        "it names no stamp, label or verification of this task",
    )


def _label(case: Case, label: Record[said.Label]) -> None:
    require(label.signer in case.policy.labelers, "its signer is not a labeler of this task")


RETRACTABLE = (said.Stamp, said.Label, said.Verification)
_RULES: dict[type, Callable[[Case, Any], None]] = {
    said.Task: lambda *_: None,
    said.Link: _link,
    said.Bid: _bid,
    said.Recommendation: _recommendation,
    said.Assignment: _assignment,
    said.Note: _note,
    said.Result: _result,
    said.Verification: _verification,
    said.Decision: _decision,
    said.Stamp: _stamp,
    said.Settlement: _settlement,
    said.Retraction: _retraction,
    said.Label: _label,
}
