"""Removing the workspaces of guests who have left."""

import asyncio
import os
import secrets
from contextlib import suppress
from pathlib import Path

from agentbox.agents.turns.request import TurnRequest
from agentbox.core.core import Core
from agentbox.core.kept import Pruning, bytes_on_disk
from agentbox.core.workspaces import GUEST_SIDE, guest_side
from agentbox.identity.rights import Role
from agentbox.sandbox.supervisor.scratch import remove

LEAVING = ".leaving-"
"""A workspace gets such a name first, so that no turn ever finds half of it."""


async def free_guest_workspaces(pruning: Pruning) -> None:
    core = pruning.core
    for folder in list(core.home.workspaces.glob(f"*@{GUEST_SIDE}*")):
        name, _, side = folder.name.partition("@")
        if folder.is_symlink() or _is_in_use(core, name, side):
            continue
        if await asyncio.to_thread(_has_changed_since, folder, pruning.before):
            continue
        size = await asyncio.to_thread(bytes_on_disk, folder)
        if _is_in_use(core, name, side):  # Asked again, with no `await` before the renaming.
            continue
        pruning.items += 1
        pruning.file_bytes += size
        if not pruning.dry_run:
            for listener in core.on_side_workspace_end:
                listener(core.agents().get(name, ""), side)
            folder.rename(folder.with_name(LEAVING + secrets.token_hex(8)))
    for folder in [] if pruning.dry_run else list(core.home.workspaces.glob(f"{LEAVING}*")):
        await asyncio.to_thread(remove, str(folder))


def _is_in_use(core: Core, name: str, side: str) -> bool:
    if (agent := core.agents().get(name)) is None:
        return False
    if any((turn.agent, turn.workspace) == (agent, side) for turn in core.jobs.owed(TurnRequest)):
        return True
    return not _has_left(core, side)


def _has_left(core: Core, side: str) -> bool:
    """Only a guest with a key is known to. The side that chat tokens share, for one, has none."""
    theirs = [one for role in Role for one in core.grants.ever(role) if guest_side(one.key) == side]
    return core.grants.have_ended(theirs)


def _has_changed_since(folder: Path, since: float) -> bool:
    for above, _, files in os.walk(folder):
        for name in (".", *files):
            with suppress(OSError):
                if Path(above, name).lstat().st_mtime >= since:
                    return True
    return False
