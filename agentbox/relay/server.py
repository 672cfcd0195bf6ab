"""The relay as a part of the box: its address, and what the other parts call."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import WSCloseCode, web
from prometheus_client import Gauge

from agentbox import __version__
from agentbox.background import every
from agentbox.core.connections import connection_of
from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response
from agentbox.errors import AgentboxError, Unavailable
from agentbox.nostr import kinds, wire
from agentbox.nostr.event import Event, encode
from agentbox.nostr.filter import decode_filter
from agentbox.relay import limits, write_policy
from agentbox.relay.connection.frames import FrameWriter
from agentbox.relay.connection.reasons import answer_for
from agentbox.relay.connection.session import Session
from agentbox.relay.hub import Hook, Hub
from agentbox.relay.management import Management
from agentbox.relay.operations import Transfer
from agentbox.relay.read_policy import EVERYTHING
from agentbox.relay.replica import Replica
from agentbox.relay.signatures.worker import SignatureWorker

SUPPORTED_NIPS = (1, 9, 11, 17, 40, 42, 45, 50, 59, 62, 70, 77, 86)
TICK_SECONDS = 1
_MILLISECONDS_FROM = 10**11
_INFORMATION = "application/nostr+json"
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Accept, Authorization, Content-Type",
    "Access-Control-Allow-Methods": "GET, POST, OPTIONS",
}


class Relay(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._hub = hub = Hub(core)
        core.grants.listeners.append(hub.on_grant)
        self._signatures = SignatureWorker(core.sandbox, hub.background)
        self._management = Management(hub)
        self.parts: list[Part] = [self, self._management, Transfer(hub)]
        self.replica = Replica(hub)
        self.charge_peer = hub.charge_peer
        self.on_guest_inbox_list = hub.on_guest_inbox_list
        """Each gets a kind 10050, unverified, that is refused because its sender has no grant."""
        self.hooks = hub.hooks
        """By kind: called with each verified, admitted event from a socket, before it is stored.

        To refuse the event, a hook or the awaitable that it gives raises an `AgentboxError`. OK
        waits for that awaitable. It may see one event twice, and sees none from import or sync.
        """
        for name, help, read in (
            ("connections", "Open WebSockets.", lambda: len(hub.connections)),
            ("arrivals", "Events offered to the store, ever.", lambda: hub.store.head),
        ):
            Gauge(f"agentbox_relay_{name}", help, registry=core.metrics).set_function(read)

    async def settings_changed(self) -> None:
        self._hub.take_settings()

    async def publish(self, event: Event) -> bool:
        """Store one of the box's own events. False if it is deleted or has a newer version."""
        is_ours = event.pubkey == self._core.operator or self._core.agent_name(event.pubkey)
        is_version = is_ours and kinds.address(event) and event.created_at < _MILLISECONDS_FROM
        rules = write_policy.OWN_VERSION_RULES if is_version else write_policy.OWN_RULES
        if refusal := write_policy.first_refusal(rules, event, self._hub.context):
            raise refusal
        if isinstance(result := await self._hub.accepted(event), AgentboxError):
            raise result
        return answer_for(result).accepted

    async def query(self, filter: Mapping[str, Any], reader: str | None = None) -> list[Event]:
        """Stored events, newest first: those that a key may read, or else all of them."""
        viewer = EVERYTHING if reader is None else self._hub.viewer_of(reader)
        return await self._hub.queries.events([decode_filter(encode(filter))], viewer, most=2**62)

    @property
    def guest_hook(self) -> Hook | None:
        """While this is set, a key that has authenticated but has no grant can ask to be paired.

        The hook sees a few of its gift wraps, which are not stored; giving `None` refuses one as
        usual. The key may also subscribe to its own wraps, which flow once it has a grant.
        """
        return self._hub.guest_hook

    @guest_hook.setter
    def guest_hook(self, hook: Hook | None) -> None:
        self._hub.guest_hook = hook

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/", self._get), web.post("/", self._post), web.options("/", _preflight)]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        hub = self._hub
        async with hub.background:
            hub.background.start(every(TICK_SECONDS, self._cut_off_expired))
            hub.background.start(every(TICK_SECONDS, hub.maintenance.run_once))
            yield
        with suppress(AgentboxError):
            await hub.maintenance.mark_delivered()

    async def hang_up(self) -> None:
        for connection in list(self._hub.connections):
            connection.hang_up("error: the relay is stopping", WSCloseCode.GOING_AWAY)

    async def _cut_off_expired(self) -> None:
        self._hub.enforce_expiry()

    async def _get(self, request: web.Request) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").strip().lower() == "websocket":
            return await self._serve_websocket(request)
        headers = {**_CORS, "Vary": "Accept"}
        if _INFORMATION in request.headers.get("Accept", "").lower():
            body = encode(self._information())
            return web.Response(body=body, content_type=_INFORMATION, headers=headers)
        if "text/html" in request.headers.get("Accept", "").lower():
            return web.Response(status=302, headers=headers | {"Location": "console/"})
        text = f"This is an agentbox. Its Nostr relay is at {self._core.addresses.relay}\n"
        return web.Response(text=text, headers=headers)

    async def _post(self, request: web.Request) -> web.Response:
        status, reply = await self._management.answer(request)
        headers = _CORS | ({"WWW-Authenticate": "Nostr"} if status == 401 else {})
        return json_response(reply, status, **headers)

    async def _serve_websocket(self, request: web.Request) -> web.StreamResponse:
        self._make_room()
        socket = web.WebSocketResponse(
            heartbeat=limits.PING_SECONDS,
            compress=False,  # Frames are built once for all their readers.
            # A message just over the limit is still read, so that its refusal can name it.
            max_msg_size=2 * limits.MESSAGE_BYTES,
            decode_text=False,
            timeout=2,
        )
        await socket.prepare(request)
        with suppress(ConnectionError):
            if (transport := request.transport) is not None:
                output = FrameWriter(request, socket, transport)
                session = Session(self._hub, output, connection_of(request), self._signatures)
                await session.run(socket)
        return socket

    def _make_room(self) -> None:
        """Everyone arrives as a guest, so guests must not be able to fill the relay."""
        connections = self._hub.connections
        if len(connections) < limits.CONNECTIONS:
            return
        guest = next((c for c in connections if not c.rights.members), None)
        if guest is None:
            raise Unavailable(f"The relay has {limits.CONNECTIONS} connections. Try again later.")
        guest.hang_up("rate-limited: the relay is full", WSCloseCode.TRY_AGAIN_LATER)

    def _information(self) -> dict[str, Any]:
        """NIP-11."""
        settings = self._hub.settings
        members_only = settings.read == settings.write == "members"
        return {
            "name": "agentbox",
            "description": "The relay of a self-hosted home for AI agents.",
            **self._hub.moderation.about,
            "pubkey": self._core.operator,
            "supported_nips": SUPPORTED_NIPS,
            "software": "agentbox",
            "version": __version__,
            "limitation": {
                "max_message_length": limits.MESSAGE_BYTES,
                "max_subscriptions": limits.allowance(is_member=members_only).subscriptions,
                "max_filters": limits.FILTERS,
                "max_limit": limits.RESULTS,
                "default_limit": limits.RESULTS,
                "max_subid_length": wire.MAX_SUBSCRIPTION_ID,
                "max_event_tags": limits.EVENT_TAGS,
                "created_at_upper_limit": limits.FUTURE_SECONDS,
                "auth_required": members_only,
                "restricted_writes": settings.write == "members",
                "payment_required": False,
            },
        }


async def _preflight(_: web.Request) -> web.Response:
    return web.Response(status=204, headers=_CORS)
