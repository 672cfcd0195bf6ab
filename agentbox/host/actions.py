"""The one builder of `notifications/agent_action`, from entries of the activity log.

An action says who did what kind of thing, and when. Of the thing it gives only an opaque name:
paths, terms, memory keys and other people's keys stay in the log.
"""

import hmac
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, get_args

import msgspec
from msgspec import Struct

from agentbox.api.host import ActionName, EmitAction
from agentbox.core.activity import ActivityLog
from agentbox.host import bc20
from agentbox.identity import did
from agentbox.storage.database import Transaction
from agentbox.times import timestamp, unix_time

Entry = Mapping[str, Any]
Crossing = Callable[[str], str | None]

NAMES: tuple[ActionName, ...] = get_args(ActionName)
DEFAULT_MS = (100, 200, 300, 150, 250, 350)
STATED = "agent_action"
"""The detail of an activity in which its actor spells out the action."""

_VERBS: dict[ActionName, tuple[str, ...]] = {
    "query": ("view", "search", "load", "fetch"),
    "create": ("create", "store", "submit", "publish", "answer"),
    "delete": ("delete", "revoke", "archive"),
    "link": ("link", "grant", "enrol"),
    "transform": ("exec", "test", "distil", "verify"),
}
_TYPES = {verb: NAMES.index(name) for name, verbs in _VERBS.items() for verb in verbs}
_CROSSING_KINDS = ("urn:agentbox:thing:", "urn:agentbox:bead:", "urn:agentbox:activity:")
_NOTES = ("token_count", "handoff_id", "verification", "failure_mode", "authority_class", "intent")


class Action(Struct, kw_only=True, omit_defaults=True):
    version: int
    id: int
    source_agent_id: int
    target_node_id: int
    action_type: int
    action_type_name: ActionName
    timestamp: int
    duration_ms: int
    source_urn: str | None = None
    target_urn: str | None = None
    pubkey: str | None = None
    metadata: dict[str, Any]
    token_count: int | None = None
    handoff_id: str | None = None
    verification: str | None = None
    failure_mode: str | None = None
    authority_class: str | None = None
    intent: str | None = None

    def frame(self) -> bytes:
        params = {"type": "agent_action", "event": self, "message_type": 35, "protocol_version": 2}
        params["timestamp"] = timestamp(self.timestamp / 1000)
        method = "notifications/agent_action"
        return msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params})


def node_id(name: int | str) -> int:
    """The hash that Java gives a string, made positive."""
    if isinstance(name, int):
        return name
    value = 0
    for (unit,) in struct.iter_unpack("<H", name.encode("utf-16-le", "surrogatepass")):
        value = (31 * value + unit) & 0xFFFFFFFF
    return min(value, 2**32 - value)


def state(log: ActivityLog, tx: Transaction, actor: str, verb: str, action: EmitAction) -> int:
    """Record an action that the actor spells out, and give its id."""
    details: dict[str, Any] = {STATED: msgspec.json.encode(action).decode()}
    log.record(tx, actor, verb, did.did(actor), **details)
    return log.last_seq(tx)


def actor_of(entry: Entry) -> str | None:
    subject = entry["payload"].get("subject_did")
    return subject.removeprefix(did.PREFIX) if subject else None


def unrecorded(name: str) -> str | None:
    """The crossing for actions that stay here, which need no way back."""
    with suppress(bc20.Dropped):
        return bc20.to_host(name)
    return None


def build(entry: Entry, salt: bytes, cross: Crossing = unrecorded) -> Action:
    record, actor = entry["payload"], actor_of(entry)
    if STATED in record:
        said = msgspec.json.decode(record[STATED], type=EmitAction)
    else:
        said = _implied(record, salt, cross)
    kind = said.action_type if isinstance(said.action_type, int) else NAMES.index(said.action_type)
    target = said.target_urn
    return Action(
        version=3,
        id=entry["seq"],
        source_agent_id=node_id(said.source_agent_id),
        target_node_id=node_id(said.target_node_id),
        action_type=kind,
        action_type_name=NAMES[kind],
        timestamp=round(unix_time(entry["ts"]) * 1000),
        duration_ms=said.duration_ms,
        source_urn=actor and did.did(actor),
        target_urn=cross(target) if target and not bc20.is_hosts(target) else target,
        pubkey=actor,
        metadata=said.metadata or {},
        **{name: getattr(said, name) for name in _NOTES},
    )


def _implied(record: Entry, salt: bytes, cross: Crossing) -> EmitAction:
    verb, thing = record["action_verb"], record["object_urn"]
    kind = _TYPES.get(verb, NAMES.index("update"))
    target = cross(thing) if thing.startswith(_CROSSING_KINDS) else None
    return EmitAction(
        source_agent_id=record["subject_did"] or 0,
        # Keyed, or the host could find a path by hashing guesses.
        target_node_id=target
        or int.from_bytes(hmac.digest(salt, thing.encode(), "sha256")[:4]) >> 1,
        action_type=kind,
        duration_ms=DEFAULT_MS[kind],
        metadata={
            "verb": verb,
            "outcome": record["outcome"],
            "execution_urn": cross(record["activity_urn"]),
        },
        target_urn=target,
    )
