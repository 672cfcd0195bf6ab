"""Background work: starting it, repeating it, waking it, and trying again after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

from agentbox.errors import PASSING, AgentboxError
from agentbox.storage.disk import naming_a_full_disk

T = TypeVar("T")
Work = Coroutine[Any, Any, Any]
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.25, 60

log = logging.getLogger(__name__)


class Tasks:
    """Background work that ends with its `async with` block. A failure is logged, not spread."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Work) -> asyncio.Task[Any]:
        """In a fresh context, so that it does not inherit the side workspace of a request."""
        self._running.add(task := asyncio.create_task(work, context=Context()))
        task.add_done_callback(self._ended)
        return task

    async def __aenter__(self) -> "Tasks":
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _log_failure("background work failed", error)


async def every(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    """Do a chore now, and again after each pause. No failure ends that, or is logged twice over."""
    last_failure = None
    while True:
        try:
            with naming_a_full_disk():
                await chore()
            last_failure = None
        except Exception as error:
            if repr(error) != last_failure:
                _log_failure("background work failed, and will be tried again", error)
            last_failure = repr(error)
        await asyncio.sleep(seconds)


async def forever(work: Callable[[], Awaitable[object]]) -> None:
    """For work that should never end: start it again if it does."""
    await every(1, work)


def _log_failure(what: str, error: BaseException) -> None:
    if isinstance(error, AgentboxError):
        log.warning("%s: %s", what, error)
    else:
        log.error(what, exc_info=error)


class Changes:
    """Wakes all who wait, each time that something has changed."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def announce(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    def next(self) -> Awaitable[object]:
        """The first change after this call, even if it comes before the wait begins."""
        return self._next.wait()


def growing_waits(first: float, longest: float, factor: float = 2) -> Iterator[float]:
    while True:
        yield first
        first = min(factor * first, longest)


async def pause(until: asyncio.Event, seconds: float) -> None:
    """Wait for the event, but no longer than this, and then reset it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await until.wait()
    until.clear()


async def side_by_side(*works: Work) -> None:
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
    waits = growing_waits(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
    while True:
        try:
            with naming_a_full_disk():
                return await attempt()
        except PASSING as error:
            if (wait := next(waits)) == FIRST_WAIT_SECONDS:
                log.warning("%s failed, and will be tried again: %s", what, error)
        await asyncio.sleep(wait)
