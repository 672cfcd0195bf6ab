"""Solid Notifications over WebSocketChannel2023, and the storage description that leads to it."""

import asyncio
import secrets
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from aiohttp import WSCloseCode, web

from agentbox.core.addresses import Addresses
from agentbox.core.offload.worker import Offload
from agentbox.errors import Conflict, Invalid, NotFound, RateLimited, Unprocessable
from agentbox.pod import media, paths
from agentbox.pod.access import wac
from agentbox.pod.access.permissions import Access
from agentbox.pod.access.wac import Caller
from agentbox.pod.http import headers
from agentbox.pod.http.request import PodRequest
from agentbox.pod.paths import Location
from agentbox.pod.store import Change, Store
from agentbox.pod.writer import MethodNotAllowed
from agentbox.times import timestamp, utc

SERVICE = "/pods/.notifications/"
LIFETIME_SECONDS = 24 * 3600
MAX_CHANNELS = 1000
MAX_BACKLOG = 1000
RECHECK_SECONDS = 1

_CONTEXT = "https://www.w3.org/ns/solid/notification/v1"
_CONTEXTS = {_CONTEXT, "https://www.w3.org/ns/solid/notifications-context/v1"}
_NOTIFY = "http://www.w3.org/ns/solid/notifications#"
_NAME = "WebSocketChannel2023"
_TYPE = _NOTIFY + _NAME


class _Subscription(msgspec.Struct, rename={"context": "@context", "end_at": "endAt"}):
    type: str
    topic: str
    context: str | list[Any] = _CONTEXT
    end_at: datetime | None = None
    state: str | None = None


@dataclass(eq=False)
class _Channel:
    caller: Caller
    topic: Location
    ends_at: float
    state: str | None
    backlog: asyncio.Queue[str] | None = None
    """What is still to be sent, while a socket is open."""


class Notifications:
    def __init__(self, addresses: Addresses, store: Store, access: Access, offload: Offload):
        self._addresses, self._store, self._access = addresses, store, access
        self._offload = offload
        self._channels: dict[str, _Channel] = {}
        self._listening: defaultdict[str, set[_Channel]] = defaultdict(set)

    def hang_up(self) -> None:
        for channel in self._channels.values():
            channel.ends_at = 0
            if channel.backlog:
                channel.backlog.put_nowait("")

    async def describe_storage(self, exchange: PodRequest) -> web.Response:
        pod = exchange.request.match_info["pod"]
        storage = {
            "@id": self._addresses.pod(pod, exchange.base),
            "@type": "http://www.w3.org/ns/pim/space#Storage",
            f"{_NOTIFY}subscription": _service(exchange.base),
        }
        # Clients differ in whether they look under the storage's IRI or the description's.
        description = storage | {"@id": f"{exchange.base}{headers.STORAGE_DESCRIPTIONS}{pod}"}
        return await self._describe(exchange, [storage, description], "OPTIONS, GET, HEAD")

    async def subscribe(self, exchange: PodRequest) -> web.Response:
        if exchange.request.method != "POST":
            exchange.headers["Accept-Post"] = media.JSON_LD
            methods = "OPTIONS, GET, HEAD, POST"
            return await self._describe(exchange, _service(exchange.base), methods)
        caller = await exchange.caller(with_body=True)
        asked = _subscription(await exchange.upload().read(16 * 1024, "A subscription"))
        await exchange.settled()
        if (topic := paths.locate(asked.topic, self._addresses.bases)) is None:
            raise Unprocessable("The topic must be the URL of a resource in a pod of this box.")
        await self._access.admit(caller, topic, wac.READ)
        ends_at = time.time() + LIFETIME_SECONDS
        if asked.end_at:
            end = asked.end_at.replace(tzinfo=asked.end_at.tzinfo or UTC)
            ends_at = max(0, min(ends_at, end.timestamp()))
        self._make_room(caller, topic)
        token = secrets.token_urlsafe(24)
        self._channels[token] = _Channel(caller, topic, ends_at, asked.state)
        url = f"{exchange.base}{SERVICE}{token}"
        channel = {"@context": [_CONTEXT], "id": url, "type": _TYPE, "topic": asked.topic}
        channel |= {"receiveFrom": f"ws{url.removeprefix('http')}", "endAt": utc(ends_at)}
        return exchange.json(200, channel, media.JSON_LD)

    async def connect(self, exchange: PodRequest) -> web.StreamResponse:
        """Whoever knows a channel's URL may listen to it, or end it with DELETE."""
        request = exchange.request
        if request.method == "OPTIONS":
            return exchange.answer(204)
        channel = self._channels.get(request.match_info["token"])
        if channel is None or not await self._is_open(channel):
            raise NotFound("That channel has ended. Subscribe again.")
        if request.method == "DELETE":
            channel.ends_at = 0
            return exchange.answer(204)
        socket = web.WebSocketResponse(heartbeat=30, max_msg_size=1024, protocols=[_TYPE])
        if not socket.can_prepare(request):
            raise Invalid("Open this URL as a WebSocket.")
        if channel.backlog:
            raise Conflict("That channel has a socket already. Subscribe again for another.")
        channel.backlog = backlog = asyncio.Queue[str]()
        self._listening[channel.topic.name].add(channel)
        try:
            found = self._store.get(channel.topic)
            if channel.state and found and channel.state.strip('"') != found.version:
                backlog.put_nowait(_message("Update", channel.topic.url, found.version))
            await socket.prepare(request)
            sending = asyncio.create_task(self._send(channel, backlog, socket))
            try:
                async for _ in socket:
                    pass
            finally:
                sending.cancel()
        finally:
            channel.backlog = None
            self._listening[channel.topic.name].remove(channel)
            if not self._listening[channel.topic.name]:
                del self._listening[channel.topic.name]
        return socket

    async def _send(
        self, channel: _Channel, backlog: asyncio.Queue[str], socket: web.WebSocketResponse
    ) -> None:
        """Access is checked before each message, and each second without one."""
        with suppress(ConnectionError):
            while True:
                message = ""
                with suppress(TimeoutError):
                    async with asyncio.timeout(RECHECK_SECONDS):
                        message = await backlog.get()
                if not await self._is_open(channel):
                    break
                if message:
                    await socket.send_str(message)
            reason = b"the channel or its access has ended; subscribe again"
            await socket.close(code=WSCloseCode.POLICY_VIOLATION, message=reason)

    async def _is_open(self, channel: _Channel) -> bool:
        caller = await self._access.with_groups(channel.caller, channel.topic)
        if wac.READ not in self._access.modes(caller, channel.topic):
            channel.ends_at = 0
        return time.time() < channel.ends_at

    def on_change(self, change: Change) -> None:
        if not self._listening:
            return
        where = change.where
        self._notify(where, change.kind, where.path, change.version)
        if change.container_version:
            container = where.at(paths.parent(where.path))
            if kind := {"Create": "Add", "Delete": "Remove"}.get(change.kind):
                self._notify(container, kind, where.path, change.container_version)

    def _notify(self, topic: Location, kind: str, path: str, state: str | None) -> None:
        for channel in self._listening.get(topic.name, ()):
            if channel.backlog is None or channel.backlog.qsize() >= MAX_BACKLOG:
                channel.ends_at = 0  # Close it, so that the listener knows of the gap.
                continue
            target = channel.topic.url if path != topic.path else None
            channel.backlog.put_nowait(_message(kind, channel.topic.at(path).url, state, target))

    def _make_room(self, caller: Caller, topic: Location) -> None:
        if len(self._channels) < MAX_CHANNELS:
            return
        idle = next((t for t, channel in self._channels.items() if not channel.backlog), None)
        if idle:
            del self._channels[idle]
        elif not self._access.owns(caller, topic.pod):
            raise RateLimited(f"This box has {MAX_CHANNELS} channels open. Try again later.")

    async def _describe(self, exchange: PodRequest, graph: object, methods: str) -> web.Response:
        from agentbox.pod.rdf import syntax

        exchange.headers["Allow"] = methods
        request = exchange.request
        if request.method == "OPTIONS":
            return exchange.answer(204)
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed("The box writes this description. See the Allow header.")
        wanted = (*media.acceptable(request.headers.get("Accept", ""), media.TURTLE), media.TURTLE)
        exchange.headers["Content-Type"] = wanted[0]
        source = msgspec.json.encode(graph)
        body = await self._offload.run(
            syntax.convert, source, media.JSON_LD, wanted[0], exchange.base
        )
        return exchange.answer(200, body)


def _service(base: str) -> dict[str, object]:
    return {
        "@id": base + SERVICE,
        f"{_NOTIFY}channelType": {"@id": _TYPE},
        f"{_NOTIFY}feature": [{"@id": _NOTIFY + name} for name in ("endAt", "state")],
    }


def _subscription(body: bytes) -> _Subscription:
    try:
        asked = msgspec.json.decode(body.decode("utf-8-sig"), type=_Subscription)
    except (ValueError, RecursionError) as error:
        raise Unprocessable(
            f"A subscription is JSON-LD with a type and a topic: {error}."
        ) from None
    contexts = [asked.context] if isinstance(asked.context, str) else asked.context
    if _CONTEXTS.isdisjoint(map(str, contexts)):
        raise Unprocessable(f"A subscription needs the @context {_CONTEXT}.")
    # The channel type's own specification spells its namespace both ways.
    if asked.type.replace("notification#", "notifications#") not in (_NAME, _TYPE):
        raise Unprocessable(f"This box has channels of the type {_NAME} only.")
    return asked


def _message(kind: str, subject: str, version: str | None, target: str | None = None) -> str:
    fields = {
        "@context": ["https://www.w3.org/ns/activitystreams", _CONTEXT],
        "id": uuid.uuid4().urn,
        "type": kind,
        "object": subject,
        "target": target,
        "state": version and f'"{version}"',
        "published": timestamp(time.time()),
    }
    return msgspec.json.encode({name: value for name, value in fields.items() if value}).decode()
