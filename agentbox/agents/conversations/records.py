"""The JSON-LD records that agents write to the operator's pod."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from agentbox.agents.turns.request import TurnRequest
from agentbox.api.files import File
from agentbox.identity.did import did
from agentbox.identity.urn import TERMS, event_iri
from agentbox.nostr.event import Event
from agentbox.times import utc

NOTES = "/notes/"
SESSIONS = "/sessions/"
RETRY_REACH = 5
"""/retry looks back over so many messages, so that it never revives a forgotten order."""
ACTIVITY_STREAMS = "https://www.w3.org/ns/activitystreams"
_CONTEXT = (
    ACTIVITY_STREAMS,
    {
        "owner_did": {"@id": TERMS + "owner_did", "@type": "@id"},
        "status": TERMS + "status",
        "actions": TERMS + "actions",
        "recalled": TERMS + "recalled",
        "media_type": "as:mediaType",
        "size": TERMS + "size",
        "path": TERMS + "path",
        "is_transcribed": TERMS + "is_transcribed",
        "turn": TERMS + "turn",
    },
)

Status = Literal["answered", "command", "unanswered", "summary"]


class Message(Struct, kw_only=True, omit_defaults=True, tag_field="type", tag="Note"):
    id: str
    author: str = field(name="attributedTo")
    content: str
    published: str
    status: Status = "answered"
    """Only an answered message and its answer are context for a model."""
    actions: tuple[str, ...] = ()
    recalled: bool = True
    """Whether it may come back in the operator's later conversations."""
    attachments: tuple[File, ...] = field(name="attachment", default=())
    is_transcribed: bool = False
    """Whether the content ends with what its voice notes say."""
    turn: str = ""
    """The id of the turn that took it, where that is not the message's own."""


class Page(Struct, kw_only=True, tag_field="type", tag="OrderedCollectionPage"):
    """A conversation's messages. A long one goes on in further pages."""

    context: Any = field(name="@context", default_factory=lambda: list(_CONTEXT))
    id: str = ""
    conversation: str = field(name="partOf")
    agent: str = field(name="attributedTo")
    owner_did: str
    audience: str
    prev: str | msgspec.UnsetType = msgspec.UNSET
    messages: list[Message] = field(name="orderedItems", default_factory=list)


class RunningSummary(Struct, kw_only=True, tag_field="type", tag="Note"):
    """A model's summary of the start of a long conversation, which it gets in place of that."""

    context: Any = field(name="@context", default=ACTIVITY_STREAMS)
    id: str = ""
    agent: str = field(name="attributedTo")
    content: str
    through: str = field(name="inReplyTo")
    """The last message that it covers."""


def sessions(agent_name: str) -> str:
    return f"{SESSIONS}{agent_name}/"


def name_after(request: TurnRequest) -> str:
    """The same for each try at one message, so that a try after a crash makes no second record."""
    return f"{utc(request.arrived_at)[:10]}-{request.message_id[:12]}"


def answer_id(message_id: str) -> str:
    return f"{event_iri(message_id)}#answer"


def last_unanswered(messages: list[Message]) -> Message | None:
    """The latest of the last few questions that has had no answer, then or on a later try."""
    questions = [m for m in messages if not m.id.endswith("#answer") and m.status != "command"]
    answered = set()
    for question in reversed(questions[-RETRY_REACH:]):
        asked = question.attachments or question.content
        if question.status == "answered":
            answered.add(asked)
        elif asked not in answered:
            return question
    return None


def note(request: TurnRequest, text: str) -> bytes:
    return pretty(
        {
            "@context": _CONTEXT,
            "id": "",
            "type": "Note",
            "content": text,
            "attributedTo": did(request.agent),
            "owner_did": did(request.agent),
            "published": utc(request.arrived_at),
            "inReplyTo": event_iri(request.message_id),
        }
    )


def summary(event: Event) -> bytes:
    """A kind 30840, in the shape in which the ecosystem's pods hold it."""
    signed = {name: getattr(event, name) for name in ("id", "pubkey", "kind", "sig", "created_at")}
    return pretty(
        {
            "@context": [ACTIVITY_STREAMS, {"x": "https://dreamlab.ai/ns/nostr#"}],
            "id": f"urn:nostr:{event.id}",
            "type": "Create",
            "published": utc(event.created_at),
            "actor": did(event.pubkey),
            "object": {
                "type": "Document",
                "content": event.content,
                "x:kind": event.kind,
                "x:tags": event.tags,
            },
            "x:nostrEvent": signed | {"giftWrapped": False},
        }
    )


def pretty(record: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"
