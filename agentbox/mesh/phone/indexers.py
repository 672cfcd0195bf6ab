"""Learning the devices' inbox relays from public indexers, where the operator named some."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from agentbox.background import BackgroundWork, every, first_to_end
from agentbox.core.addresses import relay_url
from agentbox.core.core import Core, Part
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.kinds import INBOX_RELAYS
from agentbox.relay.server import Relay

REFRESH_SECONDS = 3600


@dataclass
class Indexers(Part):
    core: Core
    relay: Relay
    _devices_changed: asyncio.Event = field(default_factory=asyncio.Event)

    def on_grant(self, grant: Grant) -> None:
        if grant.role is Role.DEVICE:
            self._devices_changed.set()

    def background(self) -> Iterator[BackgroundWork]:
        yield self._keep_looking_up()

    async def _keep_looking_up(self) -> None:
        while urls := self.core.settings.phone.indexers:
            self._devices_changed.clear()
            lookups = [every(REFRESH_SECONDS, partial(self._look_up, url)) for url in urls]
            await first_to_end(self._devices_changed.wait(), *lookups)

    async def _look_up(self, url: str) -> None:
        from agentbox.relay.client import RelayClient

        if devices := [grant.key for grant in self.core.grants.active(Role.DEVICE)]:
            async with RelayClient(relay_url(url), private=True) as link:
                for event in await link.fetch([{"kinds": [INBOX_RELAYS], "authors": devices}]):
                    await self.relay.publish(event)
