"""The `events` slot. The chain is always the box's own; an external back end gets copies of it."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Protocol

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from agentbox.adapters.health import Health
from agentbox.api import slots as api
from agentbox.api.beads import Label
from agentbox.background import BackgroundWork, first_to_end, forever, retry
from agentbox.core.activity import PAGE_ENTRIES, PROV_CONTEXT, Entry
from agentbox.core.core import Core, Part
from agentbox.core.server_events import until_gone
from agentbox.core.sources import until_ended
from agentbox.errors import AgentboxError, Forbidden, Invalid, TooLarge, Unauthorized, Unavailable
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.storage.database import Transaction
from agentbox.times import timestamp

_LABELS = ("kind", "session_id", "execution_id")


class Event(Struct):
    """An entry of the log without its chain fields. `id` is its hash there."""

    kind: Label
    payload: dict[str, Any]
    session_id: Label | None = None
    execution_id: Label | None = None
    id: Annotated[str, Meta(max_length=64)] = ""


class EventSink(Protocol):
    async def receive(self, events: Annotated[list[Event], Meta(max_length=PAGE_ENTRIES)]) -> int:
        """Keep the events that are new, and say how many were."""


def append(core: Core, tx: Transaction, caller: str, event: Event) -> None:
    """The payload goes under `data`, so that no event can pass for the box's own record."""
    filed_as = {name: getattr(event, name) for name in _LABELS}
    data: Any = event.payload
    core.activity.record(tx, caller, "dispatch", did(caller), filed_as=filed_as, data=data)


@dataclass
class Events:
    core: Core

    async def dispatch(
        self, caller: str, payload: dict[str, Any], **labels: Any
    ) -> api.Dispatched | None:
        """Return once the event is synced, or with `None` if the slot is off."""
        if self.core.settings.adapters.events == "off":
            return None
        json_ld = {"@context": {"@vocab": PROV_CONTEXT["@vocab"]}} | payload
        event = Event(payload=json_ld, **labels)
        await self.core.db.write(lambda tx: append(self.core, tx, caller, event))
        return api.Dispatched(timestamp(time.time()), event.kind)


@dataclass
class EventCopies(Part):
    """Sends the back end every entry of the log that follows its stored cursor."""

    core: Core
    url: str
    sink: EventSink
    health: Health

    def background(self) -> Iterator[BackgroundWork]:
        yield forever(self._run)

    async def _run(self) -> None:
        log = self.core.activity
        await self.core.restore_pause.released()
        async for entries in log.follow(log.cursors("events").get(self.url, -1)):
            await retry(partial(self._copy, entries), "copying events")

    async def _copy(self, entries: list[Entry]) -> None:
        events = [msgspec.convert(entry | {"id": entry["hash"]}, Event) for entry in entries]
        try:
            await self.sink.receive(events)
        except AgentboxError as error:
            self.health.failed("events", error)
            raise Unavailable(str(error)) from None
        await self.core.db.write(
            lambda tx: self.core.activity.save_cursor(tx, "events", self.url, entries[-1]["seq"])
        )


class _Wanted(Struct, forbid_unknown_fields=True):
    since: Annotated[int, Meta(ge=-1, le=2**53)] = -1
    kind: str | None = None
    follow: bool = False


@dataclass
class EventRoutes(Part):
    core: Core
    events: Events
    _stopping: asyncio.Event = field(default_factory=asyncio.Event)

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get(api.EVENT_LINES, self._lines, allow_head=False)]

    async def hang_up(self) -> None:
        self._stopping.set()

    @api.DispatchEvent.handler
    async def _dispatch(self, caller: str, event: api.DispatchEvent) -> api.Dispatched | None:
        if len(msgspec.json.encode(event.payload)) > api.MAX_PAYLOAD_BYTES:
            raise TooLarge(f"An event may hold {api.MAX_PAYLOAD_BYTES >> 10} KiB. Use the pod.")
        # The operator's too, since nothing is ever removed from the log.
        self.core.privacy.check(msgspec.json.encode(event), "this event")
        labels = {name: getattr(event, name) for name in _LABELS}
        return await self.events.dispatch(caller, event.payload, **labels)

    async def _lines(self, request: web.Request) -> web.StreamResponse:
        admitted = await self.core.auth.admit(request, Right.COMMAND)
        try:
            wanted = msgspec.convert(dict(request.query), _Wanted, strict=False)
        except msgspec.ValidationError as error:
            raise Invalid(f"{error}. The query takes since, kind and follow.") from None
        headers = {"Content-Type": "application/jsonl", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)

        async def send() -> None:
            async for entries in self.core.activity.follow(wanted.since, wait=wanted.follow):
                admitted.check_again()
                chosen = [entry for entry in entries if wanted.kind in (None, entry["kind"])]
                await response.write(msgspec.json.Encoder().encode_lines(chosen))

        with suppress(ConnectionError, Forbidden, Unauthorized):
            await first_to_end(
                send(),
                until_gone(request),
                until_ended(self.core.grants, admitted.terms),
                self._stopping.wait(),
            )
        return response
