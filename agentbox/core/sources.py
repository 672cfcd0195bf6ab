"""What comes from a grant ends with it.

A token, a rule, a message and an approval each store their sources: the terms of the grants that
they came from. Each is void once `Grants.stand` denies one of those. A term never comes back, so
nothing has to be found and cancelled when a grant ends, and a restart changes nothing.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from agentbox.background import wait_for
from agentbox.errors import Forbidden
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Grant, Terms

T = TypeVar("T")
ENDED = "The grant or session that this came from has ended."
EXPIRY_CHECK_SECONDS = 1
"""The wall clock decides an expiry, and it jumps when a laptop wakes, so no timer can be set."""
QUICK_SECONDS = 1
"""An operation is left to finish for this long, so that no quick change is cut in half."""

current_sources: ContextVar[Terms] = ContextVar("current_sources", default=())
"""Those of the request or turn under way. Whatever it sets going inherits them."""


@contextmanager
def coming_from(sources: Terms) -> Iterator[None]:
    before = current_sources.set(sources)
    try:
        yield
    finally:
        current_sources.reset(before)


def require_standing(grants: Grants, sources: Terms) -> None:
    if not grants.stand(sources):
        raise Forbidden(ENDED)


@asynccontextmanager
async def ending_with(
    grants: Grants, terms: Terms, grace: float = QUICK_SECONDS
) -> AsyncIterator[None]:
    """Cancel a long block with `Forbidden` once a grant ends. A quick one costs only a timer."""
    loop = asyncio.get_running_loop()
    deadline = asyncio.timeout(None)
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        await until_ended(grants, terms)
        deadline.reschedule(loop.time())

    timer = loop.call_later(grace, lambda: watchers.append(loop.create_task(watch())))
    try:
        async with deadline:
            yield
    except TimeoutError:
        if deadline.expired():
            raise Forbidden(ENDED) from None
        raise
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()


async def run_under(
    grants: Grants, sources: Terms, work: Callable[[], Coroutine[Any, Any, T]]
) -> T:
    """Do work that comes from these sources. If one ends, cancel it and raise `Forbidden`."""
    require_standing(grants, sources)
    with coming_from(sources):
        async with ending_with(grants, sources, grace=0):
            return await work()


async def until_ended(grants: Grants, sources: Terms) -> None:
    changed = asyncio.Event()

    def wake(_: Grant) -> None:
        changed.set()

    grants.listeners.append(wake)
    try:
        while grants.stand(sources):
            await wait_for(changed, EXPIRY_CHECK_SECONDS)
    finally:
        grants.listeners.remove(wake)
