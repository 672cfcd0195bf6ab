"""One WebSocket client. Its messages are handled in order, so it can hold up only itself."""

import time
from dataclasses import replace
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from agentbox.core.connections import Connection
from agentbox.core.rate import Bucket
from agentbox.errors import AgentboxError, Forbidden, Invalid, RateLimited, TooLarge, Unauthorized
from agentbox.identity.rights import Right
from agentbox.nostr import kinds, wire
from agentbox.nostr.event import Event, verify
from agentbox.relay import limits, read_policy
from agentbox.relay.connection.challenge import Challenge
from agentbox.relay.connection.event import EventHandler
from agentbox.relay.connection.frames import FrameWriter
from agentbox.relay.connection.negentropy import SyncHandler
from agentbox.relay.connection.reasons import reason_for
from agentbox.relay.connection.req import ReqHandler, parse_filters
from agentbox.relay.hub import Hub
from agentbox.relay.read_policy import ConnectionRights
from agentbox.relay.signatures.look_ahead import LookAhead
from agentbox.relay.signatures.worker import SignatureWorker

# How long one connection may keep the event loop. Commits are started and answered in between.
TURN_SECONDS = 0.0002
_ANONYMOUS = ConnectionRights()


class Session:
    def __init__(
        self, hub: Hub, output: FrameWriter, connection: Connection, signatures: SignatureWorker
    ) -> None:
        self._connection = connection
        self._hub, self._output, self.rights = hub, output, _ANONYMOUS
        self._events = EventHandler(hub, output)
        self._look_ahead = LookAhead(signatures, connection)
        self._requests = ReqHandler(hub, output)
        self._syncs = SyncHandler(hub, output)
        self._challenge = Challenge(output)
        self._guest_rate = Bucket(limits.GUEST_BURST, limits.GUEST_MESSAGES_PER_SECOND)

    async def run(self, socket: web.WebSocketResponse[Any]) -> None:
        output = self._output
        self._hub.connections[self] = None
        self._connection.become_websocket(socket)
        if self._hub.settings.wallet_keys:
            self._challenge.send_after_silence()
        else:
            self._challenge.send()
        spent = 0.0
        try:
            while (frame := await socket.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
                is_stranger = self._connection in self._connection.strangers
                is_verified = not is_stranger and await self._look_ahead.is_verified(frame.data)
                if not output.open:
                    break
                started = time.monotonic()
                if is_stranger:
                    await self._handle_as_stranger(frame.data)
                else:
                    await self._handle(frame.data, is_verified=is_verified)
                del frame  # An idle connection should not hold on to its last message.
                spent += time.monotonic() - started
                if spent > TURN_SECONDS:
                    spent = 0.0
                    await output.drain()
        finally:
            self._challenge.stop_waiting()
            self._hub.connections.pop(self, None)
            self._requests.close_all()
            self._syncs.close_all()
        await output.finish()

    def review(self) -> None:
        hub, before = self._hub, self.rights
        now = self._update_rights(before.keys)
        lost_members = before.members - now.members
        if lost := lost_members or before.commanders - now.commanders:
            right = Right.RELAY if lost_members else Right.COMMAND
            why = now.why_not if now.banned else hub.core.grants.decide(min(lost), right)
            self.hang_up(f"restricted: {why}")
        elif now.banned and not before.banned:
            self.hang_up(reason_for(now.refusal()))
        elif now.replicated is not None and before.members and now.replicated != before.replicated:
            self.hang_up("restricted: the kinds that this peer may read have changed")

    def hang_up(self, reason: str, code: int = WSCloseCode.POLICY_VIOLATION) -> None:
        self._hub.connections.pop(self, None)
        self._requests.close_all(reason)
        self._syncs.close_all(reason)
        self._output.close(reason, code)

    def _update_rights(self, keys: frozenset[str]) -> ConnectionRights:
        hub = self._hub
        self.rights = rights = read_policy.rights_of(keys, hub.core.grants)
        hub.next_expiry = min(hub.next_expiry, rights.ends_at)
        if rights.members:
            self._connection.strangers.recognise(self._connection, rights.members)
        self._events.context = replace(hub.context, authenticated=keys)
        # Open subscriptions share the one viewer, and so follow the change.
        viewer = read_policy.viewer_for(rights, hub.settings)
        shared = self._requests.viewer
        shared.keys, shared.clearance = viewer.keys, viewer.clearance
        return rights

    async def _handle_as_stranger(self, text: bytes) -> None:
        await self._connection.wait_for_turn()
        before = self._requests.memory
        await self._handle(text)
        self._connection.release_frame(len(text), kept=self._requests.memory - before)

    async def _handle(self, text: bytes, *, is_verified: bool = False) -> None:
        message = None
        try:
            self._hub.enforce_expiry()
            if len(text) > limits.MESSAGE_BYTES:
                raise TooLarge(f"a message may have {limits.MESSAGE_BYTES} bytes")
            if not (self.rights.members or self._guest_rate.take()):
                rate = limits.GUEST_MESSAGES_PER_SECOND
                raise RateLimited(f"only members may send over {rate} messages a second")
            message = wire.decode_message(text)
            if not self._challenge.is_sent:
                self._challenge.send_unless_for_a_wallet(message, text)
            if type(message) is wire.Publish:
                await self._events.take(message.event, len(text), self.rights, is_verified)
            else:
                await self._serve(message, text)
        except AgentboxError as error:
            self._refuse(text, message, error)

    async def _serve(self, message: wire.ClientMessage, text: bytes) -> None:
        if type(message) is wire.Close:
            self._requests.close(message.name)
            return
        if self._events.unanswered:  # A client reads what it has just written.
            await self._events.settle()
        match message:
            case wire.Request(name):
                self._requests.close(name)
                filters = parse_filters(wire.filter_parts(text))
                await self._requests.subscribe(name, filters, text, self.rights)
            case wire.Count(name):
                filters = parse_filters(wire.filter_parts(text))
                await self._requests.count(name, filters, self.rights)
            case wire.Authenticate(event):
                self._authenticate(event)
            case wire.SyncOpen():
                await self._open_sync(message)
            case wire.SyncStep(name, step):
                await self._syncs.step(name, step)
            case wire.SyncClose(name):
                self._syncs.close(name)

    async def _open_sync(self, message: wire.SyncOpen) -> None:
        self._syncs.close(message.name)
        filters, refusal = self._requests.permitted(parse_filters([message.filter]), self.rights)
        if refusal:
            raise refusal
        most = limits.allowance(is_member=bool(self.rights.members)).sync_records
        viewer = self._requests.viewer
        await self._syncs.open(message.name, filters[0], viewer, most, message.message)

    def _authenticate(self, event: Event) -> None:
        """NIP-42. Any key may prove itself; what it lacks is said when it asks for something."""
        addresses = self._hub.core.addresses
        url = event.value("relay") or ""
        if event.kind != kinds.AUTHENTICATION or event.value("challenge") != self._challenge.text:
            raise Invalid("AUTH takes a kind 22242 event tagged with this connection's challenge")
        if abs(time.time() - event.created_at) > limits.AUTH_SKEW_SECONDS:
            raise Invalid("the AUTH event is dated over ten minutes from now; check the clock")
        if not addresses.is_relay(url):
            raise Invalid(
                f"the AUTH event is signed for {url!r:.200}, and this relay is {addresses.relay}; "
                "the operator can add another name to server.public_urls"
            )
        verify(event)
        keys = self.rights.keys | {event.pubkey}
        if len(keys) > limits.KEYS_PER_CONNECTION:
            raise RateLimited(f"a connection may prove {limits.KEYS_PER_CONNECTION} keys")
        self._output.send("OK", event.id, True, "")
        self.rights = replace(self.rights, keys=keys)
        self.review()

    def _refuse(
        self, text: bytes, message: wire.ClientMessage | None, error: AgentboxError
    ) -> None:
        if isinstance(error, Unauthorized):
            self._challenge.send()
        answer = wire.rejection(text, reason_for(error))
        if answer[0] == "CLOSED" and type(message) is not wire.Count:
            self._requests.close(str(answer[1]))
        self._output.send(*answer)
        event = message.event if isinstance(message, wire.Publish | wire.Authenticate) else None
        if type(message) is wire.Authenticate or isinstance(error, Forbidden | Unauthorized):
            keys = self.rights.keys or ([event.pubkey[:64]] if event else [])
            self._hub.note_refusal(keys, error, event.kind if event else None)
