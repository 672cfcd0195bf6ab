"""The connection to the host's /wss/agent-events.

Its queue is the activity log from a stored cursor on, so it survives a restart and takes no memory.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from agentbox.api import host as api
from agentbox.background import Background, Backoff, first_to_end, forever
from agentbox.core import restore_pause
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Unavailable
from agentbox.host import actions
from agentbox.host.bc20 import Bridge
from agentbox.host.prompts import Prompts
from agentbox.host.session import Session
from agentbox.identity.rights import Role
from agentbox.storage.database import Transaction

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

PATH, SUBPROTOCOL = "/wss/agent-events", "vc-agent-events.v1"
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 2.0, 30.0
MAX_QUEUED = 10_000
BATCH = 100
MAX_FRAME_BYTES = 1 << 20

log = logging.getLogger(__name__)


class HostLink(Part):
    def __init__(self, core: Core, session: Session, bridge: Bridge, prompts: Prompts) -> None:
        self._core, self._session, self._bridge, self._prompts = core, session, bridge, prompts
        self.connected = False
        self._problem: str | None = None
        self._cursor = self._sent = self._dropped = 0

    @cached_property
    def salt(self) -> bytes:
        """Keys the ids of nodes whose names stay here."""
        return self._core.signers.operator.derive_secret("agentbox-node-ids-v1")

    def restored(self, tx: Transaction) -> None:
        """The host may already have had what the backup still queues."""
        tx.execute("DELETE FROM host_cursors")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        core, url = self._core, self._session.url
        cursors = dict(core.db.reader.execute("SELECT url, seq FROM host_cursors"))
        self._cursor = cursors.get(url, core.activity.last_seq())
        # What happened before the link was on, or while it was off, is never sent.
        if set(cursors) != ({url} if url else set()):
            await core.db.write(self._save_cursor)
        async with Background() as tasks:
            if url:
                tasks.start(forever(partial(self._stay_connected, url)))
            yield

    async def _stay_connected(self, url: str) -> None:
        await self._core.restore_pause.released()
        backoff = Backoff(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        while True:
            started, known = time.monotonic(), self._problem
            try:
                await self._converse(url)
            except AgentboxError as error:
                self._problem = self._core.privacy.mask(str(error))
            if self._problem != known:
                log.warning("the host link is down, and will be tried again: %s", self._problem)
            if self.connected and time.monotonic() - started > FIRST_WAIT_SECONDS:
                backoff.reset()
            self.connected = False
            await asyncio.sleep(backoff.next())

    async def _converse(self, url: str) -> None:
        from websockets import InvalidStatus, Subprotocol, WebSocketException
        from websockets.asyncio.client import connect

        class Direct(connect):
            def process_redirect(self, exc: Exception) -> Exception:
                return exc  # The token and the actions are for the host that the operator named.

        try:
            async with Direct(
                f"ws{url.removeprefix('http')}{PATH}",
                subprotocols=[Subprotocol(SUBPROTOCOL)],
                additional_headers=await self._session.credentials("GET", PATH),
                compression=None,
                close_timeout=1,
                max_size=MAX_FRAME_BYTES,
            ) as socket:
                self.connected, self._problem = True, None
                await first_to_end(self._send(socket), self._hear(socket))
        except (OSError, WebSocketException) as error:
            if isinstance(error, InvalidStatus):
                self._session.forget()
            raise Unavailable(f"{url}{PATH}: {str(error) or 'it does not answer'}") from None

    async def _hear(self, socket: "ClientConnection") -> None:
        while True:
            await self._prompts.on_frame(await socket.recv(decode=False))
            await asyncio.sleep(0)

    async def _send(self, socket: "ClientConnection") -> None:
        core = self._core
        while True:
            await core.activity.beyond(self._cursor)
            lost = self._overflow()
            self._cursor, self._dropped = self._cursor + lost, self._dropped + lost
            entries = core.activity.page(BATCH, self._cursor)
            if due := [entry for entry in entries if self._is_for_the_host(entry)]:
                for frame in await core.db.write(partial(self._frames, due)):
                    await socket.send(frame, text=True)
                await (await socket.ping())  # The host acknowledges nothing, but it reads in order.
                self._sent += len(due)
            self._cursor = entries[-1]["seq"]
            await (core.db.write(self._save_cursor) if due else asyncio.sleep(0))

    def _is_for_the_host(self, entry: actions.Entry) -> bool:
        """What the operator, devices and visitors do is their own business."""
        held = self._core.grants.of(actions.actor_of(entry) or "")
        return actions.STATED in entry["payload"] or any(g.role is Role.AGENT for g in held)

    def _frames(self, entries: list[dict[str, object]], tx: Transaction) -> list[bytes]:
        cross = partial(self._bridge.outward, tx)
        return [actions.build(entry, self.salt, cross).frame() for entry in entries]

    def _save_cursor(self, tx: Transaction) -> None:
        tx.execute("DELETE FROM host_cursors")
        if url := self._session.url:
            tx.execute("INSERT INTO host_cursors VALUES (?, ?)", (url, self._cursor))

    def _backlog(self) -> int:
        return self._core.activity.last_seq() - self._cursor if self._session.url else 0

    def _overflow(self) -> int:
        return max(0, self._backlog() - MAX_QUEUED)

    @api.GetHost.handler
    async def _status(self, *_: object) -> api.HostStatus:
        url = self._session.url
        return api.HostStatus(
            url=url,
            state="connected" if self.connected else "connecting" if url else "off",
            problem=restore_pause.REASON if url and self._core.restore_pause else self._problem,
            queued=min(self._backlog(), MAX_QUEUED),
            sent=self._sent,
            dropped=self._dropped + self._overflow(),
            subscriptions=self._prompts.subscriptions(),
        )

    @api.GetUrnMapping.handler
    async def _mapping(self, _: str, wanted: api.GetUrnMapping) -> api.UrnMapping:
        return self._bridge.mapping(wanted.urn)
