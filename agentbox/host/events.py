"""/v1/agent-events: the activity log as actions, to list, to add to and to follow."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from aiohttp import WSCloseCode, web

from agentbox.api import host as api
from agentbox.api.system import ActivityPage, ListActivity
from agentbox.background import Background
from agentbox.core.activity import PROV_CONTEXT
from agentbox.core.authentication import Admitted
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Forbidden, Invalid, TooLarge
from agentbox.host import actions
from agentbox.host.link import HostLink
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.identity.urn import Urn

MAX_METADATA_BYTES = 4096
MAX_METADATA_CONTAINERS = 64  # The host's parser gives up on deep nesting.


@dataclass
class AgentEvents(Part):
    core: Core
    link: HostLink
    salt: bytes
    _streams: set[web.WebSocketResponse] = field(default_factory=set)

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/v1/agent-events/stream", self._stream, allow_head=False)]

    async def hang_up(self) -> None:
        closing = (s.close(code=WSCloseCode.GOING_AWAY, drain=False) for s in self._streams)
        await asyncio.gather(*closing)

    @ListActivity.handler
    async def _list(self, _: str, wanted: ListActivity) -> ActivityPage:
        log = self.core.activity
        if not wanted.id:
            found = log.page(wanted.limit, wanted.since)
        elif (seq := _number(wanted.id)) is not None:
            found = log.page(1, seq - 1)
        else:
            found = log.find(Urn.parse(wanted.id))
        for entry in found:
            entry |= msgspec.to_builtins(actions.build(entry, self.salt))
        return ActivityPage(found, len(found), context=PROV_CONTEXT)

    @api.EmitAction.handler
    async def _emit(self, caller: str, action: api.EmitAction) -> api.Emitted:
        done = await self._emit_all(caller, api.EmitActions([action]))
        return api.Emitted(True, done.event_ids[0], done.broadcast_count)

    @api.EmitActions.handler
    async def _emit_all(self, caller: str, batch: api.EmitActions) -> api.EmittedBatch:
        log = self.core.activity
        for action in batch.events:
            self._check(caller, action)
        ids = await self.core.db.write(
            lambda tx: [actions.record_stated(log, tx, caller, "emit", a) for a in batch.events]
        )
        return api.EmittedBatch(True, ids, len(ids), len(self._streams) + self.link.connected)

    def _check(self, caller: str, action: api.EmitAction) -> None:
        if action.source_urn not in (None, did(caller)):
            raise Forbidden(f"source_urn must be your own, {did(caller)}. Or leave it out.")
        metadata = msgspec.json.encode(action.metadata)
        containers = metadata.count(b"[") + metadata.count(b"{")
        if len(metadata) > MAX_METADATA_BYTES or containers > MAX_METADATA_CONTAINERS:
            raise TooLarge(
                f"Metadata may hold {MAX_METADATA_BYTES} bytes and {MAX_METADATA_CONTAINERS} "
                "opening brackets. Keep the rest in the pod."
            )
        self.core.privacy.check(msgspec.json.encode(action), "this action")

    async def _stream(self, request: web.Request) -> web.WebSocketResponse:
        core = self.core
        admitted = await core.auth.admit(request, Right.OBSERVE)
        since = request.query.get("since", str(core.activity.last_seq()))
        after = -1 if since == "-1" else _number(since)
        if after is None:
            raise Invalid("`since` is the id of the last action that you have, or -1.")
        socket = web.WebSocketResponse(heartbeat=30, max_msg_size=4096, timeout=1)
        if not socket.can_prepare(request):
            raise Invalid("This is a WebSocket. To read over HTTP, GET /v1/agent-events.")
        self._streams.add(socket)
        try:
            await socket.prepare(request)
            async with Background() as background:
                background.start(self._feed(socket, admitted, after))
                async for _ in socket:
                    pass
        finally:
            self._streams.discard(socket)
        return socket

    async def _feed(self, socket: web.WebSocketResponse, admitted: Admitted, after: int) -> None:
        core = self.core
        with suppress(ConnectionError):
            async for entries in core.activity.follow(after):
                try:
                    admitted.check_again()
                except AgentboxError:
                    await socket.close(code=WSCloseCode.POLICY_VIOLATION, message=b"access ended")
                    return
                sees_all = core.grants.allows(admitted.key, Right.COMMAND)
                for entry in entries:
                    if sees_all or actions.actor_of(entry) == admitted.key:
                        frame = actions.build(entry, self.salt).frame()
                        await socket.send_frame(frame, web.WSMsgType.TEXT)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 16 else None
