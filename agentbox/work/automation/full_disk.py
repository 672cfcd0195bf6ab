"""Work that went badly while the disk was full proves nothing, and is done again."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentbox.core.core import Core
from agentbox.errors import AgentboxError, StorageFull
from agentbox.storage.disk import has_room, naming_a_full_disk

T = TypeVar("T")
TRIES_ON_A_FULL_DISK = 3
"""Not more, since the work may be what fills it."""


async def with_room(
    core: Core, work: Callable[[], Awaitable[T]], is_good: Callable[[T], bool]
) -> T:
    def had_room(failed_before: int) -> bool:
        return core.db.failed_commits == failed_before and has_room(core.home.path)

    for _ in range(TRIES_ON_A_FULL_DISK):
        while not has_room(core.home.path):
            await asyncio.sleep(1)
        failed_before = core.db.failed_commits
        try:
            with naming_a_full_disk():
                outcome = await work()
        except StorageFull:
            continue
        except AgentboxError:
            if had_room(failed_before):
                raise
        else:
            if is_good(outcome) or had_room(failed_before):
                return outcome
    raise StorageFull(f"The box's disk filled up in each of {TRIES_ON_A_FULL_DISK} tries.")
