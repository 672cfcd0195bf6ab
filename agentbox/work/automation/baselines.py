"""How each check goes on a task's files with no patch. It is run once, and remembered."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from agentbox.api.work_checks import Baseline, GetBaselines
from agentbox.background import Background
from agentbox.clip import clip
from agentbox.errors import AgentboxError, NotFound, Unavailable
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers
from agentbox.work.automation.checks import Checks
from agentbox.work.automation.full_disk import with_room
from agentbox.work.checking import examine
from agentbox.work.checking.causes import cannot_run
from agentbox.work.checking.environment import last_changed
from agentbox.work.checking.examine import Bench
from agentbox.work.checking.run import Run
from agentbox.work.checkout.sandboxed import Checkouts, Input
from agentbox.work.checkout.spares import Spares
from agentbox.work.cluster.dispatch import Cluster
from agentbox.work.cluster.link import ClusterUnavailable
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart
from agentbox.work.store import queries

CHECKS_AT_ONCE = 2
KEPT_BASELINES = 32
_OUTPUT_BYTES = 8000


@dataclass
class _Runs:
    """Each is waited on by many, so an error is a result."""

    first: asyncio.Future[Run | AgentboxError] = field(default_factory=asyncio.Future)
    every: asyncio.Future[list[Run] | AgentboxError] = field(default_factory=asyncio.Future)
    tasks: set[str] = field(default_factory=set)
    """Those that have asked for it, and have not ended."""
    job: asyncio.Task[None] | None = None

    def tell_first(self, found: Run | AgentboxError) -> None:
        if not self.first.done():
            self.first.set_result(found)


@dataclass
class Baselines(WorkPart):
    checks: Checks
    checkouts: Checkouts
    cluster: Cluster
    limit: asyncio.Semaphore = field(default_factory=partial(asyncio.Semaphore, CHECKS_AT_ONCE))
    _known: dict[Hashable, _Runs] = field(default_factory=dict)
    _background: Background = field(default_factory=Background)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._background:
            yield

    @cached_property
    def _spares(self) -> Spares:
        return Spares(self.core.sandbox, self._background)

    def prepare_for_result(self, state: TaskState) -> None:
        """So that a result does not wait for its tree, if this box will check it."""
        is_ours = any(self.keys.holds(check.verifier) for check in state.policy.checks)
        now = queries.state(self.core.db.reader, state.task.id)
        if is_ours and not self.cluster.is_used and now and now.live:
            unpack = partial(self.checkouts.unpack, state)
            self._spares.prepare(state.task.id, self.checkouts.input(state), unpack)

    def bench(self, state: TaskState, name: str) -> Bench:
        async def unpack(tree: Path) -> None:
            given = self.checkouts.input(state)
            for artifact in filter(None, given):  # A secret may be newer than the spare.
                await self.checkouts.artifacts.require_clean(artifact.sha256)
            if not await self._spares.take(state.task.id, given, tree):
                await self.checkouts.unpack(state, tree)

        return Bench(self.core.sandbox, self.checks.named(name), unpack)

    async def first(self, state: TaskState, name: str) -> Run:
        found = await asyncio.shield((await self._started(state, name)).first)
        if isinstance(found, AgentboxError):
            raise found
        return found

    async def every(self, state: TaskState, name: str) -> list[Run]:
        found = await asyncio.shield((await self._started(state, name)).every)
        if isinstance(found, AgentboxError):
            raise found
        return found

    async def _started(self, state: TaskState, name: str) -> _Runs:
        """A package that was installed since would make any patch look like a fix."""
        bench = self.bench(state, name)
        installed: tuple[int, ...] = ()
        # With a cluster, only its nodes need the check's environment.
        with suppress(NotFound) if self.cluster.is_used else nullcontext():
            installed = await asyncio.to_thread(last_changed, bench.check)
        given = self.checkouts.input(state)
        key = given, bench.check, installed
        if (runs := self._known.pop(key, None)) is None:
            runs = _Runs()
            runs.job = self._background.start(self._run(bench, given, runs))
            runs.job.add_done_callback(lambda _: self._ended(key, runs))
        runs.tasks.add(state.task.id)
        self._known[key] = runs
        if len(self._known) > KEPT_BASELINES:
            del self._known[next(iter(self._known))]
        return runs

    async def _run(self, bench: Bench, given: Input, runs: _Runs) -> None:
        work = partial(examine.baseline, bench, runs.tell_first)
        try:
            if self.cluster.is_used:
                found = await self.cluster.baseline(bench.check, given, runs.tell_first)
            else:
                async with self.limit:
                    found = await with_room(self.core, work, lambda r: r[0].succeeded)
            runs.every.set_result(found)
        except AgentboxError as error:
            runs.every.set_result(error)

    def _ended(self, key: Hashable, runs: _Runs) -> None:
        """What gave no runs is not remembered. Nor is what an install on a node might cure."""
        if not runs.every.done():
            runs.every.set_result(Unavailable("The run without a patch broke off. Try again."))
        if isinstance(found := runs.every.result(), AgentboxError):
            runs.tell_first(found)
        elif not (self.cluster.is_used and cannot_run(found[0], "")):
            return
        if self._known.get(key) is runs:
            del self._known[key]

    def on_change(self, tx: Transaction, state: TaskState) -> None:
        """A suite that hangs must not keep its place once its tasks are cancelled."""

        def release() -> None:
            for key, runs in list(self._known.items()):
                if runs.tasks == {state.task.id} and runs.job and runs.job.cancel():
                    del self._known[key]
                runs.tasks.discard(state.task.id)

        if not state.live:
            tx.after_commit(partial(self._spares.drop, state.task.id))
        if state.final:
            tx.after_commit(release)

    @GetBaselines.handler
    async def _get(self, caller: str, wanted: GetBaselines) -> list[Baseline]:
        db = self.core.db.reader
        state = self.access.readable_task(db, caller, wanted.id)
        if not all(
            readers.may_read(db, self.access, caller, artifact.sha256)
            for artifact in state.task.body.artifacts
        ):
            raise NotFound("A task's tests are shown to those who hold it or judge it.")
        own = {check.name for check in state.policy.checks if self.keys.holds(check.verifier)}
        return await asyncio.gather(*(self._told(state, name, wanted) for name in sorted(own)))

    async def _told(self, state: TaskState, name: str, wanted: GetBaselines) -> Baseline:
        mask = self.core.privacy.mask
        run = None
        try:
            runs = await self._started(state, name)
            await asyncio.wait([runs.first], timeout=wanted.wait_seconds)
            with suppress(asyncio.InvalidStateError):
                run = runs.first.result()
        except AgentboxError as error:
            run = error
        if run is None:
            return Baseline(name, "running")
        if isinstance(run, ClusterUnavailable):
            return Baseline(name, "waiting", cause=mask(str(run)))
        if isinstance(run, AgentboxError):
            return Baseline(name, "cannot-run", cause=mask(str(run)))
        cause = cannot_run(run, name)
        failing = sorted(run.failures)
        return Baseline(
            name,
            "cannot-run" if cause else "passes" if run.succeeded and not failing else "fails",
            cause=mask(cause or ""),
            has_report=run.report is not None,
            passed=sum(outcome == "passed" for outcome in run.tests.values()),
            failed=len(failing),
            failing=[mask(test) for test in failing[: wanted.limit]],
            output=clip(mask(run.output), _OUTPUT_BYTES),
        )
