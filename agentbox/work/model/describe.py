"""A task's records in plain words. What a signer wrote is quoted, so it cannot pass for ours."""

import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from agentbox.api import work_records as wire
from agentbox.api.work import Step
from agentbox.clip import shortened
from agentbox.governance.action import quoted
from agentbox.times import utc
from agentbox.work.model.next_steps import moves
from agentbox.work.model.records import Record, short
from agentbox.work.model.rules import is_unproven
from agentbox.work.model.state import TaskState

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
    return quoted(shortened(" ".join(text.split()), QUOTED_CHARACTERS))


def stranger(participant: Record[wire.Participant]) -> str:
    """Anyone can take any name, so it comes with the start of its operator's key."""
    return f"{participant.body.name}@{participant.body.operator[:8]}"


def step(record: Record[Any], name: Namer, state: TaskState | None = None) -> Step:
    action = _of_the_task(record.body, name) or _of_the_evidence(record, name, state)
    is_automatic = isinstance(record.body, wire.Decision) and record.body.automatic
    actor = f"{name(record.signer)}'s box" if is_automatic else name(record.signer)
    return Step(
        id=record.id,
        task=record.task,
        kind=record.noun,
        role=record.body.role,
        signer=record.signer,
        name=name(record.signer),
        at=record.at,
        text=f"{actor} {action}",
        artifacts=record.body.files(),
        ignored=state.ignored.get(record.id) if state else None,
    )


def steps(state: TaskState, name: Namer) -> list[Step]:
    return [step(record, name, state) for record in state.records]


def summary(state: TaskState, name: Namer) -> str:
    task = state.task
    facts = state.facts
    attempt = state.latest
    standing = wire.standing(facts.status, facts.verified)
    text = f"{quote(state.body.title)}, posted by {name(task.signer)}, is {standing}."
    if attempt and facts.completed:
        text += f" {name(attempt.worker)} completed it at attempt {attempt.number}."
    elif attempt and state.live:
        text += f" {name(attempt.worker)} holds it."
    if failed := sum(bool(earlier.having("failed")) for earlier in state.attempts):
        text += f" {counted(failed, 'attempt')} failed a check."
    if facts.verified:
        text += f" It passed {' and '.join(sorted({c.name for c in state.policy.checks}))}."
    return text + (f" {counted(task.body.reward_sats, 'sat')} paid." if facts.paid else "")


def verified(state: TaskState, name: Namer) -> list[str]:
    return [
        f"{v.body.check} passed at attempt {attempt.number}, run by "
        f"{name(v.signer)} on {', '.join(map(short, v.body.checked))}"
        for attempt in state.attempts
        for v in attempt.having("passed")
    ]


def awaited(state: TaskState, name: Namer) -> list[str]:
    due = (move for move in moves(state, time.time()) if move.kind in _AWAITED)
    return list(dict.fromkeys(_AWAITED[move.kind].format(name(move.key)) for move in due))


def doubts(state: TaskState, name: Namer) -> list[str]:
    found = [f"two assignments for attempt {a.number}" for a in state.attempts if a.contested]
    if state.status in ("accepted", "closed") and not state.facts.verified:
        found.append("no check has passed, so it earns no stamp")
    disputes = filter(state.is_dispute, state.all(wire.Retraction))
    return found + [f"{name(d.signer)} disputes {state.counted[d.body.target]}" for d in disputes]


def _saying(text: str) -> str:
    return f": {quote(text)}" if text else ""


def _edited(edit: wire.Edit) -> str:
    given = ((field, new) for field, new in asdict(edit).items() if new is not None)
    return "changed " + ", ".join(f"the {field} to {quote(str(new))}" for field, new in given)


def _files(body: wire.Body) -> str:
    return "".join(f" [{a.role} {short(a.sha256)}]" for a in body.files())


def _of_the_task(body: wire.Body, name: Namer) -> str | None:
    match body:
        case wire.Task():
            reward = f" for {counted(body.reward_sats, 'sat')}" if body.reward_sats else ""
            return f"posted {quote(body.title)} in {body.domain}{reward}"
        case wire.Link():
            how = {"parent": "part of", "blocks": "blocked by"}.get(body.relation, "found during")
            return f"marked it as {how} {short(body.other)}"
        case wire.Inheritance():
            merged = f"merged in the results of {counted(len(body.blockers), 'blocker')}"
            return f"{merged}{_files(body)}{_saying(body.text)}"
        case wire.Bid():
            seconds = body.estimate_seconds
            estimate = f", estimating {span(seconds)}" if seconds else ""
            return f"bid{estimate}{_saying(body.approach)}"
        case wire.Recommendation():
            places = (
                f"{name(r.worker)} ({f'{r.score:.2f}' if r.eligible else 'ineligible'})"
                for r in body.ranking
            )
            why = "; ".join(body.ranking[0].reasons) if body.ranking else ""
            return f"ranked {', '.join(places)}{_saying(why)}"
        case wire.Assignment():
            return f"assigned attempt {body.attempt} to {name(body.worker)}"
        case wire.Note():
            return _edited(body.edit) if body.edit else f"noted{_saying(body.text)}"
        case wire.Result():
            return f"{_OUTCOMES[body.outcome]}{_files(body)}{_saying(body.text)}"
        case wire.Decision():
            how = " with a human's approval" if body.approval else ""
            how += " as a delegate" if body.delegation else ""
            return f"{_RULINGS[body.ruling]}{how}{_saying(body.reason)}"
    return None


def _of_the_evidence(record: Record[Any], name: Namer, state: TaskState | None) -> str:
    match body := record.body:
        case wire.Verification():
            verdict = "unproven" if is_unproven(body) else body.verdict
            return f"found {body.check} {verdict}{_files(body)}{_saying(body.reason)}"
        case wire.Stamp():
            return f"stamped {name(body.subject)} as {body.assessment} in {body.domain}"
        case wire.Settlement():
            return f"paid {name(body.payee)} {counted(body.sats, 'sat')} by {quote(body.rail)}"
        case wire.Label():
            until = utc(body.valid_until)
            return f"labelled {name(body.subject)} {quote(body.label)} until {until}"
        case wire.Retraction():
            disputes = state and record.id in state.counted and state.is_dispute(record)
            verb = "disputed" if disputes else "retracted"
            return f"{verb} {short(body.target)}{_saying(body.reason)}"
        case wire.Delegation(revokes=str(revoked)):
            return f"revoked delegation {short(revoked)}"
        case wire.Delegation():
            rights = " and ".join(body.permissions)
            return f"delegated {rights} to {name(body.delegate)} until {utc(body.until)}"
    return f"signed a {record.noun}"
