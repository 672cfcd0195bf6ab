"""The verifier: it judges a result by one of its operator's checks, and signs what it found."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from agentbox.api import work_records as wire
from agentbox.errors import AgentboxError
from agentbox.storage.database import Transaction
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.automation.baselines import Baselines
from agentbox.work.automation.full_disk import with_room
from agentbox.work.checking.causes import cannot_run
from agentbox.work.checking.examine import examine
from agentbox.work.checking.verdict import Changes, Finding, held_to
from agentbox.work.checkout.sandboxed import Checkouts
from agentbox.work.cluster.link import ClusterUnavailable
from agentbox.work.model.state import TaskState
from agentbox.work.notices import TaskNotices
from agentbox.work.part import WorkPart
from agentbox.work.store import pending_steps
from agentbox.work.store.pending_steps import Handling, while_open

NAMED_TESTS = 12
"""Of each kind, in a record. Its log names them all."""
_NAME_CHARACTERS = 150


@dataclass
class Verifier(WorkPart):
    baselines: Baselines
    artifacts: Artifacts
    checkouts: Checkouts
    notices: TaskNotices

    async def verify(self, step: Handling, state: TaskState) -> None:
        def sign(tx: Transaction, _: TaskState, body: wire.Verification) -> None:
            self.log.write(tx, step.participant, body)

        attempt = state.live
        assert attempt and attempt.result
        mask = self.core.privacy.mask
        for check in dict.fromkeys(state.policy.checks):
            if check.verifier != step.participant or check in attempt.verifications:
                continue
            try:
                found = await self._examine(step, check.name, state, attempt.patch)
            except ClusterUnavailable as error:
                await self._tell_if_it_lasts(step, error)
                raise  # The job backs off.
            except AgentboxError as error:  # A fault of the verifier's, or of the input.
                found = Finding("inconclusive", str(error))
            text = mask(_plain(found.log or found.reason))
            log = await self.artifacts.put(text.encode(), step.participant)
            body = wire.Verification(
                task=state.task.id,
                result=attempt.result.id,
                check=check.name,
                verdict=found.verdict,
                reason=mask(_plain(found.reason))[:500],
                unproven=found.unproven,
                tests=_named(found.changes, mask),
                checked=state.digests(attempt.result.body),
                artifacts=(structs.replace(log, name=f"{check.name}.log", role="log"),),
            )
            await self.core.db.write(while_open(step, partial(sign, body=body)))

    async def _tell_if_it_lasts(self, step: Handling, error: ClusterUnavailable) -> None:
        job = pending_steps.job_of(self.core.db.reader, step)
        if job and job.attempts + 1 == pending_steps.STALLS_AFTER_TRIES:
            tell = partial(self.notices.tell_stalled, why=f"Its check has to wait. {error}")
            await self.core.db.write(while_open(step, tell))

    async def _examine(
        self, step: Handling, name: str, state: TaskState, patch: wire.Artifact | None
    ) -> Finding:
        bench = self.baselines.bench(state, name)
        if patch is None:
            return Finding("failed", "the result holds no patch")

        async def apply(tree: Path, only: Collection[str] | None) -> list[str]:
            changes = await self.checkouts.apply_patch(patch, tree, only)
            return [change.path for change in changes]

        readers.require_in_task(self.core.db.reader, state.task.id, [patch])
        protected = state.task.body.protected
        if (cluster := self.baselines.cluster).is_used:
            given = self.checkouts.input(state)
            on_placed = partial(
                self.core.db.write, partial(pending_steps.forget_failure, step=step)
            )
            before, found = await cluster.examine(bench.check, given, patch, protected, on_placed)
        else:
            before = await self.baselines.every(state, name)
            work = partial(examine, bench, apply, protected, before)
            async with self.baselines.limit:
                found = await with_room(self.core, work, lambda found: found.verdict == "passed")
        if found.verdict == "inconclusive" and (cause := cannot_run(before[0], name)):
            return replace(found, reason=f"{found.reason}. Without the patch: {cause}")
        return held_to(f"{state.body.title}\n{state.body.description}", found)


def _named(changes: Changes, mask: Callable[[str], str]) -> wire.TestChanges | None:
    def first(names: frozenset[str]) -> tuple[str, ...]:
        return tuple(mask(name)[:_NAME_CHARACTERS] for name in sorted(names)[:NAMED_TESTS])

    kinds = changes.fixed, changes.added, changes.broken, changes.flaky
    if not any(kinds):
        return None
    return wire.TestChanges(
        fixed=first(changes.fixed),
        added=first(changes.added),
        broken=first(changes.broken),
        flaky=first(changes.flaky),
        left_out=sum(max(0, len(names) - NAMED_TESTS) for names in kinds),
    )


def _plain(text: str) -> str:
    """A file's name need not be UTF-8."""
    return text.replace("\0", "").encode(errors="replace").decode()
