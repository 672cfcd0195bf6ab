"""A check's first tree, unpacked while the worker is still at work. No code runs in it before."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agentbox.api.work_limits import MAX_TREE_BYTES
from agentbox.background import Background
from agentbox.errors import AgentboxError
from agentbox.sandbox.launcher import Sandbox

Unpack = Callable[[Path], Awaitable[None]]
_AMPLE_BYTES = 2 * MAX_TREE_BYTES
"""With less room than this, a spare might take what the worker needs."""


class _Spare(NamedTuple):
    holds: Hashable
    tree: asyncio.Future[Path]
    job: asyncio.Task[None]


@dataclass
class Spares:
    sandbox: Sandbox
    background: Background
    _of_task: dict[str, _Spare] = field(default_factory=dict)

    def prepare(self, task: str, holds: Hashable, unpack: Unpack) -> None:
        self.drop(task)
        tree: asyncio.Future[Path] = asyncio.Future()
        job = self.background.start(self._keep(unpack, tree))
        self._of_task[task] = _Spare(holds, tree, job)

    async def _keep(self, unpack: Unpack, tree: asyncio.Future[Path]) -> None:
        """Until it is cancelled."""
        folder = self.sandbox.new_workspace()
        try:
            if shutil.disk_usage(folder).free > _AMPLE_BYTES:
                await unpack(folder / "tree")
                tree.set_result(folder / "tree")
                await asyncio.Future()
        except AgentboxError:
            pass  # The check will unpack its own, and say what is wrong.
        finally:
            await self.sandbox.discard(folder)

    async def take(self, task: str, holds: Hashable, empty: Path) -> bool:
        """Whether the task had such a tree, which is then in the empty folder's place."""
        if (spare := self._of_task.pop(task, None)) is None:
            return False
        try:
            if spare.holds != holds:
                return False
            either: list[asyncio.Future[Any]] = [spare.tree, spare.job]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if spare.tree.done():
                spare.tree.result().rename(empty)
            return spare.tree.done()
        finally:
            spare.job.cancel()

    def drop(self, task: str) -> None:
        if spare := self._of_task.pop(task, None):
            spare.job.cancel()
