"""A task's records in plain words. What a signer wrote is quoted, so it cannot pass for ours."""

import time
from collections.abc import Callable
from typing import Any

from agentbox.api import work_records as said
from agentbox.api.work import Step
from agentbox.governance.action import quoted
from agentbox.times import utc
from agentbox.work.model.next_steps import moves
from agentbox.work.model.records import Record, short
from agentbox.work.model.state import Story

Namer = Callable[[str], str]
QUOTED_CHARACTERS = 300
_AWAITED = {
    "bid": "a bid from {}",
    "rank": "a recommendation from {}",
    "assign": "an assignment by {}",
    "work": "a result from {}",
    "verify": "a verification by {}",
    "judge": "a decision by {}",
    "review": "a decision by {}",
    "stamp": "a stamp from {}",
    "pay": "the reward from {}",
}
_OUTCOMES = {"completed": "completed it", "declined": "declined it", "unresolved": "gave up"}
_RULINGS = {
    "accept": "accepted the work",
    "rework": "sent it back",
    "cancel": "cancelled it",
    "close": "closed it, unverified",
}


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def span(seconds: int) -> str:
    units = ((86400, "day"), (3600, "hour"), (60, "minute"))
    size, unit = next((pair for pair in units if seconds >= 2 * pair[0]), (1, "second"))
    return counted(round(seconds / size), unit)


def quote(text: str) -> str:
    return quoted(text[:QUOTED_CHARACTERS] + ("…" if text[QUOTED_CHARACTERS:] else ""))


def stranger(participant: Record[said.Participant]) -> str:
    """Anyone can take any name, so it comes with the start of its operator's key."""
    return f"{participant.body.name}@{participant.body.operator[:8]}"


def step(record: Record[Any], name: Namer, story: Story | None = None) -> Step:
    return Step(
        id=record.id,
        task=record.task,
        kind=record.noun,
        role=record.body.role,
        signer=record.signer,
        name=name(record.signer),
        at=record.at,
        text=f"{name(record.signer)} {_deed(record, name, story)}",
        artifacts=record.body.files(),
        ignored=story.ignored.get(record.id) if story else None,
    )


def steps(story: Story, name: Namer) -> list[Step]:
    return [step(record, name, story) for record in story.records]


def summary(story: Story, name: Namer) -> str:
    task, facts, attempt = story.task, story.facts, story.latest
    standing = said.standing(facts.status, facts.verified)
    text = f"{quote(task.body.title)}, posted by {name(task.signer)}, is {standing}."
    if attempt and facts.completed:
        text += (
            f" {name(attempt.worker)} completed it at attempt {attempt.assignment.body.attempt}."
        )
    elif attempt and story.live:
        text += f" {name(attempt.worker)} holds it."
    if failed := sum(bool(earlier.having("failed")) for earlier in story.attempts):
        text += f" {counted(failed, 'attempt')} failed a check."
    if facts.verified:
        text += f" It passed {' and '.join(sorted({c.name for c in story.policy.checks}))}."
    return text + (f" {counted(task.body.reward_sats, 'sat')} paid." if facts.paid else "")


def verified(story: Story, name: Namer) -> list[str]:
    return [
        f"{v.body.check} passed at attempt {attempt.assignment.body.attempt}, run by "
        f"{name(v.signer)} on {', '.join(map(short, v.body.checked))}"
        for attempt in story.attempts
        for v in attempt.having("passed")
    ]


def awaited(story: Story, name: Namer) -> list[str]:
    due = (move for move in moves(story, time.time()) if move.kind in _AWAITED)
    return list(dict.fromkeys(_AWAITED[move.kind].format(name(move.key)) for move in due))


def doubts(story: Story, name: Namer) -> list[str]:
    found = [
        f"two assignments for attempt {n}" for n, a in enumerate(story.attempts, 1) if a.contested
    ]
    if story.status in ("accepted", "closed") and not story.facts.verified:
        found.append("no check has passed, so it earns no stamp")
    disputes = filter(story.is_dispute, story.all(said.Retraction))
    return found + [f"{name(d.signer)} disputes {story.counted[d.body.target]}" for d in disputes]


def _saying(text: str) -> str:
    return f": {quote(text)}" if text else ""


def _deed(record: Record[Any], name: Namer, story: Story | None) -> str:
    return _of_the_task(record.body, name) or _of_the_evidence(record, name, story)


def _of_the_task(body: said.Body, name: Namer) -> str | None:
    match body:
        case said.Task():
            reward = f" for {counted(body.reward_sats, 'sat')}" if body.reward_sats else ""
            return f"posted {quote(body.title)} in {body.domain}{reward}"
        case said.Link():
            how = {"parent": "part of", "blocks": "blocked by"}.get(body.relation, "found during")
            return f"marked it as {how} {short(body.other)}"
        case said.Bid():
            estimate = (
                f", estimating {span(body.estimate_seconds)}" if body.estimate_seconds else ""
            )
            return f"bid{estimate}{_saying(body.approach)}"
        case said.Recommendation():
            places = (
                f"{name(r.worker)} ({f'{r.score:.2f}' if r.eligible else 'ineligible'})"
                for r in body.ranking
            )
            why = "; ".join(body.ranking[0].reasons) if body.ranking else ""
            return f"ranked {', '.join(places)}{_saying(why)}"
        case said.Assignment():
            return f"assigned attempt {body.attempt} to {name(body.worker)}"
        case said.Note():
            return f"noted{_saying(body.text)}"
        case said.Result():
            files = "".join(f" [{a.role} {short(a.sha256)}]" for a in body.artifacts)
            return f"{_OUTCOMES[body.outcome]}{files}{_saying(body.text)}"
        case said.Decision():
            how = " with a human's approval" if body.approval else ""
            how += " as a delegate" if body.delegation else ""
            return f"{_RULINGS[body.ruling]}{how}{_saying(body.reason)}"
    return None


def _of_the_evidence(record: Record[Any], name: Namer, story: Story | None) -> str:
    match body := record.body:
        case said.Verification():
            log = "".join(f" [{a.role} {short(a.sha256)}]" for a in body.artifacts)
            return f"found {body.check} {body.verdict}{log}{_saying(body.reason)}"
        case said.Stamp():
            return f"stamped {name(body.subject)} as {body.assessment} in {body.domain}"
        case said.Settlement():
            return f"paid {name(body.payee)} {counted(body.sats, 'sat')} by {quote(body.rail)}"
        case said.Label():
            until = utc(body.valid_until)
            return f"labelled {name(body.subject)} {quote(body.label)} until {until}"
        case said.Retraction():
            disputes = story and record.id in story.counted and story.is_dispute(record)
            verb = "disputed" if disputes else "retracted"
            return f"{verb} {short(body.target)}{_saying(body.reason)}"
        case said.Delegation(revokes=str(revoked)):
            return f"revoked delegation {short(revoked)}"
        case said.Delegation():
            rights = " and ".join(body.permissions)
            return f"delegated {rights} to {name(body.delegate)} until {utc(body.until)}"
    return f"signed a {record.noun}"
