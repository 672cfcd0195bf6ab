"""Background work: starting it, repeating it, waking it, and trying again after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from typing import Any, TypeVar

from agentbox.errors import PASSING, AgentboxError
from agentbox.storage.disk import naming_a_full_disk

T = TypeVar("T")
BackgroundWork = Coroutine[Any, Any, Any]

log = logging.getLogger(__name__)


class Background:
    """Background work that ends with its `async with` block. A failure is logged, not spread."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: BackgroundWork) -> asyncio.Task[Any]:
        """In a fresh context, so that it inherits no sources from a request."""
        task = asyncio.create_task(work, context=Context())
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def __aenter__(self) -> "Background":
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
        self._next: asyncio.Event | None = None

    def announce(self) -> None:
        if self._next is not None:
            self._next.set()
            self._next = None

    def next(self) -> Awaitable[object]:
        """The first change after this call, even if it comes before the wait begins."""
        if self._next is None:
            self._next = asyncio.Event()
        return self._next.wait()


@dataclass
class Backoff:
    """The growing waits between attempts."""

    first: float = 0.25
    longest: float = 60
    factor: float = 2
    _last: float = 0

    def next(self) -> float:
        self._last = min(self._last * self.factor or self.first, self.longest)
        return self._last

    def reset(self) -> None:
        self._last = 0


async def wait_for(until: asyncio.Event, seconds: float) -> None:
    """Wait for the event, but no longer than this, and then reset it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await until.wait()
    until.clear()


async def first_to_end(*works: BackgroundWork) -> Any:
    """Run these until one ends, and give its result. If several end at once, the first wins.

    A TaskGroup will not do, since it can lose a cancellation that meets a failure.
    """
    tasks = list(map(asyncio.create_task, works))
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def retry(attempt: Callable[[], Awaitable[T]], what: str) -> T:
    """Repeat an attempt, with growing waits, for as long as its failure may pass."""
    backoff = Backoff()
    while True:
        try:
            with naming_a_full_disk():
                return await attempt()
        except PASSING as error:
            wait = backoff.next()
            if wait == backoff.first:
                log.warning("%s failed, and will be tried again: %s", what, error)
        await asyncio.sleep(wait)
