"""Whose move it is in a task. Each move of one of a box's own keys becomes a Handling there."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from agentbox.api import work_records as said
from agentbox.work.model.records import Record
from agentbox.work.model.state import Attempt, Story

Kind = Literal[
    "bid", "rank", "assign", "work", "verify", "judge", "review", "stamp", "label", "pay"
]
BY_THE_BOX: tuple[Kind, ...] = ("judge", "pay")
"""The policy leaves the requester no choice in these, so the box makes them."""


class Move(NamedTuple):
    key: str
    kind: Kind
    cue: str = ""
    """What it answers. With another cue it is another move."""


def moves(story: Story, now: float) -> Iterator[Move]:
    policy, attempt = story.policy, story.live
    if story.status == "open":
        yield from _matching(story, now)
    elif story.status in ("exhausted", "conflict"):
        yield from _review(story, now)
    elif attempt and attempt.result:
        yield from _checking(story, attempt, attempt.result, now)
    elif attempt:
        yield Move(attempt.worker, "work", attempt.assignment.id)

    for attestor in policy.attestors:
        stamped = {
            stamp.body.subject for stamp in story.all(said.Stamp) if stamp.signer == attestor
        }
        if set(merits(story)) - stamped - {attestor}:
            yield Move(attestor, "stamp")
    if any(stamp.body.assessment == "verified" for stamp in story.stamps):
        yield from (Move(labeler, "label") for labeler in policy.labelers)
    if story.facts.accepted and story.task.body.reward_sats and not story.facts.paid:
        yield Move(story.task.signer, "pay")


def merits(story: Story) -> dict[str, list[Record[said.Verification]]]:
    """The verifications on which each worker can be stamped, once the outcome is known."""
    if not story.final and story.status != "exhausted":
        return {}
    found = {
        attempt.worker: failed for attempt in story.attempts if (failed := attempt.having("failed"))
    }
    if (attempt := story.latest) and story.facts.verified:
        found.pop(attempt.worker, None)
        if story.facts.accepted:
            found[attempt.worker] = attempt.having("passed")
    found.pop(story.task.signer, None)  # Work that one sets oneself earns nothing.
    return {w: evidence for w, evidence in found.items() if all(v.signer != w for v in evidence)}


def choice(story: Story) -> tuple[str, str | None, str | None] | None:
    """The worker, bid and recommendation that the coordinator's next assignment would name."""
    if (last := story.latest) and story.was_sent_back(last):
        return last.worker, last.assignment.body.bid, last.assignment.body.recommendation
    for matcher in story.policy.matchers[:1]:
        if advice := story.recommendation(matcher, len(story.attempts) + 1):
            for ranked in advice.body.ranking:
                if ranked.eligible and ranked.worker not in story.out:
                    return ranked.worker, ranked.bid, advice.id
    return None


def _matching(story: Story, now: float) -> Iterator[Move]:
    policy, number, chosen = story.policy, len(story.attempts) + 1, choice(story)
    if chosen:
        yield Move(policy.coordinator, "assign", str(number))
    if story.latest and story.was_sent_back(story.latest):
        return
    yield from (Move(worker, "bid") for worker in story.yet_to_bid)
    bids, unranked = {bid.id for bid in story.standing_bids}, False
    for matcher in policy.matchers:
        advice = story.recommendation(matcher, number)
        if bids - {ranked.bid for ranked in (advice.body.ranking if advice else ())}:
            unranked = True
            yield Move(matcher, "rank", f"{number}:{len(story.yet_to_bid)}")
    if (policy.workers or story.attempts) and not (chosen or unranked or story.yet_to_bid):
        yield from _review(story, now)


def _checking(
    story: Story, attempt: Attempt, result: Record[said.Result], now: float
) -> Iterator[Move]:
    policy = story.policy
    due = {check.verifier for check in policy.checks if check not in attempt.verifications}
    own_work = result.signer in due and not policy.self_verification
    if attempt.having("failed"):
        yield Move(story.task.signer, "judge", f"{result.id} failed")
    elif due and not own_work:
        yield from (Move(verifier, "verify", result.id) for verifier in sorted(due))
    elif story.facts.verified or (policy.human_approval and not policy.checks):
        yield Move(story.task.signer, "judge", result.id)
    else:
        yield from _review(story, now)


def _review(story: Story, now: float) -> Iterator[Move]:
    cue = f"{story.status} {len(story.attempts)}"
    for key in dict.fromkeys([story.task.signer, *story.delegates("task.accept", now)]):
        yield Move(key, "review", cue)
