"""DistilledLessons: rules with evidence, which return with the errors that they answer."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass
from hashlib import sha256

import apsw
import msgspec

from agentbox.api import harness_learning as api
from agentbox.api.harness import Advice, ExecutionTrace
from agentbox.api.harness_learning import DistilledLesson
from agentbox.api.memory import RESERVED
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.slots.memory import Memory
from agentbox.errors import AgentboxError, Invalid, NotFound
from agentbox.harness.kernels.session import Cell
from agentbox.harness.kernels.traces import Traces, readable_by
from agentbox.harness.learning import find_repairs, pod_events
from agentbox.identity.did import did
from agentbox.identity.urn import Urn
from agentbox.storage.database import Transaction
from agentbox.times import timestamp, unix_time

NAMESPACE = f"{RESERVED}lessons"
FIRST_CONFIDENCE, CONFIDENCE_STEP, CONFIDENCE_FLOOR = 0.6, 0.1, 0.3
FADE_SECONDS = 30 * 86400
CANDIDATES, MAX_ADVICE = 30, 3
LEARN_SECONDS = 3

log = logging.getLogger(__name__)


@dataclass
class Lessons(Part):
    """The table holds the lessons. The memory slot only finds them."""

    core: Core
    memory: Memory
    traces: Traces

    def find(self, urn: str) -> DistilledLesson | None:
        return _load(self.core.db.reader, "urn = ?", urn)

    def resolve_urn(self, urn: Urn) -> str | None:
        known = urn.kind == "memory" and self.find(str(urn))
        return api.GetLesson(str(urn)).to_http()[0] if known else None

    async def learn_from(
        self, owner: str, cell: Cell, repairs: find_repairs.Repairs
    ) -> list[Advice]:
        """Distil a repair, or advise on an error. Neither may cost the cell its result."""
        repair = repairs.see(cell)
        if repair is None and cell.result.outcome != "exception":
            return []
        try:
            async with asyncio.timeout(LEARN_SECONDS):
                if repair is None:
                    return await self._advise(owner, cell)
                await self._distil(owner, repair)
        except (AgentboxError, TimeoutError) as error:
            log.warning("lessons were skipped for a cell: %r", error)
        return []

    async def _distil(self, owner: str, repair: find_repairs.Repair) -> None:
        traces = [cell.trace for cell in repair.cells]
        mask = self.core.privacy.mask
        added = [line[: api.MAX_RULE_CHARS] for line in mask("\n".join(repair.added)).splitlines()]
        rule = find_repairs.rule_for(traces[0].exception_short or "", added)
        claim = "The first cell failed, and the last ran it again without error."
        await self._keep(owner, api.SubmitLesson(rule, [], evidence_claim=claim), traces, added)

    async def _advise(self, owner: str, cell: Cell) -> list[Advice]:
        error = cell.trace.exception_short or ""
        lines = set(find_repairs.lines_of(cell.code))
        fitting = []
        for lesson in await self._matching(owner, error, CANDIDATES):
            if lesson.repair and lesson.error == error and lines.issuperset(lesson.repair):
                await self._weaken(owner, lesson.lesson_urn, cell.trace.trace_urn)
            elif (likeness := find_repairs.likeness(error, lesson)) >= find_repairs.SIMILAR:
                fitting.append((likeness * _rank(lesson), lesson))
        fitting.sort(key=lambda pair: -pair[0])
        return [Advice(one.lesson_urn, one.rule, one.confidence) for _, one in fitting[:MAX_ADVICE]]

    @api.SubmitLesson.handler
    async def _submit(self, caller: str, wanted: api.SubmitLesson) -> DistilledLesson:
        if not wanted.rule.strip():
            raise Invalid("A lesson needs a rule. Say in one sentence what to do.")
        traces = [self.traces.of(caller, urn) for urn in dict.fromkeys(wanted.evidence_traces)]
        return await self._keep(caller, wanted, traces, [])

    async def _keep(
        self, owner: str, wanted: api.SubmitLesson, traces: list[ExecutionTrace], repair: list[str]
    ) -> DistilledLesson:
        """A rule that the owner already has stays as it is, so repeating it earns nothing."""
        core = self.core
        mask = self.core.privacy.mask
        trajectory = traces[0].session_urn
        rule = mask(wanted.rule.strip())[: api.MAX_RULE_CHARS]
        scope = mask(wanted.scope.strip())
        same = ("(owner, scope, rule) = (?, ?, ?)", owner, scope, rule)
        if known := _load(core.db.reader, *same):
            return known
        digest = sha256(f"{scope}:{rule}:{trajectory}".encode()).hexdigest()[:12]
        lesson = DistilledLesson(
            lesson_urn=str(Urn("memory", owner, f"lesson-{digest}")),
            owner_did=did(owner),
            rule=rule,
            scope=scope,
            evidence_trajectory_id=trajectory,
            evidence_traces=[trace.trace_urn for trace in traces],
            evidence_claim=mask(wanted.evidence_claim),
            error=next(filter(None, (trace.exception_short for trace in traces)), None),
            repair=repair,
            confidence=FIRST_CONFIDENCE,
            source_agent=did(owner),
            created_at=timestamp(time.time()),
        )

        def keep(tx: Transaction) -> DistilledLesson:
            if known := _load(tx, *same):
                return known
            urn = lesson.lesson_urn
            evidence = lesson.evidence_traces
            lesson.action_urn = core.activity.record(tx, owner, "distil", urn, evidence=evidence)
            row = (urn, owner, scope, rule, msgspec.json.encode(lesson))
            tx.execute(
                "INSERT INTO lessons (urn, owner, scope, rule, record) VALUES (?, ?, ?, ?, ?)", row
            )
            pod_events.publish(
                core,
                tx,
                owner,
                "LessonDistilled",
                lesson_urn=urn,
                scope=scope,
                confidence=lesson.confidence,
                source_agent=lesson.source_agent,
                trajectory_id=trajectory,
            )
            return lesson

        # The index comes first: a crash then leaves a harmless pointer, not a lost lesson.
        text = " | ".join(filter(None, [rule, scope, lesson.error, lesson.evidence_claim]))
        await self.memory.store(owner, NAMESPACE, f"lesson-{digest}", text)
        return await core.db.write(keep)

    @api.SearchLessons.handler
    async def _search(self, caller: str, wanted: api.SearchLessons) -> list[DistilledLesson]:
        found = await self._matching(caller, wanted.query, wanted.limit)
        return sorted(found, key=_rank, reverse=True)

    async def _matching(self, owner: str, query: str, limit: int) -> list[DistilledLesson]:
        matches = await self.memory.search(owner, NAMESPACE, query, limit)
        found = (self.find(str(Urn.named("memory", match.key, owner))) for match in matches)
        return [lesson for lesson in found if lesson and lesson.active]

    @api.GetLesson.handler
    async def _get(self, caller: str, wanted: api.GetLesson) -> DistilledLesson:
        return await self._of(readable_by(self.core, caller), wanted.lesson_urn)

    async def _of(self, owner: str | None, name: str) -> DistilledLesson:
        urn = Urn.parse(name.strip())
        lesson = self.find(str(urn)) if owner in (None, urn.scope) else None
        # A lesson quotes a cell, so a guest gets only those in its own part of the memory.
        is_open = for_operator(self.core.grants)
        if lesson and (is_open or await self.memory.retrieve(owner or "", NAMESPACE, urn.local)):
            return lesson
        raise NotFound(f"You have no lesson {urn}. Search your lessons for its lesson_urn.")

    @api.ContradictLesson.handler
    async def _contradict(self, caller: str, wanted: api.ContradictLesson) -> DistilledLesson:
        lesson = await self._of(caller, wanted.lesson_urn)
        trace = self.traces.of(caller, wanted.trace_urn)
        return await self._weaken(caller, lesson.lesson_urn, trace.trace_urn)

    async def _weaken(self, owner: str, urn: str, trace: str) -> DistilledLesson:
        def weaken(tx: Transaction) -> DistilledLesson:
            lesson = _load(tx, "urn = ?", urn)
            assert lesson is not None
            tx.execute(
                "INSERT OR IGNORE INTO lesson_contradictions (lesson, trace) VALUES (?, ?)",
                (urn, trace),
            )
            if tx.changes():
                lesson.contradiction_count += 1
                lesson.version += 1
                lesson.confidence = max(0, round(lesson.confidence - CONFIDENCE_STEP, 2))
                lesson.active = lesson.confidence >= CONFIDENCE_FLOOR
                row = (msgspec.json.encode(lesson), urn)
                tx.execute("UPDATE lessons SET record = ? WHERE urn = ?", row)
                verb = "contradict" if lesson.active else "archive"
                self.core.activity.record(tx, owner, verb, urn, evidence=[trace])
            return lesson

        lesson = await self.core.db.write(weaken)
        if not lesson.active:
            await self.memory.delete(owner, owner, NAMESPACE, Urn.parse(urn).local)
        return lesson


def _load(db: apsw.Connection, where: str, *values: str) -> DistilledLesson | None:
    record = db.execute(f"SELECT record FROM lessons WHERE {where}", values).get
    return msgspec.json.decode(record, type=DistilledLesson) if record else None


def _rank(lesson: DistilledLesson) -> float:
    age = time.time() - unix_time(lesson.created_at)
    return lesson.confidence * math.exp(-max(age, 0) / FADE_SECONDS)
