"""The two matchers. Each ranks bids on this box's evidence, and gives its reasons."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from apsw import Connection

from agentbox.api import work_records as wire
from agentbox.api.work_evidence import Trust
from agentbox.work.model.describe import counted, span
from agentbox.work.model.records import Record, owner_of
from agentbox.work.model.state import TaskState
from agentbox.work.store import queries, task_index
from agentbox.work.trust import score


class Candidate(NamedTuple):
    worker: str
    trust: Trust
    domains: dict[str, tuple[str, ...]]
    """What it has declared."""
    load: int
    of_the_owner: bool
    estimate: int | None = None


class ScoreTerm(NamedTuple):
    name: str
    points: float
    reason: str


def candidate(
    db: Connection, state: TaskState, worker: str, bid: wire.Bid | None, without: str | None = None
) -> Candidate:
    task = state.task
    participant = queries.head(db, wire.Participant, worker)
    return Candidate(
        worker,
        score.in_task(db, task.body, worker, without),
        participant.body.capabilities.get("worker", {}) if participant else {},
        task_index.load(db, worker, apart_from=task.id),
        of_the_owner=queries.operator_of(db, worker) == owner_of(task.body.space),
        estimate=bid.estimate_seconds if bid else None,
    )


def rank(
    db: Connection,
    state: TaskState,
    bids: Sequence[Record[wire.Bid]],
    matcher: wire.Matcher,
    without: str | None = None,
) -> list[wire.Ranked]:
    task = state.task.body
    rivals = {bid.id: candidate(db, state, bid.signer, bid.body, without) for bid in bids}
    ranking = []
    for bid, one in rivals.items():
        parts = _SCORERS[matcher](task, one, list(rivals.values()))
        obstacle = unfit(task, one) or (_below_floor(one) if matcher == "speed-first" else None)
        ranking.append(
            wire.Ranked(
                bid=bid,
                worker=one.worker,
                eligible=obstacle is None,
                score=round(sum(part.points for part in parts), 4),
                parts={part.name: round(part.points, 4) for part in parts},
                reasons=tuple(filter(None, [obstacle, *(part.reason for part in parts)])),
            )
        )
    # The bid's id breaks a tie, which favours no worker from one task to the next.
    return sorted(ranking, key=lambda ranked: (not ranked.eligible, -ranked.score, ranked.bid))


def unfit(task: wire.Task, one: Candidate) -> str | None:
    """Why a candidate may not have the task, whichever matcher is asked."""
    if lacking := sorted(set(task.capabilities) - set(one.domains.get(task.domain, ()))):
        return f"ineligible: has not declared {', '.join(lacking)[:300]} for {task.domain}"
    if task.risk == "high" and not one.trust.labels:
        return f"ineligible: high risk needs the label {score.label_for(task.domain)}"
    if task.risk == "medium" and not (one.trust.verified or one.trust.labels or one.of_the_owner):
        return f"ineligible: medium risk needs verified work in {task.domain}"
    return None


def _below_floor(one: Candidate) -> str | None:
    if one.trust.failed > one.trust.verified:
        return "ineligible: below the quality floor, with more failed tasks than verified ones"
    return None


def _trust_first(task: wire.Task, one: Candidate, _: list[Candidate]) -> list[ScoreTerm]:
    known = one.trust
    label = score.label_for(task.domain)
    history = f"{counted(known.verified, 'verified task')} and {known.failed} failed"
    fits = task.domain in one.domains
    return [
        ScoreTerm("history", 0.7 * known.score, f"{history} in {task.domain}"),
        ScoreTerm(
            "labels", 0.2 * bool(known.labels), f"{'holds' if known.labels else 'lacks'} {label}"
        ),
        ScoreTerm("fit", 0.1 * fits, f"{'declares' if fits else 'does not declare'} {task.domain}"),
    ]


def _speed_first(_: wire.Task, one: Candidate, rivals: list[Candidate]) -> list[ScoreTerm]:
    def share_of_the_best(own: int | None, everyone: list[int | None]) -> float:
        return min(filter(None, everyone)) / own if own else 0

    estimate = one.estimate
    pace = one.trust.pace_seconds
    return [
        ScoreTerm("load", 0.3 / (1 + one.load), f"holds {counted(one.load, 'other task')}"),
        ScoreTerm(
            "estimate",
            0.5 * share_of_the_best(estimate, [other.estimate for other in rivals]),
            f"estimates {span(estimate)}" if estimate else "gives no estimate",
        ),
        ScoreTerm(
            "pace",
            0.2 * share_of_the_best(pace, [other.trust.pace_seconds for other in rivals]),
            f"usually takes {span(pace)}" if pace else "has no known pace",
        ),
    ]


_SCORERS: dict[wire.Matcher, Callable[[wire.Task, Candidate, list[Candidate]], list[ScoreTerm]]] = {
    "trust-first": _trust_first,
    "speed-first": _speed_first,
}
