"""The operations on evidence: traces and their packets, trust, labels and retractions."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from aiohttp import web
from apsw import Connection

from agentbox.api import work_evidence as api
from agentbox.api import work_records as said
from agentbox.api.work import Step
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.rights import Right
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.model import describe, records
from agentbox.work.model.records import Record, owner_of, short
from agentbox.work.model.rules import RETRACTABLE
from agentbox.work.model.state import Story
from agentbox.work.names import Directory, tidy
from agentbox.work.operations import audit_packet
from agentbox.work.operations.spaces import Spaces
from agentbox.work.operations.tasks import awaited
from agentbox.work.signers import Ring
from agentbox.work.store import queries, task_index
from agentbox.work.store.writer import Log
from agentbox.work.trust import ranking, score

PACKET = "/v1/work/traces/{id}/packet"


@dataclass
class Evidence(Part):
    core: Core
    ring: Ring
    log: Log
    directory: Directory
    spaces: Spaces
    artifacts: Artifacts

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get(PACKET, self._packet, allow_head=False)]

    def _stories(self, db: Connection, caller: str, wanted: object) -> tuple[str, list[Story]]:
        """The subject in words, and its tasks, oldest first."""
        directory = self.directory
        match wanted:
            case api.TraceAgent():
                key = directory.key(db, wanted.id)
                subject, ids = directory.name(db, key), task_index.worked_on(db, key, wanted.limit)
            case api.TraceSpace():
                space = directory.space(db, caller, wanted.id)
                subject = f"space {directory.space_name(space)}"
                ids = [task.id for task in task_index.latest(db, wanted.limit, space=space)]
            case api.TraceTask():
                story = directory.story(db, caller, wanted.id)
                return f"task {short(story.task.id)}", [story]
        stories = (queries.find_story(db, task) for task in reversed(ids))
        return subject, [s for s in stories if directory.sees(db, caller, s.task.body.space)]

    @api.TraceTask.handler
    @api.TraceAgent.handler
    @api.TraceSpace.handler
    async def _trace(self, caller: str, wanted: object) -> api.Trace:
        def trace(db: Connection) -> api.Trace:
            def each(lines: Callable[[Story], list[str]]) -> list[str]:
                lead = "" if is_one else "{}: "
                return [lead.format(short(s.task.id)) + x for s in stories for x in lines(s)]

            name = cache(partial(self.directory.name, db))
            subject, stories = self._stories(db, caller, wanted)
            return api.Trace(
                subject=subject,
                summary=describe.summary(stories[0], name) if is_one else _tally(subject, stories),
                tasks=[task_index.summary(db, story.task.id) for story in stories],
                steps=[step for story in stories for step in describe.steps(story, name)],
                verified=each(lambda story: describe.verified(story, name)),
                missing=each(lambda s: awaited(db, self.directory, s) + describe.doubts(s, name)),
                consequences=[one for story in stories for one in _consequences(db, story, name)],
            )

        is_one = isinstance(wanted, api.TraceTask)
        return trace(self.core.db.reader) if is_one else await self.core.db.read(trace)

    @api.PublishTrace.handler
    async def _publish(self, caller: str, order: api.PublishTrace) -> api.Published:
        def draft(db: Connection) -> tuple[said.PublishedTrace, dict[str, Record[Any]]]:
            subject, stories = self._stories(db, caller, asked[0])
            chosen = [record for story in stories for record in _all_of(story)]
            if order.agent:
                labels = queries.about(
                    db, self.directory.key(db, order.agent), said.Label, limit=200
                )
                for label in (label for label in labels if not label.task):
                    chosen += [label, *queries.about(db, label.id, said.Retraction)]
            cited = {cause for record in chosen for cause in record.causes}
            body = said.PublishedTrace(
                subject=subject,
                heads=tuple(dict.fromkeys(r.id for r in chosen if r.id not in cited)),
                tasks={story.task.id: story.facts for story in stories},
                with_artifacts=order.with_artifacts,
            )
            files = audit_packet.files_of(chosen, body)
            return body, files

        asked: list[object] = [api.TraceTask(order.task)] if order.task else []
        asked += [api.TraceAgent(order.agent, order.limit)] if order.agent else []
        asked += [api.TraceSpace(order.space, order.limit)] if order.space else []
        if len(asked) != 1:
            raise Invalid("Name one of `task`, `agent` and `space`.")
        db, auditor = self.core.db, self.ring.service("auditor")
        body, files = await db.read(draft)
        await self._require_fit(files)
        trace = await db.write(lambda tx: self.log.write(tx, auditor, body))
        held = await db.read(lambda reader: len(queries.with_causes(reader, [trace.id])))
        return api.Published(trace.id, PACKET.format(id=trace.id), held, len(files))

    async def _require_fit(self, files: dict[str, Record[Any]]) -> None:
        """Before a packet begins, since one that breaks off cannot say why."""
        for digest, record in files.items():
            if not readers.has(self.core.db.reader, digest, "task", record.task or ""):
                raise Conflict(
                    f"This box lacks an artifact of {record}. Make the packet on the "
                    "requester's box, or add --records-only."
                )
            await self.artifacts.read(digest)

    async def _packet(self, request: web.Request) -> web.StreamResponse:
        core = self.core
        core.grants.require(await core.auth.caller(request, b""), Right.COMMAND)
        trace = queries.find_record(core.db.reader, request.match_info["id"])
        if not isinstance(trace.body, said.PublishedTrace):
            raise NotFound(f"That is {trace}, not a trace. POST /v1/work/traces makes one.")
        cited = await core.db.read(lambda db: queries.with_causes(db, [trace.id]))
        files = audit_packet.files_of(cited, trace.body)
        await self._require_fit(files)
        response = web.StreamResponse(headers={"Content-Type": audit_packet.MEDIA_TYPE})
        await response.prepare(request)
        with suppress(ConnectionError):
            await response.write(audit_packet.header_line(trace.id))
            await response.write(b"".join(map(audit_packet.record_line, cited)))
            for digest in files:
                data = await self.artifacts.read(digest)
                await response.write(
                    await asyncio.to_thread(audit_packet.artifact_line, digest, data)
                )
        return response

    @api.PresentRecords.handler
    async def _present(self, _: str, order: api.PresentRecords) -> api.Presented:
        def keep(tx: Transaction) -> api.Presented:
            new = [record for record in batch if not queries.has_record(tx, record.id)]
            self.log.admit(tx, new)
            return api.Presented(len(new), len(batch) - len(new))

        batch = records.in_order(map(records.verify, order.records))
        return await self.core.db.write(keep)

    @api.GetTrust.handler
    async def _trust(self, caller: str, wanted: api.GetTrust) -> api.Trust:
        db = self.core.db.reader
        address = self.directory.space(db, caller, wanted.space)
        space = self.spaces.terms(db, address)
        domain = tidy(wanted.domain, "domain") if wanted.domain else space.domain
        judge = score.Judge(owner_of(address), space.policy)
        return score.assess(db, judge, self.directory.key(db, wanted.id), domain)

    @api.LabelWorker.handler
    async def _label(self, caller: str, order: api.LabelWorker) -> Step:
        def label(tx: Transaction) -> Step:
            body = said.Label(
                subject=self.directory.key(tx, order.id),
                label=score.label_for(domain := tidy(order.domain, "domain")),
                domain=domain,
                space=self.directory.space(tx, caller, order.space),
                valid_until=int(time.time()) + order.seconds,
            )
            return self._step(tx, self.log.write(tx, self.ring.service("labeler"), body))

        return await self.core.db.write(label)

    @api.Retract.handler
    async def _retract(self, caller: str, order: api.Retract) -> Step:
        def retract(tx: Transaction) -> Step:
            target = queries.find_record(tx, order.id)
            if not isinstance(target.body, RETRACTABLE):
                raise Invalid(
                    f"That is {target}. Only a stamp, label or verification is retracted."
                )
            signer = target.signer if self.ring.holds(target.signer) else caller
            body = said.Retraction(task=target.task, target=target.id, reason=order.reason)
            return self._step(tx, self.log.write(tx, signer, body))

        return await self.core.db.write(retract)

    def _step(self, db: Connection, record: Record[Any]) -> Step:
        story = queries.story(db, record.task) if record.task else None
        return describe.step(record, partial(self.directory.name, db), story)


def _all_of(story: Story) -> list[Record[Any]]:
    """A task's records, and the revocations of the delegations that they use."""
    used = {getattr(record.body, "delegation", None) for record in story.records} - {None}
    return [*story.records, *(d for d in story.delegations.values() if d.body.revokes in used)]


def _tally(subject: str, stories: list[Story]) -> str:
    facts = ("completed", "verified", "accepted", "paid")
    counts = (f"{sum(getattr(story.facts, fact) for story in stories)} {fact}" for fact in facts)
    return f"{subject}: {describe.counted(len(stories), 'task')}; {', '.join(counts)}."


def _consequences(db: Connection, story: Story, name: describe.Namer) -> Iterator[api.Consequence]:
    def standing(worker: str, without: str | None) -> tuple[float, int | None]:
        bids = ranking.rank(db, story, list(story.bids.values()), "trust-first", without=without)
        own = next((bid.score for bid in bids if bid.worker == worker), None)
        place = None if own is None else 1 + sum(bid.score > own for bid in bids)
        return score.assess(db, judge, worker, task.body.domain, without=without).score, place

    task = story.task
    judge = score.Judge(owner_of(task.body.space), story.policy)
    for worker in dict.fromkeys(stamp.body.subject for stamp in story.stamps):
        (before, was), (after, now) = standing(worker, task.id), standing(worker, None)
        text = f"Trust in {name(worker)} for {task.body.domain} is {after:.2f}"
        text += f", and would be {before:.2f} without this task."
        if len(story.bids) > 1 and now:
            text += f" trust-first now places it {now} of {len(story.bids)}; without, {was}."
        yield api.Consequence(
            task=task.id,
            worker=worker,
            domain=task.body.domain,
            trust_without=before,
            trust_with=after,
            place_without=was,
            place_with=now,
            text=text,
        )
