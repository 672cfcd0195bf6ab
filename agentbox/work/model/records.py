"""Records as Nostr events: signing, reading and ordering them. No I/O."""

import heapq
import secrets
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Generic, TypeVar

import msgspec

from agentbox.api import work_records as wire
from agentbox.api.work_records import Body
from agentbox.errors import Invalid, TooLarge
from agentbox.nostr import event as events
from agentbox.nostr.event import Event
from agentbox.nostr.keys import HEX_32, Signer, verify_signature

B = TypeVar("B", bound=Body, covariant=True)
PROTOCOL = ["protocol", "agentbox-work", "1"]
LABELS = "agentbox.work"
MAX_RECORD_BYTES = 36_000
"""So that a record fits in one gift wrap. A trace travels in a file, and may be longer."""

BODIES: dict[int, type[Body]] = {kind.kind: kind for kind in Body.__subclasses__()}
_DECODERS = {number: msgspec.json.Decoder(kind) for number, kind in BODIES.items()}


@dataclass(frozen=True, slots=True)
class Record(Generic[B]):
    event: Event
    body: B

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def signer(self) -> str:
        return self.event.pubkey

    @property
    def at(self) -> int:
        return self.event.created_at

    @property
    def noun(self) -> str:
        return noun(type(self.body))

    @property
    def task(self) -> str | None:
        return self.id if isinstance(self.body, wire.Task) else getattr(self.body, "task", None)

    @property
    def causes(self) -> list[str]:
        return self.event.values("e")

    def __str__(self) -> str:
        return f"{self.noun} {short(self.id)}"


def noun(kind: type[Body]) -> str:
    irregular = {wire.PeerReceipt: "peer receipt", wire.PublishedTrace: "trace"}
    return irregular.get(kind, kind.__name__.lower())


def short(identifier: str) -> str:
    return identifier[:12]


def space_address(owner: str, name: str) -> str:
    return f"{wire.SPACE_KIND}:{owner}:{name}"


def owner_of(space: str) -> str:
    return space.split(":")[1]


def countersigned(key: str) -> bytes:
    """What an operator signs to say that a key is theirs."""
    return sha256(f"agentbox-work-operator:{key}".encode()).digest()


def sign(key: Signer, body: B, after: Iterable[str] = ()) -> Record[B]:  # type: ignore[misc]
    """`after` adds causes to those that the body names."""
    own = set(body.cites())
    tags = [*_tags(body), *(["e", cause] for cause in dict.fromkeys(after) if cause not in own)]
    tags.append(["nonce", secrets.token_hex(8)])
    event = events.sign(key, body.kind, msgspec.json.encode(body).decode(), tags)
    _check(read(event))
    return Record(event, body)


def read(event: Event) -> Record[Any]:
    """The record in an event that has been checked before."""
    if (decoder := _DECODERS.get(event.kind)) is None:
        raise Invalid(f"kind {event.kind} is not a record of the work protocol")
    try:
        return Record(event, decoder.decode(event.content))
    except (ValueError, RecursionError) as error:
        raise Invalid(f"that is no valid {noun(BODIES[event.kind])}: {error!s:.300}") from None


def verify(event: Event) -> Record[Any]:
    """The record in an event from elsewhere. Raises unless it is signed and well formed."""
    events.verify(event)
    record = read(event)
    _check(record)
    return record


def in_order(records: Iterable[Record[Any]]) -> list[Record[Any]]:
    """Each once, causes first. Dates only break ties, so the same set gives the same order."""
    by_id = {record.id: record for record in records}
    if len(by_id) == 1:
        return list(by_id.values())
    awaited = {i: set(record.causes) & by_id.keys() for i, record in by_id.items()}
    effects = defaultdict(list)
    for effect, causes in awaited.items():
        for cause in causes:
            effects[cause].append(effect)
    free = sorted((r.at, r.event.kind, i) for i, r in by_id.items() if not awaited[i])
    ordered = []
    while free:
        record = by_id[heapq.heappop(free)[2]]
        ordered.append(record)
        for effect in effects[record.id]:
            awaited[effect].remove(record.id)
            if not awaited[effect]:
                heapq.heappush(free, (by_id[effect].at, by_id[effect].event.kind, effect))
    return ordered


def _check(record: Record[Any]) -> None:
    event = record.event
    body = record.body
    size = len(events.encode(event))
    if size > MAX_RECORD_BYTES and not isinstance(body, wire.PublishedTrace):
        raise TooLarge(
            f"A record may hold {MAX_RECORD_BYTES} bytes, and this {record.noun} has {size}. "
            "Shorten its text, or attach that as a file."
        )
    present = set(map(tuple, event.tags))
    if lacking := next((tag for tag in _tags(body) if tuple(tag) not in present), None):
        raise Invalid(f"the {record.noun} lacks the tag {lacking}")
    if event.values("expiration") or not all(map(HEX_32.fullmatch, record.causes)):
        raise Invalid("a record has no expiration tag, and each of its e tags holds an id")
    if isinstance(body, wire.Participant) and not verify_signature(
        countersigned(record.signer), body.operator, body.countersignature
    ):
        raise Invalid("the participant's operator has not countersigned it")


def _tags(body: Body) -> list[list[str]]:
    """They repeat the content, for relays and other tools that filter by tag."""
    tags = [PROTOCOL, *(["e", cause] for cause in dict.fromkeys(body.cites()))]
    tags += [["x", artifact.sha256] for artifact in body.files()]
    fields = {"task": "task", "domain": "domain", "space": "a"}
    fields |= dict.fromkeys(("worker", "subject", "delegate", "payee"), "p")
    if not isinstance(body, wire.PublishedTrace):
        tags += [[tag, value] for name, tag in fields.items() if (value := getattr(body, name, ""))]
    match body:
        case wire.Task():
            tags += [["p", key] for key in named_in(body.policy)]
        case wire.Label():
            tags += [["L", LABELS], ["l", body.label, LABELS]]
        case wire.Space():
            tags.append(["d", body.name])
        case wire.Participant():
            tags.append(["d", ""])
    return tags


def named_in(policy: wire.Policy) -> list[str]:
    verifiers = (check.verifier for check in policy.checks)
    keys = (policy.coordinator, *policy.workers, *policy.matchers, *verifiers)
    return list(dict.fromkeys((*keys, *policy.attestors, *policy.labelers, *policy.auditors)))


def members_of(space: wire.Space) -> list[str]:
    return list(dict.fromkeys((*named_in(space.policy), space.verifier, *space.requesters)))
