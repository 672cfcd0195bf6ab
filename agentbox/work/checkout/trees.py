"""Trees of files from snapshots and patches, made in the sandbox. It needs no database.

Each function raises `Unprocessable` if the data is at fault.
"""

import asyncio
import os
from collections.abc import AsyncIterable, Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agentbox.clip import Clip
from agentbox.errors import TooLarge, Unavailable, Unprocessable
from agentbox.sandbox.launcher import Policy, python_module, save_bytecode
from agentbox.sandbox.process import Child, drain
from agentbox.work.checkout.paths import REFUSED, Change

GIT_SECONDS = 600
_PROGRAM = "agentbox.work.checkout.program"
_LONGEST_ANSWER_BYTES = 512 << 20

Spawn = Callable[[Sequence[str], Policy], Awaitable[Child]]
Snapshot = AsyncIterable[bytes] | None
"""The bytes of a tar.gz. With none, the tree is empty."""


async def unpack(spawn: Spawn, folder: Path, snapshot: Snapshot) -> None:
    await _run(spawn, folder, "unpack", [], snapshot)


async def check_out(spawn: Spawn, folder: Path, snapshot: Snapshot, inherited: bytes) -> None:
    """As a repository, for a worker."""
    await _run(spawn, folder, "check_out", [inherited], snapshot)


async def apply(
    spawn: Spawn, folder: Path, patch: bytes, only: Collection[str] | None = None
) -> list[Change]:
    """Apply a patch, or `only` these paths of it. Gives all of its changes."""
    chosen = None if only is None else list(only)
    return msgspec.convert(await _run(spawn, folder, "apply", [patch, chosen]), list[Change])


async def diff(
    spawn: Spawn, folder: Path, snapshot: Snapshot, inherited: bytes, since: int = 0
) -> tuple[bytes, bytes]:
    """A worker's patch, and a tar.gz of the files that the patch shows only in part."""
    patch, files = await _run(spawn, folder, "diff", [inherited, since], snapshot)
    return patch, files


async def touched(spawn: Spawn, folder: Path, patches: Sequence[bytes]) -> set[str]:
    return set(map(os.fsdecode, await _run(spawn, folder, "touched", [patches])))


async def versions(
    spawn: Spawn, folder: Path, snapshot: Snapshot, names: Collection[str], patches: Sequence[bytes]
) -> list[Path]:
    """Folders that hold just these files: as the snapshot has them, and then after each patch."""
    await _run(spawn, folder, "write_versions", [[*map(os.fsencode, names)], patches], snapshot)
    return [folder / str(number) for number in range(len(patches) + 1)]


async def merge(
    spawn: Spawn, folder: Path, ours: Path, histories: Sequence[Sequence[Path]]
) -> Path:
    """Our files with each history's changes merged in. All of them lie within `folder`."""
    named = [[str(version.relative_to(folder)) for version in one] for one in histories]
    await _run(spawn, folder, "merge", [str(ours.relative_to(folder)), named, "merged"])
    return folder / "merged"


async def compare(spawn: Spawn, folder: Path, old: Path, new: Path) -> bytes:
    """The patch between two folders within `folder`."""
    names = [str(one.relative_to(folder)) for one in (old, new)]
    return bytes(await _run(spawn, folder, "compare", names))


async def _run(
    spawn: Spawn, folder: Path, verb: str, arguments: Sequence[object], snapshot: Snapshot = None
) -> Any:
    errors = Clip(2000)
    await save_bytecode(_PROGRAM)
    process = await spawn(python_module(_PROGRAM, verb), Policy(folder, memory_mb=2048))
    jobs: list[asyncio.Task[Any]] = [
        asyncio.create_task(_feed(process, msgspec.msgpack.encode(arguments), snapshot)),
        asyncio.create_task(_answer(process)),
        asyncio.create_task(drain(process.stderr, errors)),
    ]
    try:
        async with asyncio.timeout(GIT_SECONDS):
            _, answer, _ = await asyncio.gather(*jobs)
            code = await process.wait()
    except TimeoutError:
        raise Unavailable(f"`{verb}` took more than {GIT_SECONDS} s") from None
    finally:
        for job in jobs:
            job.cancel()
        await process.close()
    if code:
        why = process.stopped or " ".join(errors.text().split())
        raise (Unprocessable if code == REFUSED else Unavailable)(why)
    return msgspec.msgpack.decode(answer)


async def _feed(process: Child, arguments: bytes, snapshot: Snapshot) -> None:
    """The program ends without reading the snapshot if it has no need of it."""

    async def send(data: bytes) -> bool:
        with suppress(ConnectionError):
            if not process.stdin.is_closing():
                process.stdin.write(data)
                await process.stdin.drain()
                return True
        return False

    if await send(len(arguments).to_bytes(8) + arguments) and snapshot:
        async for chunk in snapshot:
            if not await send(chunk):
                break
    process.stdin.close()


async def _answer(process: Child) -> bytearray:
    answer = bytearray()
    while chunk := await process.stdout.read(1 << 16):
        answer += chunk
        if len(answer) > _LONGEST_ANSWER_BYTES:
            raise TooLarge("The changed files are too large to hand in.")
    return answer
