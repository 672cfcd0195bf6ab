"""The two matchers. Each ranks bids on this box's evidence, and gives its reasons."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from apsw import Connection

from agentbox.api import work_records as said
from agentbox.api.work_evidence import Trust
from agentbox.work.model.describe import counted, span
from agentbox.work.model.records import Record, owner_of
from agentbox.work.model.state import Story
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


class Part(NamedTuple):
    name: str
    points: float
    reason: str


def candidate(
    db: Connection, story: Story, worker: str, bid: said.Bid | None, without: str | None = None
) -> Candidate:
    task, participant = story.task, queries.head(db, said.Participant, worker)
    judge = score.Judge(owner_of(task.body.space), story.policy)
    return Candidate(
        worker,
        score.assess(db, judge, worker, task.body.domain, without=without),
        participant.body.capabilities.get("worker", {}) if participant else {},
        task_index.load(db, worker, apart_from=task.id),
        of_the_owner=queries.operator_of(db, worker) == judge.owner,
        estimate=bid.estimate_seconds if bid else None,
    )


def rank(
    db: Connection,
    story: Story,
    bids: Sequence[Record[said.Bid]],
    matcher: said.Matcher,
    *,
    without: str | None = None,
) -> list[said.Ranked]:
    task = story.task.body
    field = {bid.id: candidate(db, story, bid.signer, bid.body, without) for bid in bids}
    ranking = []
    for bid, one in field.items():
        parts = _WEIGHERS[matcher](task, one, list(field.values()))
        bar = unfit(task, one) or (_below_floor(one) if matcher == "speed-first" else None)
        ranking.append(
            said.Ranked(
                bid=bid,
                worker=one.worker,
                eligible=bar is None,
                score=round(sum(part.points for part in parts), 4),
                parts={part.name: round(part.points, 4) for part in parts},
                reasons=tuple(filter(None, [bar, *(part.reason for part in parts)])),
            )
        )
    # The bid's id breaks a tie, which favours no worker from one task to the next.
    return sorted(ranking, key=lambda ranked: (not ranked.eligible, -ranked.score, ranked.bid))


def unfit(task: said.Task, one: Candidate) -> str | None:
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


def _trust_first(task: said.Task, one: Candidate, _: list[Candidate]) -> list[Part]:
    known, label = one.trust, score.label_for(task.domain)
    history = f"{counted(known.verified, 'verified task')} and {known.failed} failed"
    fits = task.domain in one.domains
    return [
        Part("history", 0.7 * known.score, f"{history} in {task.domain}"),
        Part("labels", 0.2 * bool(known.labels), f"{'holds' if known.labels else 'lacks'} {label}"),
        Part("fit", 0.1 * fits, f"{'declares' if fits else 'does not declare'} {task.domain}"),
    ]


def _speed_first(_: said.Task, one: Candidate, field: list[Candidate]) -> list[Part]:
    def beside_the_fastest(own: int | None, everyone: list[int | None]) -> float:
        return min(filter(None, everyone)) / own if own else 0

    estimate, pace = one.estimate, one.trust.pace_seconds
    return [
        Part("load", 0.3 / (1 + one.load), f"holds {counted(one.load, 'other task')}"),
        Part(
            "estimate",
            0.5 * beside_the_fastest(estimate, [other.estimate for other in field]),
            f"estimates {span(estimate)}" if estimate else "gives no estimate",
        ),
        Part(
            "pace",
            0.2 * beside_the_fastest(pace, [other.trust.pace_seconds for other in field]),
            f"usually takes {span(pace)}" if pace else "has no known pace",
        ),
    ]


_WEIGHERS: dict[said.Matcher, Callable[[said.Task, Candidate, list[Candidate]], list[Part]]] = {
    "trust-first": _trust_first,
    "speed-first": _speed_first,
}
