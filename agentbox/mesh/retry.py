"""Trying again while something is down."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from agentbox.errors import RateLimited, StorageFull, Unavailable
from agentbox.storage.disk import naming_a_full_disk

T = TypeVar("T")
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.25, 60

log = logging.getLogger(__name__)


def may_pass(reason: str) -> bool:
    """Whether a relay's refusal is worth another try."""
    return reason.startswith(("rate-limited:", "error:"))


async def pause(until: asyncio.Event, seconds: float) -> None:
    """Wait for the event, but no longer than this, and then reset it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await until.wait()
    until.clear()


async def side_by_side(*works: Coroutine[Any, Any, object]) -> None:
    """Run these until one ends. A TaskGroup can lose a cancellation that meets a failure."""
    tasks = list(map(asyncio.create_task, works))
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def persist(attempt: Callable[[], Awaitable[T]], what: str) -> T:
    """Repeat an attempt, with growing waits, for as long as its failure may pass."""
    wait = FIRST_WAIT_SECONDS
    while True:
        try:
            with naming_a_full_disk():
                return await attempt()
        except (Unavailable, StorageFull, RateLimited) as error:
            if wait == FIRST_WAIT_SECONDS:
                log.warning("%s failed, and will be tried again: %s", what, error)
        await asyncio.sleep(wait)
        wait = min(2 * wait, LONGEST_WAIT_SECONDS)
