"""Showing what takes the space, and pruning: once a day, and whenever the operator asks."""

import asyncio
import logging
import shutil
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from agentbox.api import disk as api
from agentbox.core.core import Core, Part
from agentbox.core.kept import Kept, Pruning
from agentbox.disk import measuring, shrinking
from agentbox.disk.own import SPARE
from agentbox.errors import AgentboxError, Conflict, Invalid
from agentbox.identity.urn import Urn
from agentbox.jobs.job import DAY_SECONDS, Job
from agentbox.storage.connection import check_for_zeros, naming_damage
from agentbox.storage.database import Transaction, Write
from agentbox.storage.disk import naming_a_full_disk

AFTER_START_SECONDS = 300
"""A pruning that fell due while the box was stopped waits so long, to leave the start alone."""
_OTHER = Kept(
    name=measuring.OTHER,
    worth="stored",
    holds="Files that are arriving, or are not the box's own",
    advice="Look in the home",
)
_LOG_IN_USE = "A long read, such as a backup's, holds the database's log. Prune again after it."

log = logging.getLogger(__name__)


class DailyPruning(Job, frozen=True):
    kind = "prune"
    is_routine = True
    due_at: float


class CheckForZeros(Job, frozen=True):
    """Damage makes it fail, and so the operator is told."""

    kind = "check-for-zeros"
    is_routine = True


@dataclass
class Disk(Part):
    core: Core
    kinds: Callable[[], Sequence[Kept]]
    """As the settings now make them. They are freed in this order."""
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    _started_at: tuple[float, float] = field(
        default_factory=lambda: (time.time(), time.monotonic())
    )

    async def prepare(self) -> None:
        if not self._is_planned():
            await self.core.db.write(self._plan)

    def on_clock_set_back(self) -> None:
        if not self._is_planned():
            self.core.db.write(self._plan)

    def _is_planned(self) -> bool:
        owed = self.core.jobs.owed(DailyPruning)
        return any(job.due_at <= time.time() + DAY_SECONDS for job in owed)

    def _plan(self, tx: Transaction) -> None:
        due_at = time.time() + DAY_SECONDS
        self.core.jobs.put(tx, DailyPruning(due_at), at=due_at)

    @DailyPruning.handler
    async def _prune_daily(self, job: DailyPruning) -> Write:
        if job.due_at <= self._started_at[0]:
            await asyncio.sleep(AFTER_START_SECONDS)
        for kind in (await self._prune(api.Prune(), set(), by_hand=False)).kinds:
            if kind.error:
                log.warning("pruning left some of %s: %s", kind.name, kind.error)

        def plan(tx: Transaction) -> None:
            self._plan(tx)
            self.core.jobs.put(tx, CheckForZeros())

        return plan

    @CheckForZeros.handler
    async def _check_for_zeros(self, _: CheckForZeros) -> None:
        await self.core.db.read(check_for_zeros)

    @api.GetDiskUse.handler
    async def _use(self, caller: str, _: api.GetDiskUse) -> api.DiskUse:
        core, kinds = self.core, self.kinds()
        taken = await core.db.read(
            partial(measuring.in_database, kinds=kinds, operator=core.operator)
        )
        taken += await core.db.read(
            lambda db: measuring.in_blobs(db, kinds, core.home, core.operator)
        )
        taken += await asyncio.to_thread(measuring.in_files, kinds, core.home)
        shown = [
            api.KindOnDisk(kind.name, kind.worth, taken[kind.name], kind.holds, _how_to_free(kind))
            for kind in sorted([*kinds, _OTHER], key=lambda kind: -taken[kind.name])
        ]
        free = shutil.disk_usage(core.home.path).free
        return api.DiskUse(str(core.home.path), taken.total(), free, shown)

    @api.Prune.handler
    async def _prune_as_asked(self, caller: str, order: api.Prune) -> api.Pruned:
        core = self.core
        asked = _asked_for(order, self.kinds())

        def record(tx: Transaction) -> None:
            target, names = str(Urn.named("thing", "disk")), " ".join(sorted(asked))
            core.activity.record(tx, caller, "prune", target, kinds=names, seconds=order.older_than)

        if asked and not order.dry_run:  # First, so that no crash leaves a gap unexplained.
            await core.db.write(record)
        return await self._prune(order, asked, by_hand=True)

    async def _prune(self, order: api.Prune, asked: set[str], *, by_hand: bool) -> api.Pruned:
        core = self.core
        async with self._one_at_a_time:
            database_before = shrinking.database_bytes(core)
            spare = api.PrunedKind(SPARE, "working", 0, shrinking.spare_bytes(core))
            released = Counter[str]()
            kinds = []
            file_bytes = 0
            for kind in self.kinds():
                is_asked = kind.name in asked
                before = self._cutoff(kind, order.older_than if is_asked else None)
                if kind.free is None or before is None:
                    continue
                pruning = Pruning(core, before, is_asked, order.dry_run, released)
                error = await self._error_of(kind.free(pruning))
                size = pruning.row_bytes + pruning.file_bytes
                kinds.append(api.PrunedKind(kind.name, kind.worth, pruning.items, size, error))
                file_bytes += pruning.file_bytes
            kinds = [one for one in (*kinds, spare) if one.items or one.bytes or one.error]
            if order.dry_run:
                return api.Pruned(True, sum(one.bytes for one in kinds), kinds)
            spare.error = await self._error_of(self._shrink(merging=by_hand))
            shrunk = max(0, database_before - shrinking.database_bytes(core))
            return api.Pruned(False, file_bytes + shrunk, kinds)

    async def _shrink(self, *, merging: bool) -> None:
        if merging:  # It writes each index anew, which is too much for every day.
            await shrinking.merge_search_indexes(self.core.db)
        if not await shrinking.give_back(self.core):
            raise Conflict(_LOG_IN_USE)

    def _cutoff(self, kind: Kept, asked_age: int | None) -> float | None:
        now = time.time()
        if asked_age is not None:
            return now - asked_age
        if kind.days is None:
            return None
        if kind.worth != "working":  # That can wait, so a clock that leaps ahead is not believed.
            wall, monotonic = self._started_at
            now = min(now, wall + time.monotonic() - monotonic)
        return now - kind.days * DAY_SECONDS

    async def _error_of(self, work: Awaitable[None]) -> str | None:
        """One kind's failure must not keep the others from making room."""
        try:
            with naming_a_full_disk(), naming_damage():
                await work
        except (AgentboxError, OSError) as error:
            return self.core.privacy.mask(str(error))
        return None


def _asked_for(order: api.Prune, kinds: Sequence[Kept]) -> set[str]:
    """The kinds that go by the operator's age."""
    choices = {kind.name: kind.worth for kind in kinds if kind.free and kind.takes_an_age}
    asked = {name.strip().lower() for name in order.kinds}
    if unknown := asked - choices.keys():
        raise Invalid(
            f"{min(unknown)!r:.60} cannot be pruned by age. These can: {', '.join(choices)}. "
            "`agentbox disk` says how to free the rest."
        )
    worths = {"stored": order.stored, "evidence": order.evidence}
    asked |= {name for name, worth in choices.items() if worths.get(worth)}
    if order.older_than is None:
        if asked:
            raise Invalid("Say from which age these go, such as with --older-than 180d.")
    elif not asked:
        raise Invalid(f"Say what goes at that age: --stored, --evidence, or {', '.join(choices)}.")
    elif order.older_than < api.LEAST_AGE_SECONDS:
        raise Invalid("The age must be at least 1h, since anything younger may be in use.")
    elif not (order.confirm or order.dry_run):
        raise Invalid("What this removes does not come back. Send it again with confirm.")
    return asked


def _how_to_free(kind: Kept) -> str:
    ways = []
    if kind.days and (kind.takes_an_age or not kind.advice):
        ways.append(f"Expires after {kind.days} day{'s' * (kind.days > 1)}")
    elif kind.free and kind.takes_an_age:
        ways.append(f"`agentbox prune {kind.name} --older-than AGE`")
    return ". ".join(filter(None, [*ways, kind.advice]))
