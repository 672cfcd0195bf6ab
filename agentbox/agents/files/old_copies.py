"""Removing the workspaces' copies of old chat files. One that was edited is no copy, and stays."""

import asyncio
import hashlib
import os
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from agentbox.agents.files import workspace
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.turns.request import TurnRequest
from agentbox.api.files import File
from agentbox.core.kept import Pruning
from agentbox.errors import Damaged, Forbidden, Invalid, NotFound


async def free(pruning: Pruning, files: ChatFiles) -> None:
    core = pruning.core
    for name, agent in core.agents().items():
        sides = core.home.workspaces.glob(core.side_path(agent, "*").name)
        for root in ((core.home.workspaces / name).resolve(), *map(Path.resolve, sides)):
            numbers = await asyncio.to_thread(_placed_before, root, pruning.before)
            async for file in files.numbered(agent, numbers):
                with suppress(Damaged, Forbidden, Invalid, NotFound):
                    await _remove_if_same(pruning, files, agent, root, file)


def _placed_before(root: Path, before: float) -> set[str]:
    with suppress(OSError), os.scandir(root / workspace.FOLDER) as entries:
        return {one.name for one in entries if one.stat(follow_symlinks=False).st_mtime < before}
    return set()


async def _remove_if_same(
    pruning: Pruning, files: ChatFiles, agent: str, root: Path, file: File
) -> None:
    core = pruning.core
    copy = workspace.open_file(root, core.home.path.resolve(), workspace.path_of(file))
    try:
        found = os.fstat(copy.fileno())
        if found.st_size != file.size:
            return
        with (await files.open(file)).file as original:
            if not await asyncio.to_thread(_are_same, copy, original):
                return
        # No `await` from here to the removal, so no turn can begin between.
        if any(turn.agent == agent for turn in core.jobs.owed(TurnRequest)):
            return
        now = os.lstat(root / workspace.path_of(file))
        if (now.st_ino, now.st_ctime_ns) != (found.st_ino, found.st_ctime_ns):
            return
        pruning.items += 1
        pruning.file_bytes += found.st_blocks * 512
        if not pruning.dry_run:
            workspace.remove(root, file)
    except FileNotFoundError:
        return
    finally:
        await asyncio.to_thread(copy.close)  # This frees its blocks, which can take long.


def _are_same(*files: BufferedIOBase) -> bool:
    digests = set()
    for file in files:
        digest = hashlib.sha256()
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        digests.add(digest.digest())
    return len(digests) == 1
