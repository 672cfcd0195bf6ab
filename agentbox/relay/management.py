"""NIP-86: managing the relay over HTTP. Allowing and banning keys act on the box's grants."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from agentbox.api import relay as api
from agentbox.api.access import AddMember, RemoveMember
from agentbox.core.core import Part
from agentbox.core.responses import read_body
from agentbox.errors import (
    AgentboxError,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    Unauthorized,
    UnsupportedMediaType,
)
from agentbox.identity.did import parse_key
from agentbox.identity.rights import Grant, Right, Role
from agentbox.identity.urn import event_iri
from agentbox.nostr.event import Kind
from agentbox.nostr.keys import HEX_32
from agentbox.relay.hub import RELAY_URN, Hub
from agentbox.relay.moderation import ALLOWED, REFUSED
from agentbox.relay.store.deletion import BY_ID
from agentbox.storage.database import Transaction

MEDIA_TYPE = "application/nostr+json+rpc"
MAX_CALL_BYTES = 64 * 1024
Reason = Annotated[str, Meta(max_length=1000)] | None
Text = Annotated[str, Meta(max_length=10_000)]


class _Call(Struct):
    method: str
    params: list[Any] | None = None


class Management(Part):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._core = hub.core
        moderation = hub.moderation
        self._lists: dict[str, Callable[[], object]] = {
            "supportedmethods": lambda: [*self._changes, *self._lists],
            "listallowedpubkeys": partial(self._holders, Role.MEMBER),
            "listbannedpubkeys": partial(self._holders, Role.BANNED),
            "listbannedevents": lambda: [
                {"id": id, "reason": reason} for id, reason in moderation.banned_events.items()
            ],
            "listallowedkinds": partial(moderation.kinds, ALLOWED),
            "listdisallowedkinds": partial(moderation.kinds, REFUSED),
        }
        self._changes: dict[str, Callable[..., Awaitable[None]]] = {
            "allowpubkey": self._allow_key,
            "unallowpubkey": self._unallow_key,
            "banpubkey": self._ban_key,
            "unbanpubkey": self._unban_key,
            "banevent": self._ban_event,
            "allowevent": self._allow_event,
            "allowkind": partial(self._set_kind_rule, ALLOWED),
            "disallowkind": partial(self._set_kind_rule, REFUSED),
            "changerelayname": partial(self._describe, "name"),
            "changerelaydescription": partial(self._describe, "description"),
            "changerelayicon": partial(self._describe, "icon"),
        }

    async def answer(self, request: web.Request) -> tuple[int, dict[str, Any]]:
        """A status and a body. A method that fails is still a 200, as NIP-86 has it."""
        try:
            caller, call = await self._read(request)
        except AgentboxError as error:
            return 401 if isinstance(error, Forbidden) else error.status, {"error": str(error)}
        try:
            operation = api.ManageRelay(call.method, call.params or [])
            return 200, {"result": await self._core.operations.call(caller, operation)}
        except AgentboxError as error:
            return 200, {"result": None, "error": str(error)}

    async def _read(self, request: web.Request) -> tuple[str, _Call]:
        if request.content_type != MEDIA_TYPE:
            raise UnsupportedMediaType(f"A NIP-86 call has the Content-Type {MEDIA_TYPE}.")
        proof = self._core.auth.require_proof(request)
        self._core.grants.require(proof.key, Right.OPERATE)
        if proof.event is None:
            raise Unauthorized("Sign a NIP-86 call with NIP-98.")
        body = await read_body(request.clone(client_max_size=MAX_CALL_BYTES))
        try:
            call = msgspec.json.decode(body, type=_Call)
        except (ValueError, RecursionError) as error:
            raise Invalid(f'A NIP-86 call is {{"method": …, "params": […]}}: {error}') from None
        return await proof.confirm(sha256(body).hexdigest()), call

    @api.ManageRelay.handler
    async def _manage(self, caller: str, call: api.ManageRelay) -> Any:
        if call.method in self._lists:
            return self._lists[call.method]()
        if (change := self._changes.get(call.method)) is None:
            raise NotFound(f"No method is named {call.method!r:.60}; call supportedmethods.")
        signature = inspect.signature(change)
        try:
            given = signature.bind(caller, *call.params).arguments
            values = [
                msgspec.convert(value, signature.parameters[name].annotation, strict=False)
                for name, value in given.items()
            ]
        except (TypeError, msgspec.ValidationError) as error:
            names = ", ".join(list(signature.parameters)[1:])
            raise Invalid(f"{call.method} takes [{names}]: {error}.") from None
        await change(*values)
        return True

    @api.ListRefusals.handler
    async def _list_refusals(self, *_: object) -> list[api.Refusal]:
        return list(reversed(self._hub.refusals.values()))

    def _holders(self, role: Role) -> list[dict[str, str]]:
        return [{"pubkey": g.key, "reason": g.note} for g in self._core.grants.active(role)]

    async def _allow_key(self, caller: str, key: str, reason: Reason = None) -> None:
        await self._core.operations.call(caller, AddMember(key, reason or ""))

    async def _unallow_key(self, caller: str, key: str, reason: Reason = None) -> None:
        with suppress(NotFound):
            await self._core.operations.call(caller, RemoveMember(key))

    async def _ban_key(self, caller: str, key: str, reason: Reason = None) -> None:
        core = self._core
        key = parse_key(key)
        if key == core.operator or key in core.agents().values():
            raise Conflict("That key is one of the box's own, and cannot be banned.")
        ban = Grant.starting_now(key, Role.BANNED, note=reason or "")
        await core.db.write(lambda tx: core.grant(tx, caller, ban))

    async def _unban_key(self, caller: str, key: str, reason: Reason = None) -> None:
        core = self._core
        key = parse_key(key)
        with suppress(NotFound):
            await core.db.write(lambda tx: core.revoke(tx, caller, key, Role.BANNED))

    async def _ban_event(self, caller: str, id: str, reason: Reason = None) -> None:
        id = _event_id(id)

        def ban(tx: Transaction) -> None:
            self._hub.moderation.set(tx, "event", id, reason or "")
            tx.execute(f"DELETE FROM relay_events WHERE {BY_ID}", (bytes.fromhex(id),))

        await self._change(caller, "ban", event_iri(id), ban)

    async def _allow_event(self, caller: str, id: str, reason: Reason = None) -> None:
        id = _event_id(id)
        unset = self._hub.moderation.unset
        await self._change(caller, "unban", event_iri(id), lambda tx: unset(tx, "event", id))

    async def _set_kind_rule(self, verdict: str, caller: str, kind: Kind) -> None:
        judge = partial(self._hub.moderation.set, topic="kind", name=str(kind), value=verdict)
        await self._change(caller, "configure", RELAY_URN, judge, kind=kind, verdict=verdict)

    async def _describe(self, field: str, caller: str, text: Text) -> None:
        describe = partial(self._hub.moderation.set, topic="about", name=field, value=text)
        await self._change(caller, "configure", RELAY_URN, describe, field=field)

    async def _change(
        self, caller: str, verb: str, target: str, job: Callable[[Transaction], object], **more: Any
    ) -> None:
        def change(tx: Transaction) -> None:
            job(tx)
            self._core.activity.record(tx, caller, verb, target, **more)

        await self._core.db.write(change)


def _event_id(text: str) -> str:
    if not HEX_32.fullmatch(id := text.strip().lower()):
        raise Invalid("An event's id is 64 hex digits.")
    return id
