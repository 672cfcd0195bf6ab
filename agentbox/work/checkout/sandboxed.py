"""All that touches a task's files, run in the sandbox."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from agentbox.api import work_records as wire
from agentbox.api.work_records import Artifact
from agentbox.clip import Clip
from agentbox.core.core import Core
from agentbox.errors import Unavailable, Unprocessable
from agentbox.sandbox.launcher import Policy, python_module
from agentbox.sandbox.process import Child, drain
from agentbox.work.artifacts import secret_scan
from agentbox.work.artifacts.store import Artifacts, read_limited
from agentbox.work.checkout import git
from agentbox.work.model.state import first

GIT_SECONDS = 600

Spawn = Callable[[Sequence[str], Policy], Awaitable[Child]]


@dataclass
class Checkouts:
    core: Core
    artifacts: Artifacts

    async def unpack(self, task: wire.Task, folder: Path) -> None:
        await self._run("unpack", folder, first(task.artifacts, "snapshot"))

    async def check_out(self, task: wire.Task, folder: Path) -> None:
        await self._run("check-out", folder, first(task.artifacts, "snapshot"))

    async def apply(self, patch: Artifact, folder: Path) -> list[str]:
        """The paths that it changed. Raises `Unprocessable` if it does not apply."""
        changed = await self._run("apply", folder, patch)
        return changed.decode(errors="replace").split("\0")[:-1]

    async def patch(
        self, task: wire.Task, folder: Path, worker: str, *, since: int = 0
    ) -> Artifact | None:
        """How a folder differs from the task's input, in the files changed `since` that time."""
        snapshot = first(task.artifacts, "snapshot")
        if not (changes := await self._run("diff", folder, snapshot, str(since))):
            return None
        if secret_scan.has_delta(changes):
            files = await run_git(self.core.sandbox.spawn, "pack-touched", folder, changes)
            await self.artifacts.screen(files, "that artifact")
        return replace(await self.artifacts.put(changes, worker), name="work.patch", role="patch")

    async def _run(self, verb: str, folder: Path, given: Artifact | None, *more: str) -> bytes:
        data = await self.artifacts.read(given.sha256) if given else b""
        return await run_git(self.core.sandbox.spawn, verb, folder, data, *more)


async def run_git(spawn: Spawn, verb: str, folder: Path, data: bytes, *more: str) -> bytes:
    """Run one of git.py's verbs on a folder. Raises `Unprocessable` if the data is at fault."""

    errors = Clip(2000)
    process = await spawn(python_module(git.__name__, verb, *more), Policy(folder, memory_mb=2048))
    try:
        async with asyncio.timeout(GIT_SECONDS):
            if not process.stdin.is_closing():
                process.stdin.write(data)
                process.stdin.close()
            found, _ = await asyncio.gather(
                read_limited(process.stdout.read), drain(process.stderr, errors)
            )
            code = await process.wait()
    except TimeoutError:
        raise Unavailable(f"`{verb}` took more than {GIT_SECONDS} s") from None
    finally:
        await process.close()
    if code:
        why = process.stopped or " ".join(errors.text().split())
        raise (Unprocessable if code == git.REFUSED else Unavailable)(why)
    return found
