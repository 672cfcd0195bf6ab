"""One connection's NIP-77 reconciliations, as the server."""

import asyncio
from typing import NamedTuple

from agentbox.errors import Invalid, RateLimited
from agentbox.nostr import negentropy
from agentbox.nostr.filter import Filter
from agentbox.nostr.negentropy import Records
from agentbox.relay import limits
from agentbox.relay.connection.frames import FrameWriter
from agentbox.relay.hub import Hub
from agentbox.relay.read_policy import Viewer

_IDLE = f"closed: no message came for {limits.SYNC_IDLE_SECONDS} seconds; send NEG-OPEN again"


class _Open(NamedTuple):
    records: Records
    timer: asyncio.TimerHandle


class SyncHandler:
    __slots__ = ("_hub", "_open", "_output")

    def __init__(self, hub: Hub, output: FrameWriter) -> None:
        self._hub, self._output = hub, output
        self._open: dict[str, _Open] = {}

    async def open(self, name: str, filter: Filter, viewer: Viewer, most: int, text: str) -> None:
        hub = self._hub
        if len(self._open) >= limits.SYNCS:
            raise RateLimited(f"a connection may run {limits.SYNCS} syncs; close one first")
        # One at a time, so that the memory in use is known before more is taken.
        async with hub.sync_lock:
            if hub.sync_records >= limits.SYNC_RECORDS_IN_ALL:
                raise RateLimited("the relay is busy with other syncs; try again in a minute")
            self._hold(name, await hub.queries.records(filter, viewer, most))
        await self.step(name, text)

    async def step(self, name: str, text: str) -> None:
        if (held := self._open.get(name)) is None:
            self._output.send("NEG-ERR", name, "closed: no such sync is open; send NEG-OPEN")
            return
        self.close(name)
        try:
            message = bytes.fromhex(text)
        except ValueError:
            raise Invalid("a negentropy message is written in hex") from None
        self._hold(name, held.records)
        try:
            reply = await asyncio.to_thread(negentropy.respond, held.records, message)
        except Invalid:
            self.close(name)
            raise
        self._output.send("NEG-MSG", name, reply.hex())

    def close(self, name: str, reason: str = "") -> None:
        if (held := self._open.pop(name, None)) is not None:
            held.timer.cancel()
            self._hub.sync_records -= len(held.records)
            if reason:
                self._output.send("NEG-ERR", name, reason)

    def close_all(self, reason: str = "") -> None:
        for name in list(self._open):
            self.close(name, reason)

    def _hold(self, name: str, records: Records) -> None:
        loop = asyncio.get_running_loop()
        timer = loop.call_later(limits.SYNC_IDLE_SECONDS, self.close, name, _IDLE)
        self._open[name] = _Open(records, timer)
        self._hub.sync_records += len(records)
