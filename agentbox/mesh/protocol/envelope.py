"""IS-Envelope v1: the structured message that boxes and agents exchange."""

from typing import Any

import msgspec
from msgspec import Struct, field

from agentbox.api.mesh import EnvelopeKind
from agentbox.core.nesting import check_nesting
from agentbox.errors import Invalid
from agentbox.identity.did import did, pubkey_of
from agentbox.nostr.jcs import canonical
from agentbox.nostr.nip26 import Delegation

MAX_VIA = 4
MAX_BODY_BYTES = 65_536
DEFAULT_TTL_SECONDS = 7 * 86400

_REQUIRED_STRINGS: dict[EnvelopeKind, tuple[str, ...]] = {
    "chat": ("text",),
    "tool_invoke": ("tool",),
    "tool_result": ("status",),
    "knowledge_link": ("subject_urn", "claim"),
    "moderation": ("action", "target"),
    "mesh_ping": (),
}


class Envelope(Struct, frozen=True, kw_only=True, omit_defaults=True):
    v: int
    to: str
    sender: str = field(name="from")
    kind: EnvelopeKind
    body: str | dict[str, Any]
    via: tuple[str, ...] = ()
    subj: str | None = None
    thread: str | None = None
    ttl: int | None = None
    lang: str | None = None
    hint: dict[str, Any] | None = None
    delegation: Delegation | None = None

    @property
    def text(self) -> str:
        """What a `chat` envelope says."""
        return self.body if isinstance(self.body, str) else str(self.body.get("text", ""))

    def encode(self) -> str:
        return canonical(msgspec.to_builtins(self)).decode()


def make(
    author: str, recipient: str, kind: EnvelopeKind, body: str | dict[str, Any], **more: Any
) -> Envelope:
    fields = {"v": 1, "to": did(recipient), "from": did(author), "kind": kind, "body": body}
    return validate(fields | more)


def parse(content: str) -> Envelope | None:
    """The envelope in a message, or `None` if the message is ordinary text or other JSON."""
    try:
        fields = msgspec.json.decode(content, type=dict[str, Any])
    except (ValueError, RecursionError):
        return None
    return validate(fields) if "v" in fields and fields.keys() & {"to", "from"} else None


def validate(fields: dict[str, Any]) -> Envelope:
    if fields.get("v") != 1 or fields["v"] is True:
        raise Invalid(f"envelope-unsupported-version: {fields.get('v')!r:.20}; send version 1")
    try:
        check_nesting(fields, "an envelope")
        envelope = msgspec.convert({k: v for k, v in fields.items() if v is not None}, Envelope)
        for identity in (envelope.to, envelope.sender, *envelope.via):
            pubkey_of(identity)
        _check_body(envelope)
        size = len(canonical(envelope.body))
    except ValueError as error:
        raise Invalid(f"envelope-malformed: {error!s:.200}") from None
    if len(envelope.via) > MAX_VIA:
        raise Invalid(f"envelope-via-too-long: at most {MAX_VIA} forwarders")
    if size > MAX_BODY_BYTES:
        raise Invalid(f"envelope-body-too-large: {size} bytes, and the limit is {MAX_BODY_BYTES}")
    return envelope


def _check_body(envelope: Envelope) -> None:
    if isinstance(envelope.body, str):
        if envelope.kind != "chat":
            raise Invalid(f"the body of a {envelope.kind} is an object")
        return
    for member in _REQUIRED_STRINGS[envelope.kind]:
        if not isinstance(envelope.body.get(member), str):
            raise Invalid(f"the body of a {envelope.kind} needs the string {member}")
