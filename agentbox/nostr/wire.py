"""The messages that a client sends to a relay (NIP-01, 42, 45 and 77)."""

import json
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from agentbox.errors import Invalid
from agentbox.nostr.event import Event

MAX_SUBSCRIPTION_ID = 64
SubscriptionId = Annotated[str, Meta(min_length=1, max_length=MAX_SUBSCRIPTION_ID)]


class Publish(Struct, array_like=True, tag="EVENT", gc=False):
    event: Event


class Authenticate(Struct, array_like=True, tag="AUTH", gc=False):
    event: Event


class Request(Struct, array_like=True, tag="REQ", gc=False):
    name: SubscriptionId


class Count(Struct, array_like=True, tag="COUNT", gc=False):
    name: SubscriptionId


class Close(Struct, array_like=True, tag="CLOSE", gc=False):
    name: str


class SyncOpen(Struct, array_like=True, tag="NEG-OPEN", gc=False):
    name: SubscriptionId
    filter: Raw
    message: str


class SyncStep(Struct, array_like=True, tag="NEG-MSG", gc=False):
    name: str
    message: str


class SyncClose(Struct, array_like=True, tag="NEG-CLOSE", gc=False):
    name: str


ClientMessage = Publish | Authenticate | Request | Count | Close | SyncOpen | SyncStep | SyncClose

_decode = msgspec.json.Decoder(ClientMessage).decode
_decode_parts = msgspec.json.Decoder(list[Raw]).decode


def decode_message(text: bytes) -> ClientMessage:
    try:
        message: ClientMessage = _decode(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(
            f"{error!s:.200}; send a JSON array that starts with EVENT, REQ, CLOSE, AUTH, COUNT "
            "or NEG-OPEN, as NIP-01 describes"
        ) from None
    return message


def filter_parts(text: bytes) -> list[Raw]:
    """The filters of a REQ or COUNT that `decode_message` has accepted."""
    return _decode_parts(text)[2:]


def rejection(text: bytes, reason: str) -> list[object]:
    """The answer that the sender of this message waits for, however little of it can be read."""
    try:
        # The laxer parser: it reads past half an emoji, which JavaScript clients do send.
        message = json.loads(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        message = None
    match message:
        case ["EVENT" | "AUTH", {"id": str(id)}, *_]:
            return ["OK", _echo(id), False, reason]
        case ["REQ" | "COUNT", str(name), *_]:
            return ["CLOSED", _echo(name), reason]
        case ["NEG-OPEN" | "NEG-MSG", str(name), *_]:
            return ["NEG-ERR", _echo(name), reason]
    return ["NOTICE", reason]


def _echo(subject: str) -> str:
    return subject[:256].encode(errors="replace").decode()


def may_pass(reason: str) -> bool:
    """Whether a relay's refusal is worth another try."""
    return reason.startswith(("rate-limited:", "error:"))
