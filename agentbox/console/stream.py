"""The stream that tells a browser when to look again."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web

from agentbox.background import first_to_end
from agentbox.core.activity import Entry
from agentbox.core.core import Core, Part
from agentbox.core.server_events import KEEP_ALIVE_SECONDS, ServerEvents, until_gone
from agentbox.core.sources import until_ended
from agentbox.identity.rights import Right

PAUSE_SECONDS = 0.25
"""Changes that come faster are told together, so a busy box costs a browser four looks a second."""
ENTRIES_AT_ONCE = 100


class ChangeStream(Part):
    """Sends `change` at once and after each commit, with the activity log's newest entries."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._stopping = asyncio.Event()

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/v1/console/stream", self._serve, allow_head=False)]

    async def hang_up(self) -> None:
        self._stopping.set()

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        core = self._core
        admitted = await core.auth.admit(request, Right.COMMAND)
        stream = ServerEvents(request)
        with suppress(ConnectionError):
            await stream.response.prepare(request)
            await first_to_end(
                self._send_changes(stream),
                _send_signs_of_life(stream),
                until_gone(request),
                until_ended(core.grants, admitted.terms),
                self._stopping.wait(),
            )
        return stream.response

    async def _send_changes(self, stream: ServerEvents) -> None:
        activity = self._core.activity
        seen = activity.last_seq()
        while True:
            entries = activity.page(ENTRIES_AT_ONCE, seen)
            await asyncio.gather(self._core.changes.next(), _send_and_pause(stream, entries))
            seen = entries[-1]["seq"] if entries else seen
            seen = max(seen, activity.last_seq() - ENTRIES_AT_ONCE)


async def _send_and_pause(stream: ServerEvents, entries: list[Entry]) -> None:
    await stream.send(entries, "change")
    await asyncio.sleep(PAUSE_SECONDS)


async def _send_signs_of_life(stream: ServerEvents) -> None:
    """An event and not a comment, since the page takes silence for a dead connection."""
    while True:
        await asyncio.sleep(KEEP_ALIVE_SECONDS)
        await stream.send(None, "alive")
