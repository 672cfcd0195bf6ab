"""ExecutionTraces: what ran and how it ended, without the code."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from agentbox.api.harness import ExecutionTrace, GetTrace, Image, Outcome
from agentbox.core.behalf import guest
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound, StorageFull
from agentbox.harness.kernels.cells import SHORT_CHARS, Whole, keeping, remove
from agentbox.identity.did import did
from agentbox.identity.urn import PREFIX, Urn
from agentbox.storage.database import Transaction
from agentbox.storage.disk import FULL
from agentbox.times import timestamp

LONGEST_SECRET_CHARS = 4000


@dataclass
class Trajectory:
    """The runs of one session, which its traces number."""

    owner: str
    urn: str
    id: str
    length: int = 0


@dataclass
class Run:
    code: str
    started_at: float = field(default_factory=time.time)
    running_since: float = field(default_factory=time.monotonic)
    stdout: str = ""
    stderr: str = ""
    error: str | None = None
    outcome: Outcome = "ok"
    result: str = ""
    pictures: list[Image] = field(default_factory=list)


@dataclass
class Traces(Part):
    core: Core

    def resolve_urn(self, urn: Urn) -> str | None:
        known = urn.kind == "activity" and self.find(urn)
        return GetTrace(str(urn)).to_http()[0] if known else None

    @GetTrace.handler
    async def _get(self, caller: str, wanted: GetTrace) -> ExecutionTrace:
        return self.of(readable_by(self.core, caller), wanted.urn)

    def trajectory(self, owner: str, kind: str, digits: int = 8) -> Trajectory:
        while True:
            name = secrets.token_hex(digits // 2)
            if self._load(f"trace-{name[:8]}-1") is None:
                return Trajectory(owner, f"{PREFIX}thing:{owner}:{kind}-{name}", name[:8])

    async def record(self, trajectory: Trajectory, verb: str, run: Run) -> ExecutionTrace:
        """Store the trace and its Activity, in one transaction."""
        trajectory.length += 1
        owner = trajectory.owner
        name = f"trace-{trajectory.id}-{trajectory.length}"
        urn = f"{PREFIX}activity:{owner}:{name}"
        trace = ExecutionTrace(
            trace_urn=urn,
            action_urn=urn,
            owner_did=did(owner),
            session_urn=trajectory.urn,
            code_hash=sha256(run.code.encode()).hexdigest()[:16],
            stdout_short=self._short(run.stdout),
            stderr_short=self._short(run.stderr),
            exception_short=run.error and self._short(run.error),
            started_at=timestamp(run.started_at),
            duration_ms=round((time.monotonic() - run.running_since) * 1000, 3),
            outcome=run.outcome,
        )

        def store(tx: Transaction, keep_cell: Callable[[Transaction, int], None]) -> None:
            row = (name, guest(self.core.grants), msgspec.json.encode(trace))
            insert = "INSERT INTO traces (name, guest, record) VALUES (?, ?, ?) RETURNING id"
            keep_cell(tx, tx.execute(insert, row).get)
            self.core.activity.record(
                tx,
                owner,
                verb,
                trajectory.urn,
                outcome="ok" if run.outcome == "ok" else "error",
                evidence=[urn],
                started_at=run.started_at,
            )

        cell = Whole(run.code, run.stdout, run.stderr, run.result, run.error or "", run.pictures)
        try:
            async with keeping(self.core, cell, self.core.message_at_work(owner)) as keep_cell:
                await self.core.db.write(lambda tx: store(tx, keep_cell))
        except StorageFull:
            raise StorageFull(f"That ran, but its trace could not be stored. {FULL}") from None
        return trace

    async def erase(self, agent: str, messages: set[str]) -> None:
        """Their cells go. Each trace stays without its output, since other records name it."""
        query = "SELECT id, record FROM cells JOIN traces ON id = trace WHERE message = ?"

        def erase(tx: Transaction) -> None:
            rows: list[Any] = tx.executemany(query, [(iri,) for iri in messages]).fetchall()
            for number, record in rows:
                trace = msgspec.json.decode(record, type=ExecutionTrace)
                if trace.owner_did == did(agent):
                    bare = replace(trace, stdout_short="", stderr_short="", exception_short=None)
                    update = "UPDATE traces SET record = ? WHERE id = ?"
                    tx.execute(update, (msgspec.json.encode(bare), number))
                    remove(self.core, tx, number)

        await self.core.db.write(erase)

    def find(self, urn: Urn) -> ExecutionTrace | None:
        """A trace holds what a cell printed, so a guest finds only those of its own turns."""
        trace = self._load(urn.local, guest(self.core.grants))
        return trace if trace and trace.trace_urn == str(urn) else None

    def of(self, owner: str | None, name: str) -> ExecutionTrace:
        """A trace that belongs to `owner`, or to anyone if that is `None`."""
        urn = Urn.parse(name.strip())
        if owner in (None, urn.scope) and (trace := self.find(urn)):
            return trace
        raise NotFound(f"You have no trace {urn}. Use the trace_urn that a cell returned.")

    def _load(self, name: str, only_for: str = "") -> ExecutionTrace | None:
        sql = "SELECT record FROM traces WHERE name = ? AND ? IN ('', guest)"
        record = self.core.db.reader.execute(sql, (name, only_for)).get
        return msgspec.json.decode(record, type=ExecutionTrace) if record else None

    def _short(self, text: str) -> str:
        return text and self.core.privacy.mask(text[:LONGEST_SECRET_CHARS])[:SHORT_CHARS]


def readable_by(core: Core, caller: str) -> str | None:
    """Whose records a caller may read: its own, or for the operator anyone's."""
    return None if caller == core.operator else caller
