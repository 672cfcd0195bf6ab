"""Learning the devices' inbox relays from public indexers, where the operator named some."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from agentbox.background import Background, every
from agentbox.core.addresses import relay_url
from agentbox.core.core import Core, Part
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.kinds import INBOX_RELAYS
from agentbox.relay.server import Relay

REFRESH_SECONDS = 3600


class Indexers(Part):
    def __init__(self, core: Core, relay: Relay) -> None:
        self._core, self._relay = core, relay

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        def start_over(changed: Grant | None = None) -> None:
            if changed is None or changed.role is Role.DEVICE:
                for task in lookups:
                    task.cancel()
                lookups[:] = [tasks.start(every(REFRESH_SECONDS, chore)) for chore in chores]

        urls = map(relay_url, self._core.settings.phone.indexers)
        chores = [partial(self._look_up, url) for url in urls]
        lookups: list[asyncio.Task[None]] = []
        async with Background() as tasks:
            start_over()
            self._core.grants.listeners.append(start_over)
            yield
            self._core.grants.listeners.remove(start_over)

    async def _look_up(self, url: str) -> None:
        from agentbox.relay.client import RelayLink

        if devices := [grant.key for grant in self._core.grants.active(Role.DEVICE)]:
            async with RelayLink(url, private=True) as link:
                for event in await link.fetch([{"kinds": [INBOX_RELAYS], "authors": devices}]):
                    await self._relay.publish(event)
