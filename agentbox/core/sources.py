"""What comes from a grant ends with it.

A token, a rule, a message and an approval each store their sources: the terms of the grants that
they came from. Each is void once `Grants.stand` denies one of those. A term never comes back, so
nothing has to be found and cancelled when a grant ends, and a restart changes nothing.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from agentbox.background import first_to_end, wait_for
from agentbox.errors import Forbidden
from agentbox.identity.grants import Grants
from agentbox.identity.rights import Grant, Terms

T = TypeVar("T")
ENDED = "The grant or session that this came from has ended."
EXPIRY_CHECK_SECONDS = 1
"""The wall clock decides an expiry, and it jumps when a laptop wakes, so no timer can be set."""

current_sources: ContextVar[Terms] = ContextVar("current_sources", default=())
"""Those of the request or turn under way. Whatever it sets going inherits them."""


@contextmanager
def coming_from(sources: Terms) -> Iterator[None]:
    before = current_sources.set(sources)
    try:
        yield
    finally:
        current_sources.reset(before)


async def run_under(
    grants: Grants, sources: Terms, work: Callable[[], Coroutine[Any, Any, T]]
) -> T:
    """Do work that comes from these sources. If one ends, cancel it and raise `Forbidden`."""
    if not grants.stand(sources):
        raise Forbidden(ENDED)

    async def fail_when_ended() -> None:
        await until_ended(grants, sources)
        raise Forbidden(ENDED)

    with coming_from(sources):
        result: T = await first_to_end(work(), fail_when_ended())
    return result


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
