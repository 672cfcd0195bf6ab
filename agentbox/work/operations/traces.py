"""The operations on evidence: traces and their packets, trust, labels and retractions."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from aiohttp import web
from apsw import Connection

from agentbox.api import work_evidence as api
from agentbox.api import work_records as wire
from agentbox.api.work import Step
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.rights import Right
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.model import describe, records
from agentbox.work.model.records import Record, owner_of, short
from agentbox.work.model.rules import RETRACTABLE
from agentbox.work.model.state import TaskState
from agentbox.work.names import checked_name
from agentbox.work.operations import audit_packet
from agentbox.work.operations.spaces import Spaces
from agentbox.work.operations.tasks import awaited
from agentbox.work.part import WorkPart
from agentbox.work.store import queries, task_index
from agentbox.work.trust import ranking, score

PACKET = "/v1/work/traces/{id}/packet"


@dataclass
class TraceOperations(WorkPart):
    spaces: Spaces
    artifacts: Artifacts

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get(PACKET, self._packet, allow_head=False)]

    def _states(self, db: Connection, caller: str, wanted: object) -> tuple[str, list[TaskState]]:
        """The subject in words, and its tasks, oldest first."""
        match wanted:
            case api.TraceAgent():
                key = self.names.key(db, wanted.id)
                subject = self.names.of(db, key)
                ids = task_index.worked_on(db, key, wanted.limit)
            case api.TraceSpace():
                space = self.names.space(db, caller, wanted.id)
                subject = f"space {self.names.space_name(space)}"
                ids = [task.id for task in task_index.latest(db, wanted.limit, space=space)]
            case api.TraceTask():
                state = self.access.readable_task(db, caller, wanted.id)
                return f"task {short(state.task.id)}", [state]
        states = (queries.find_state(db, task) for task in reversed(ids))
        return subject, [s for s in states if self.access.can_read(db, caller, s.task.body.space)]

    @api.TraceTask.handler
    @api.TraceAgent.handler
    @api.TraceSpace.handler
    async def _trace(self, caller: str, wanted: object) -> api.Trace:
        is_one = isinstance(wanted, api.TraceTask)

        def trace(db: Connection) -> api.Trace:
            name = cache(partial(self.names.of, db))
            subject, states = self._states(db, caller, wanted)

            def each(lines: Callable[[TaskState], list[str]]) -> list[str]:
                lead = "" if is_one else "{}: "
                return [lead.format(short(s.task.id)) + x for s in states for x in lines(s)]

            return api.Trace(
                subject=subject,
                summary=describe.summary(states[0], name) if is_one else _totals(subject, states),
                tasks=[task_index.summary(db, state.task.id) for state in states],
                steps=[step for state in states for step in describe.steps(state, name)],
                verified=each(lambda state: describe.verified(state, name)),
                missing=each(lambda s: awaited(db, name, s, self.peers) + describe.doubts(s, name)),
                consequences=[one for state in states for one in _consequences(db, state, name)],
            )

        if not is_one:
            return await self.core.db.read(trace)
        with self.core.db.snapshot() as db:
            return trace(db)

    @api.PublishTrace.handler
    async def _publish(self, caller: str, order: api.PublishTrace) -> api.Published:
        asked: list[object] = [api.TraceTask(order.task)] if order.task else []
        asked += [api.TraceAgent(order.agent, order.limit)] if order.agent else []
        asked += [api.TraceSpace(order.space, order.limit)] if order.space else []
        if len(asked) != 1:
            raise Invalid("Name one of `task`, `agent` and `space`.")

        def draft(db: Connection) -> tuple[wire.PublishedTrace, dict[str, Record[Any]]]:
            subject, states = self._states(db, caller, asked[0])
            chosen = [record for state in states for record in _all_of(state)]
            if order.agent:
                labels = queries.about(db, self.names.key(db, order.agent), wire.Label, limit=200)
                for label in (label for label in labels if not label.task):
                    chosen += [label, *queries.about(db, label.id, wire.Retraction)]
            cited = {cause for record in chosen for cause in record.causes}
            body = wire.PublishedTrace(
                subject=subject,
                heads=tuple(dict.fromkeys(r.id for r in chosen if r.id not in cited)),
                tasks={state.task.id: state.facts for state in states},
                with_artifacts=order.with_artifacts,
            )
            return body, audit_packet.files_of(chosen, body)

        db = self.core.db
        body, files = await db.read(draft)
        await self._require_artifacts(files)
        trace = await db.write(lambda tx: self.log.write(tx, self.keys.service("auditor"), body))
        held = await db.read(lambda reader: len(queries.with_causes(reader, [trace.id])))
        return api.Published(trace.id, PACKET.format(id=trace.id), held, len(files))

    async def _require_artifacts(self, files: dict[str, Record[Any]]) -> None:
        """Before a packet begins, since one that breaks off cannot say why."""
        for digest, record in files.items():
            if not readers.has(self.core.db.reader, digest, "task", record.task or ""):
                raise Conflict(
                    f"This box lacks an artifact of {record}. Make the packet on the "
                    "requester's box, or add --records-only."
                )
            await self.artifacts.require_sound(digest)

    async def _packet(self, request: web.Request) -> web.StreamResponse:
        core = self.core
        await core.auth.admit(request, Right.COMMAND)
        trace = queries.find_record(core.db.reader, request.match_info["id"])
        if not isinstance(trace.body, wire.PublishedTrace):
            raise NotFound(f"That is {trace}, not a trace. POST /v1/work/traces makes one.")
        cited = await core.db.read(lambda db: queries.with_causes(db, [trace.id]))
        files = audit_packet.files_of(cited, trace.body)
        await self._require_artifacts(files)
        response = web.StreamResponse(headers={"Content-Type": audit_packet.MEDIA_TYPE})
        await response.prepare(request)
        with suppress(ConnectionError):
            await response.write(audit_packet.header_line(trace.id))
            await response.write(b"".join(map(audit_packet.record_line, cited)))
            for digest in files:
                async for line in audit_packet.artifact_lines(
                    digest, self.artifacts.stream(digest)
                ):
                    await response.write(line)
        return response

    @api.PresentRecords.handler
    async def _present(self, _: str, order: api.PresentRecords) -> api.Presented:
        batch = records.in_order(map(records.verify, order.records))

        def keep(tx: Transaction) -> api.Presented:
            new = [record for record in batch if not queries.has_record(tx, record.id)]
            self.log.admit(tx, new)
            return api.Presented(len(new), len(batch) - len(new))

        return await self.core.db.write(keep)

    @api.GetTrust.handler
    async def _trust(self, caller: str, wanted: api.GetTrust) -> api.Trust:
        db = self.core.db.reader
        address = self.names.space(db, caller, wanted.space)
        space = self.spaces.terms(db, address)
        domain = checked_name(wanted.domain, "domain") if wanted.domain else space.domain
        subject = self.names.key(db, wanted.id)
        return score.assess(db, owner_of(address), space.policy, subject, domain)

    @api.LabelWorker.handler
    async def _label(self, caller: str, order: api.LabelWorker) -> Step:
        domain = checked_name(order.domain, "domain")

        def label(tx: Transaction) -> Step:
            body = wire.Label(
                subject=self.names.key(tx, order.id),
                label=score.label_for(domain),
                domain=domain,
                space=self.names.space(tx, caller, order.space),
                valid_until=int(time.time()) + order.seconds,
            )
            return self._step(tx, self.log.write(tx, self.keys.service("labeler"), body))

        return await self.core.db.write(label)

    @api.Retract.handler
    async def _retract(self, caller: str, order: api.Retract) -> Step:
        def retract(tx: Transaction) -> Step:
            target = queries.find_record(tx, order.id)
            if not isinstance(target.body, RETRACTABLE):
                raise Invalid(
                    f"That is {target}. Only a stamp, label or verification is retracted."
                )
            signer = target.signer if self.keys.holds(target.signer) else caller
            body = wire.Retraction(task=target.task, target=target.id, reason=order.reason)
            return self._step(tx, self.log.write(tx, signer, body))

        return await self.core.db.write(retract)

    def _step(self, db: Connection, record: Record[Any]) -> Step:
        state = queries.state(db, record.task) if record.task else None
        return describe.step(record, partial(self.names.of, db), state)


def _all_of(state: TaskState) -> list[Record[Any]]:
    """A task's records, and the revocations of the delegations that they use."""
    used = {getattr(record.body, "delegation", None) for record in state.records} - {None}
    return [*state.records, *(d for d in state.delegations.values() if d.body.revokes in used)]


def _totals(subject: str, states: list[TaskState]) -> str:
    facts = ("completed", "verified", "accepted", "paid")
    counts = (f"{sum(getattr(state.facts, fact) for state in states)} {fact}" for fact in facts)
    return f"{subject}: {describe.counted(len(states), 'task')}; {', '.join(counts)}."


def _consequences(
    db: Connection, state: TaskState, name: describe.Namer
) -> Iterator[api.Consequence]:
    task = state.task

    def standing(worker: str, without: str | None) -> tuple[float, int | None]:
        bids = ranking.rank(db, state, list(state.bids.values()), "trust-first", without=without)
        own = next((bid.score for bid in bids if bid.worker == worker), None)
        place = None if own is None else 1 + sum(bid.score > own for bid in bids)
        return score.in_task(db, task.body, worker, without).score, place

    for worker in dict.fromkeys(stamp.body.subject for stamp in state.stamps):
        before, was = standing(worker, task.id)
        after, now = standing(worker, None)
        text = f"Trust in {name(worker)} for {task.body.domain} is {after:.2f}"
        text += f", and would be {before:.2f} without this task."
        if len(state.bids) > 1 and now:
            text += f" trust-first now places it {now} of {len(state.bids)}; without, {was}."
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
