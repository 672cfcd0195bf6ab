"""The box as matcher, coordinator, attestor and labeler."""

import asyncio
import time

from agentbox.api import work_records as said
from agentbox.storage.database import Transaction
from agentbox.work.actions import Acts
from agentbox.work.automation.steps import Clerk
from agentbox.work.model.next_steps import choice, merits
from agentbox.work.model.records import owner_of
from agentbox.work.model.state import Story
from agentbox.work.signers import Ring
from agentbox.work.store import pending_steps, queries
from agentbox.work.store.pending_steps import Handling
from agentbox.work.store.writer import Log
from agentbox.work.trust import ranking, score

LABEL_TASKS, LABEL_SCORE, LABEL_SECONDS = 3, 0.6, 90 * 86400


class Services:
    def __init__(self, ring: Ring, log: Log, acts: Acts, clerk: Clerk) -> None:
        self._ring, self._log, self._acts, self._clerk = ring, log, acts, clerk
        clerk.duties |= {
            "rank": self._rank,
            "assign": self._assign,
            "stamp": self._stamp,
            "label": self._label,
        }

    async def _rank(self, handling: Handling, story: Story) -> None:
        def recommend(tx: Transaction, story: Story) -> None:
            body = said.Recommendation(
                task=story.task.id,
                attempt=len(story.attempts) + 1,
                matcher=matcher,
                ranking=tuple(ranking.rank(tx, story, story.standing_bids, matcher)),
            )
            ending = story.latest and story.latest.ending
            self._log.write(tx, handling.participant, body, [ending.id] if ending else [])

        is_quick = self._ring.service_name(handling.participant) == "speed-first"
        matcher: said.Matcher = "speed-first" if is_quick else "trust-first"
        if story.yet_to_bid and not story.attempts:
            await asyncio.sleep(story.policy.bid_seconds)
        await self._clerk.make(handling, recommend)

    async def _assign(self, handling: Handling, _: Story) -> None:
        def assign(tx: Transaction, story: Story) -> None:
            if chosen := choice(story):
                worker, bid, advice = chosen
                self._acts.assign(tx, handling.participant, story, worker, bid=bid, advice=advice)

        if self._ring.service_name(handling.participant):  # A person or an agent takes a View.
            await self._clerk.make(handling, assign)

    async def _stamp(self, handling: Handling, _: Story) -> None:
        def stamp(tx: Transaction, story: Story) -> None:
            key = handling.participant
            done = {one.body.subject for one in story.all(said.Stamp) if one.signer == key}
            for worker, evidence in merits(story).items():
                if worker in done or worker == key:
                    continue
                result = story.get(evidence[0].body.result, said.Result)
                began = queries.arrival(tx, result.body.assignment or result.id)
                body = said.Stamp(
                    task=story.task.id,
                    subject=worker,
                    domain=story.task.body.domain,
                    assessment="verified" if evidence[0].body.verdict == "passed" else "failed",
                    verifications=tuple(verification.id for verification in evidence),
                    decision=story.final.id if story.final else None,
                    seconds=min(max(1, queries.arrival(tx, result.id) - began), 366 * 86400),
                )
                self._log.write(tx, key, body)

        await self._clerk.make(handling, stamp)

    async def _label(self, handling: Handling, _: Story) -> None:
        def label(tx: Transaction, story: Story) -> None:
            key, task = handling.participant, story.task.body
            judge = score.Judge(owner_of(task.space), story.policy)
            for stamp in story.stamps:
                known = score.assess(tx, judge, stamp.body.subject, task.domain)
                earned = known.verified >= LABEL_TASKS and known.score >= LABEL_SCORE
                if earned and not score.labels_of(tx, known.subject, task.domain, [key]):
                    body = said.Label(
                        task=story.task.id,
                        subject=known.subject,
                        label=score.label_for(task.domain),
                        domain=task.domain,
                        space=task.space,
                        evidence=tuple(known.stamps[:16]),
                        valid_until=int(time.time()) + LABEL_SECONDS,
                    )
                    self._log.write(tx, key, body, [stamp.id])
            pending_steps.set_aside(tx, handling.seq, "")

        await self._clerk.make(handling, label)
