"""Whose move it is in a task. Each move of one of a box's own keys becomes a Handling there."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from agentbox.api import work_records as wire
from agentbox.work.model.records import Record
from agentbox.work.model.state import Attempt, TaskState

Kind = Literal[
    "inherit", "bid", "rank", "assign", "work", "verify", "judge", "review", "stamp", "label", "pay"
]
BY_THE_BOX: tuple[Kind, ...] = ("inherit", "judge", "pay")
"""The policy leaves the requester no choice in these, so the box makes them."""


class Move(NamedTuple):
    key: str
    kind: Kind
    cue: str = ""
    """What it answers. With another cue it is another move."""


def moves(state: TaskState, now: float) -> Iterator[Move]:
    policy = state.policy
    attempt = state.live
    if state.status == "open":
        yield from _matching(state, now)
    elif state.status in ("exhausted", "conflict"):
        yield from _review(state, now)
    elif attempt and attempt.result:
        yield from _checking(state, attempt, attempt.result, now)
    elif attempt:
        yield Move(attempt.worker, "work", attempt.assignment.id)

    yield from (Move(key, "stamp") for key in policy.attestors if stampable(state, key))
    if any(stamp.body.assessment == "verified" for stamp in state.stamps):
        yield from (Move(labeler, "label") for labeler in policy.labelers)
    if state.facts.accepted and state.task.body.reward_sats and not state.facts.paid:
        yield Move(state.task.signer, "pay")


def stampable(state: TaskState, attestor: str) -> dict[str, list[Record[wire.Verification]]]:
    """The verifications on which an attestor has yet to stamp each worker of a finished task."""
    if not state.final and state.status != "exhausted":
        return {}
    found = {
        attempt.worker: faults
        for attempt in state.attempts
        if (faults := [v for v in attempt.having("failed") if not v.body.unproven])
    }
    if (attempt := state.latest) and (state.facts.verified or state.is_unproven):
        if state.facts.verified or state.facts.accepted:
            found.pop(attempt.worker, None)
        if state.facts.verified and state.facts.accepted:
            found[attempt.worker] = attempt.having("passed")
    stamped = (stamp.body.subject for stamp in state.all(wire.Stamp) if stamp.signer == attestor)
    for key in (*stamped, attestor, state.task.signer):  # Work that one sets oneself earns nothing.
        found.pop(key, None)
    return {w: evidence for w, evidence in found.items() if all(v.signer != w for v in evidence)}


def choice(state: TaskState) -> tuple[str, str | None, str | None] | None:
    """The worker, bid and recommendation that the coordinator's next assignment would name."""
    if (last := state.latest) and state.was_sent_back(last):
        return last.worker, last.assignment.body.bid, last.assignment.body.recommendation
    for matcher in state.policy.matchers[:1]:
        if advice := state.recommendation(matcher, len(state.attempts) + 1):
            for ranked in advice.body.ranking:
                if ranked.eligible and ranked.worker not in state.out:
                    return ranked.worker, ranked.bid, advice.id
    return None


def _matching(state: TaskState, now: float) -> Iterator[Move]:
    policy = state.policy
    number = len(state.attempts) + 1
    chosen = choice(state)
    if chosen:
        yield Move(policy.coordinator, "assign", str(number))
    if state.latest and state.was_sent_back(state.latest):
        return
    yield from (Move(worker, "bid") for worker in state.yet_to_bid)
    bids = {bid.id for bid in state.standing_bids}
    unranked = False
    for matcher in policy.matchers:
        advice = state.recommendation(matcher, number)
        if bids - {ranked.bid for ranked in (advice.body.ranking if advice else ())}:
            unranked = True
            yield Move(matcher, "rank", f"{number}:{len(state.yet_to_bid)}")
    if (policy.workers or state.attempts) and not (chosen or unranked or state.yet_to_bid):
        yield from _review(state, now)


def _checking(
    state: TaskState, attempt: Attempt, result: Record[wire.Result], now: float
) -> Iterator[Move]:
    policy = state.policy
    due = {check.verifier for check in policy.checks if check not in attempt.verifications}
    own_work = result.signer in due and not policy.self_verification
    if attempt.having("failed"):
        yield Move(state.task.signer, "judge", f"{result.id} failed")
    elif due and not own_work:
        yield from (Move(verifier, "verify", result.id) for verifier in sorted(due))
    elif state.facts.verified or state.is_unproven or (policy.human_approval and not policy.checks):
        yield Move(state.task.signer, "judge", result.id)
    else:
        yield from _review(state, now)


def _review(state: TaskState, now: float) -> Iterator[Move]:
    cue = f"{state.status} {len(state.attempts)}"
    for key in dict.fromkeys([state.task.signer, *state.delegates("task.accept", now)]):
        yield Move(key, "review", cue)
