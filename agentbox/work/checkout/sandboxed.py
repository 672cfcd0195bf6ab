"""The workbench: every step that touches a task's files, each run in the sandbox."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from agentbox.api import work_records as said
from agentbox.api.work_records import Artifact
from agentbox.clip import Clip
from agentbox.core.core import Core
from agentbox.errors import Unavailable, Unprocessable
from agentbox.sandbox.launcher import Policy, python_module
from agentbox.sandbox.process import CHUNK_BYTES, Child, drain
from agentbox.work.artifacts import secret_scan
from agentbox.work.artifacts.store import Artifacts, limited
from agentbox.work.checkout import git
from agentbox.work.model.state import first

STEP_SECONDS = 600

Spawn = Callable[[Sequence[str], Policy], Awaitable[Child]]


class Bench:
    def __init__(self, core: Core, artifacts: Artifacts) -> None:
        self._core, self._artifacts = core, artifacts

    async def unpack(self, task: said.Task, folder: Path) -> None:
        await self._run("unpack", folder, first(task.artifacts, "snapshot"))

    async def check_out(self, task: said.Task, folder: Path) -> None:
        await self._run("check-out", folder, first(task.artifacts, "snapshot"))

    async def apply(self, patch: Artifact, folder: Path) -> list[str]:
        """The paths that it changed. Raises `Unprocessable` if it does not apply."""
        changed = await self._run("apply", folder, patch)
        return changed.decode(errors="replace").split("\0")[:-1]

    async def patch(
        self, task: said.Task, folder: Path, worker: str, *, since: int = 0
    ) -> Artifact | None:
        """How a folder differs from the task's input, in the files changed `since` that time."""
        snapshot = first(task.artifacts, "snapshot")
        if not (changes := await self._run("diff", folder, snapshot, str(since))):
            return None
        if secret_scan.has_delta(changes):
            files = await run_step(self._core.sandbox.spawn, "pack-touched", folder, changes)
            await self._artifacts.screen(files, "that artifact")
        return replace(await self._artifacts.put(changes, worker), name="work.patch", role="patch")

    async def _run(self, verb: str, folder: Path, given: Artifact | None, *more: str) -> bytes:
        data = await self._artifacts.read(given.sha256) if given else b""
        return await run_step(self._core.sandbox.spawn, verb, folder, data, *more)


async def run_step(spawn: Spawn, verb: str, folder: Path, data: bytes, *more: str) -> bytes:
    """Run one of `tree`'s verbs on a folder. Raises `Unprocessable` if the data is at fault."""

    async def output() -> bytes:
        chunks = limited(_chunks(process.stdout))
        return b"".join([chunk async for chunk in chunks])

    command, errors = python_module(git.__name__, verb, *more), Clip(2000)
    process = await spawn(command, Policy(folder, memory_mb=2048))
    try:
        async with asyncio.timeout(STEP_SECONDS):
            if not process.stdin.is_closing():
                process.stdin.write(data)
                process.stdin.close()
            found, _ = await asyncio.gather(output(), drain(process.stderr, errors))
            code = await process.wait()
    except TimeoutError:
        raise Unavailable(f"`{verb}` took more than {STEP_SECONDS} s") from None
    finally:
        await process.close()
    if code:
        why = process.stopped or " ".join(errors.text().split())
        raise (Unprocessable if code == git.REFUSED else Unavailable)(why)
    return found


async def _chunks(stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
    while chunk := await stream.read(CHUNK_BYTES):
        yield chunk
