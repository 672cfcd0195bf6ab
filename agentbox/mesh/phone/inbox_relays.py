"""Where a device reads its messages: the relays in its kind 10050 list."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from agentbox.background import BackgroundWork, every, first_to_end
from agentbox.core.addresses import relay_url
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Invalid, Unavailable
from agentbox.identity.rights import Grant, Role
from agentbox.nostr.event import Event, encode, verify
from agentbox.nostr.kinds import INBOX_RELAYS
from agentbox.relay.server import Relay

MAX_INBOX_RELAYS = 5
REFRESH_SECONDS = 3600
ABSENT_SECONDS = 60
"""For so long, the indexers' word that a device has no list is not checked again."""
HELD_LISTS, HELD_LIST_BYTES = 256, 4096


@dataclass
class InboxRelays(Part):
    core: Core
    relay: Relay
    _held: dict[str, Event] = field(default_factory=dict)
    _absent_until: dict[str, float] = field(default_factory=dict)
    _devices_changed: asyncio.Event = field(default_factory=asyncio.Event)

    def hold(self, event: Event) -> None:
        """An app sends its list once, when the relay is added, which is before it is paired."""
        if len(encode(event)) <= HELD_LIST_BYTES:
            verify(event)
            earlier = self._held.pop(event.pubkey, event)
            self._held[event.pubkey] = max(event, earlier, key=lambda one: one.created_at)
            if len(self._held) > HELD_LISTS:
                del self._held[next(iter(self._held))]

    async def keep_held(self, device: str) -> None:
        if event := self._held.get(device):
            with suppress(Invalid):
                await self.relay.publish(event)
            self._held.pop(device, None)

    async def known(self, device: str) -> list[str] | None:
        """Those other than the box's own, or `None` if the indexers must be asked first."""
        await self.keep_held(device)
        lists = await self.relay.query({"kinds": [INBOX_RELAYS], "authors": [device]})
        may_exist = self._absent_until.get(device, 0) < time.monotonic()
        if not lists and self.core.settings.phone.indexers and may_exist:
            return None
        urls = dict.fromkeys(url.strip() for event in lists for url in event.values("relay"))
        relays = [url for url in urls if url.lower().startswith(("ws://", "wss://"))]
        return [url for url in relays if not self.core.addresses.is_relay(url)][:MAX_INBOX_RELAYS]

    async def find(self, device: str) -> list[str]:
        """Raises `Unavailable` while an indexer that has not answered may have the list."""
        if (relays := await self.known(device)) is not None:
            return relays

        async def failure_of(url: str) -> str:
            try:
                await self._look_up(url)
            except AgentboxError as error:
                return str(error)
            return ""

        failures = await asyncio.gather(*map(failure_of, self.core.settings.phone.indexers))
        if not any(failures):
            self._absent_until[device] = time.monotonic() + ABSENT_SECONDS
        if (relays := await self.known(device)) is None:
            raise Unavailable(f"The device's inbox relays are not known yet. {max(failures)}")
        return relays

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

        if devices := [grant.key for grant in self.core.grants.phone_apps()]:
            async with RelayClient(relay_url(url), private=True) as link:
                for event in await link.fetch([{"kinds": [INBOX_RELAYS], "authors": devices}]):
                    with suppress(Invalid):  # One that has expired is no list.
                        await self.relay.publish(event)
