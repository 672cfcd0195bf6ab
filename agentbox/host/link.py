"""The connection to the host's /wss/agent-events.

Its queue is the activity log from a stored cursor on, so it survives a restart and takes no memory.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from agentbox.api import host as api
from agentbox.background import Background, Backoff, first_to_end, forever
from agentbox.core import restore_pause
from agentbox.core.activity import Entry
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Invalid, Unavailable
from agentbox.host import actions
from agentbox.host.bc20 import Bridge
from agentbox.host.prompts import Prompts
from agentbox.host.session import Session
from agentbox.identity.rights import Role
from agentbox.storage.database import Transaction

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

PATH = "/wss/agent-events"
SUBPROTOCOL = "vc-agent-events.v1"
FIRST_WAIT_SECONDS = 2.0
LONGEST_WAIT_SECONDS = 30.0
MAX_QUEUED = 10_000
MAX_FRAME_BYTES = 1 << 20

log = logging.getLogger(__name__)


@dataclass
class HostLink(Part):
    core: Core
    session: Session
    bridge: Bridge
    prompts: Prompts
    salt: bytes
    connected: bool = False
    _problem: str | None = None
    _cursor: int = 0
    _sent: int = 0
    _dropped: int = 0

    def restored(self, tx: Transaction) -> None:
        """The host may already have had what the backup still queues."""
        self.core.activity.forget_cursors(tx, "host")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        url = self.session.url
        cursors = self.core.activity.cursors("host")
        self._cursor = cursors.get(url or "", self.core.activity.last_seq())
        # What happened before the link was on, or while it was off, is never sent.
        if set(cursors) != ({url} if url else set()):
            await self.core.db.write(self._save_cursor)
        async with Background() as background:
            if url:
                background.start(forever(partial(self._stay_connected, url)))
            yield

    async def _stay_connected(self, url: str) -> None:
        await self.core.restore_pause.released()
        backoff = Backoff(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        while True:
            started = time.monotonic()
            known = self._problem
            try:
                await self._connect(url)
            except AgentboxError as error:
                self._problem = self.core.privacy.mask(str(error))
            if self._problem != known:
                log.warning("the host link is down, and will be tried again: %s", self._problem)
            if self.connected and time.monotonic() - started > FIRST_WAIT_SECONDS:
                backoff.reset()
            self.connected = False
            await asyncio.sleep(backoff.next())

    async def _connect(self, url: str) -> None:
        from websockets import InvalidStatus, Subprotocol, WebSocketException
        from websockets.asyncio.client import connect

        class Direct(connect):
            def process_redirect(self, exc: Exception) -> Exception:
                return exc  # The token and the actions are for the host that the operator named.

        credentials = await self.session.credentials("GET", PATH)
        try:
            async with Direct(
                f"ws{url.removeprefix('http')}{PATH}",
                subprotocols=[Subprotocol(SUBPROTOCOL)],
                additional_headers=credentials,
                compression=None,
                close_timeout=1,
                max_size=MAX_FRAME_BYTES,
            ) as socket:
                self.connected = True
                self._problem = None
                self.session.worked("frames")
                await first_to_end(self._send(socket), self._receive(socket))
        except (OSError, WebSocketException) as error:
            problem = f"{url}{PATH}: {str(error) or 'it does not answer'}"
            if isinstance(error, InvalidStatus):
                self.session.forget()
                if error.response.status_code == 401:
                    problem += f". {self._cure_for_401(credentials)}"
            raise Unavailable(problem) from None

    def _cure_for_401(self, credentials: dict[str, str]) -> str:
        if name := self.core.settings.host.token_secret:
            return f"Store a current session token with `agentbox secret set {name}`."
        if "X-Nostr-Token" in credentials:
            return "The session has ended, and the box will log in again."
        return (
            "That socket takes only a session token, and the host gives none. "
            "Start the host with VISIONCLAW_LEGACY_SESSIONS=1."
        )

    async def _receive(self, socket: "ClientConnection") -> None:
        while True:
            try:
                await self.prompts.on_frame(await socket.recv(decode=False))
            except Invalid as error:
                self.session.failed("frames", str(error))
            await asyncio.sleep(0)

    async def _send(self, socket: "ClientConnection") -> None:
        async for entries in self.core.activity.follow(self._cursor, max_behind=MAX_QUEUED):
            skipped = entries[0]["seq"] - self._cursor - 1
            self._dropped += skipped
            self._cursor += skipped
            if due := [entry for entry in entries if self._is_for_the_host(entry)]:
                for frame in await self.core.db.write(partial(self._frames, due)):
                    await socket.send(frame, text=True)
                await (await socket.ping())  # The host acknowledges nothing, but it reads in order.
                self._sent += len(due)
            self._cursor = entries[-1]["seq"]
            if due:
                await self.core.db.write(self._save_cursor)

    def _is_for_the_host(self, entry: Entry) -> bool:
        """What the operator, devices and visitors do is their own business."""
        held = self.core.grants.of(actions.actor_of(entry) or "")
        return actions.STATED in entry["payload"] or any(g.role is Role.AGENT for g in held)

    def _frames(self, entries: list[Entry], tx: Transaction) -> list[bytes]:
        translate = partial(self.bridge.outward, tx)
        return [actions.build(entry, self.salt, translate).frame() for entry in entries]

    def _save_cursor(self, tx: Transaction) -> None:
        self.core.activity.forget_cursors(tx, "host")
        if url := self.session.url:
            self.core.activity.save_cursor(tx, "host", url, self._cursor)

    @api.GetHost.handler
    async def _status(self, *_: object) -> api.HostStatus:
        url = self.session.url
        backlog = self.core.activity.last_seq() - self._cursor if url else 0
        return api.HostStatus(
            url=url,
            state="connected" if self.connected else "connecting" if url else "off",
            problem=restore_pause.REASON if url and self.core.restore_pause else self._problem,
            queued=min(backlog, MAX_QUEUED),
            sent=self._sent,
            dropped=self._dropped + max(0, backlog - MAX_QUEUED),
            subscriptions=self.prompts.subscriptions(),
            failures=list(self.session.failures.values()),
        )
