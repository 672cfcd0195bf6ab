"""The `events` slot. The chain is always the box's own; an external back end gets copies of it."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Protocol

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from agentbox.adapters.backend import Landlord
from agentbox.adapters.health import Health
from agentbox.api import slots as api
from agentbox.api.beads import Label
from agentbox.background import BackgroundWork, forever, retry
from agentbox.core.activity import PROV_CONTEXT
from agentbox.core.core import Core, Part
from agentbox.core.slots.events import Events
from agentbox.errors import AgentboxError, Forbidden, Invalid, TooLarge, Unauthorized, Unavailable
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

BATCH = 100
IDLE_SECONDS = 30


class Event(Struct):
    """An entry of the log without its chain fields. `id` is its hash there."""

    kind: Label
    payload: dict[str, Any]
    session_id: Label | None = None
    execution_id: Label | None = None
    id: Annotated[str, Meta(max_length=64)] = ""


class EventSink(Protocol):
    async def receive(self, events: Annotated[list[Event], Meta(max_length=BATCH)]) -> int:
        """Keep the events that are new, and say how many were."""


def as_json_ld(payload: dict[str, Any]) -> dict[str, Any]:
    return {"@context": {"@vocab": PROV_CONTEXT["@vocab"]}} | payload


def append(core: Core, tx: Transaction, caller: str, event: Event) -> None:
    """The payload goes under `data`, so that no event can pass for the box's own record."""
    filed_as = {name: getattr(event, name) for name in ("kind", "session_id", "execution_id")}
    data: Any = event.payload
    core.activity.record(tx, caller, "dispatch", did(caller), filed_as=filed_as, data=data)


class LocalEvents:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def dispatch(
        self,
        caller: str,
        kind: str,
        payload: dict[str, Any],
        session_id: str | None = None,
        execution_id: str | None = None,
    ) -> api.Dispatched | None:
        core, event = self._core, Event(kind, payload, session_id, execution_id)
        if core.settings.adapters.events == "off":
            return None
        await core.db.write(lambda tx: append(core, tx, caller, event))
        return api.Dispatched(timestamp(time.time()), kind)


class EventCopies(Part):
    """The log is its own outbox: all that follows a stored seq is owed."""

    def __init__(self, core: Core, landlord: Landlord, health: Health) -> None:
        self._core, self._url, self._health = core, landlord.url, health
        self._sink: EventSink = landlord.serving(EventSink)

    def background(self) -> Iterator[BackgroundWork]:
        yield forever(self._run)

    async def _run(self) -> None:
        core, sql = self._core, "SELECT coalesce(max(seq), -1) FROM event_copies WHERE url = ?"
        copied = core.db.reader.execute(sql, (self._url,)).get
        await core.restore_pause.released()
        while True:
            await core.activity.beyond(copied)
            copied = await retry(partial(self._copy, copied), "copying events")

    async def _copy(self, after: int) -> int:
        entries = self._core.activity.page(BATCH, after)
        events = [msgspec.convert(entry | {"id": entry["hash"]}, Event) for entry in entries]
        try:
            await self._sink.receive(events)
        except AgentboxError as error:
            self._health.failed("events", error)
            raise Unavailable(str(error)) from None
        row = (self._url, last := int(entries[-1]["seq"]))
        await self._core.db.write(
            lambda tx: tx.execute("INSERT OR REPLACE INTO event_copies VALUES (?, ?)", row)
        )
        return last


class _Wanted(Struct, forbid_unknown_fields=True):
    since: Annotated[int, Meta(ge=-1, le=2**53)] = -1
    kind: str | None = None
    follow: bool = False


class EventRoutes(Part):
    def __init__(self, core: Core, events: Events) -> None:
        self._core, self._events = core, events
        self._streams: set[asyncio.Task[None]] = set()

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get(api.EVENT_LINES, self._lines, allow_head=False)]

    async def hang_up(self) -> None:
        for stream in self._streams:
            stream.cancel()

    @api.DispatchEvent.handler
    async def _dispatch(self, caller: str, event: api.DispatchEvent) -> api.Dispatched | None:
        if len(msgspec.json.encode(event.payload)) > api.MAX_PAYLOAD_BYTES:
            raise TooLarge(f"An event may hold {api.MAX_PAYLOAD_BYTES >> 10} KiB. Use the pod.")
        self._core.privacy.check(msgspec.json.encode(event), "this event")  # The log is for good.
        return await self._events.dispatch(
            caller, event.kind, event.payload, event.session_id, event.execution_id
        )

    async def _lines(self, request: web.Request) -> web.StreamResponse:
        core = self._core
        core.grants.require(caller := await core.auth.caller(request, b""), Right.COMMAND)
        try:
            wanted = msgspec.convert(dict(request.query), _Wanted, strict=False)
        except msgspec.ValidationError as error:
            raise Invalid(f"{error}. The query takes since, kind and follow.") from None
        headers = {"Content-Type": "application/jsonl", "X-Accel-Buffering": "no"}
        await (response := web.StreamResponse(headers=headers)).prepare(request)
        self._streams.add(
            stream := asyncio.create_task(self._send(request, response, caller, wanted))
        )
        try:
            await asyncio.wait([stream])
        finally:
            stream.cancel()
            self._streams.discard(stream)
        return response

    async def _send(
        self, request: web.Request, response: web.StreamResponse, caller: str, wanted: _Wanted
    ) -> None:
        log, sent = self._core.activity, wanted.since
        with suppress(ConnectionError, Forbidden, Unauthorized):
            while request.transport and (wanted.follow or sent < log.last_seq()):
                with suppress(TimeoutError):  # Only so that a reader who has left is noticed.
                    await asyncio.wait_for(log.beyond(sent), IDLE_SECONDS)
                self._core.auth.require_still(request, caller, Right.COMMAND)
                if entries := log.page(BATCH, sent):
                    sent = entries[-1]["seq"]
                    chosen = [entry for entry in entries if wanted.kind in (None, entry["kind"])]
                    await response.write(msgspec.json.Encoder().encode_lines(chosen))
                await asyncio.sleep(0)
