"""The trees of a box's tasks, made from its artifacts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentbox.api.work_records import MAX_ARTIFACT_BYTES, Artifact
from agentbox.core.core import Core
from agentbox.errors import TooLarge
from agentbox.work.artifacts import readers
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.checkout import trees
from agentbox.work.checkout.paths import Change
from agentbox.work.model.state import TaskState, first


class Input(NamedTuple):
    """What an attempt starts from."""

    snapshot: Artifact | None
    inherited: Artifact | None
    """A patch to the snapshot, with the accepted results of the task's blockers."""


@dataclass
class Checkouts:
    core: Core
    artifacts: Artifacts

    def input(self, state: TaskState) -> Input:
        """That of the latest attempt. Raises unless it was sent to this box with the task."""
        found = Input(first(state.task.body.artifacts, "snapshot"), state.inherited)
        readers.require_in_task(self.core.db.reader, state.task.id, filter(None, found))
        return found

    async def unpack(self, state: TaskState, folder: Path) -> None:
        snapshot, inherited = self.input(state)
        await trees.unpack(self.core.sandbox.spawn, folder, self._stream(snapshot))
        if inherited:
            await self.apply_patch(inherited, folder)

    async def check_out(self, state: TaskState, folder: Path) -> None:
        await trees.check_out(self.core.sandbox.spawn, folder, *await self._opened(state))

    async def apply_patch(
        self, patch: Artifact, folder: Path, only: Collection[str] | None = None
    ) -> list[Change]:
        """Gives all of its changes. Raises `Unprocessable` if it does not apply."""
        data = await self.artifacts.read(patch.sha256)
        return await trees.apply(self.core.sandbox.spawn, folder, data, only)

    async def patch(
        self, state: TaskState, folder: Path, worker: str, *, since: int = 0
    ) -> Artifact | None:
        """How a folder differs from the task's input, in the files changed `since` that time."""
        snapshot, inherited = await self._opened(state)
        patch, files = await trees.diff(self.core.sandbox.spawn, folder, snapshot, inherited, since)
        if not patch:
            return None
        await self.artifacts.screen(files, "that artifact")
        stored = await self.artifacts.put(_within_limit(patch), worker)
        return replace(stored, name="work.patch", role="patch")

    async def merged(self, state: TaskState, blockers: Sequence[TaskState]) -> bytes:
        """The blockers' results, as one patch to a task's snapshot."""
        folder = self.core.sandbox.new_workspace()
        try:
            return _within_limit(await self._merged(state, blockers, folder))
        finally:
            await self.core.sandbox.discard(folder)

    async def _merged(self, state: TaskState, blockers: Sequence[TaskState], folder: Path) -> bytes:
        async def versions(task: TaskState, patches: Sequence[bytes]) -> list[Path]:
            snapshot = self._stream(self.input(task).snapshot)
            return await trees.versions(spawn, folder / task.task.id, snapshot, names, patches)

        spawn = self.core.sandbox.spawn
        results = [await self._patches(blocker) for blocker in blockers]
        names = await trees.touched(spawn, folder, [one for patches in results for one in patches])
        histories = [await versions(*pair) for pair in zip(blockers, results, strict=True)]
        (ours,) = await versions(state, [])
        merged = await trees.merge(spawn, folder, ours, histories)
        return await trees.compare(spawn, folder, ours, merged)

    async def _patches(self, state: TaskState) -> list[bytes]:
        """Those that lead from a task's snapshot to its latest result."""
        found = state.inherited, state.latest.patch if state.latest else None
        return [await self.artifacts.read_in(state.task.id, one) for one in found if one]

    async def _opened(self, state: TaskState) -> tuple[trees.Snapshot, bytes]:
        snapshot, inherited = self.input(state)
        patch = await self.artifacts.read(inherited.sha256) if inherited else b""
        return self._stream(snapshot), patch

    def _stream(self, snapshot: Artifact | None) -> trees.Snapshot:
        return self.artifacts.stream(snapshot.sha256) if snapshot else None


def _within_limit(patch: bytes) -> bytes:
    if len(patch) > MAX_ARTIFACT_BYTES:
        raise TooLarge(f"A patch may hold {MAX_ARTIFACT_BYTES >> 20} MiB, and this one is larger.")
    return patch
