"""The one builder of `notifications/agent_action`, from entries of the activity log.

An action says who did what kind of thing, and when. Of the thing it gives only an opaque name:
paths, terms, memory keys and other people's keys stay in the log.
"""

import hmac
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

import msgspec
from msgspec import Struct

from agentbox.api.host import ActionName, EmitAction
from agentbox.core.activity import ActivityLog, Entry
from agentbox.core.core import Core
from agentbox.host import bc20
from agentbox.identity import did
from agentbox.storage.database import Transaction
from agentbox.times import timestamp, unix_time

Translate = Callable[[str], str | None]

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
_SHARED_KINDS = ("urn:agentbox:thing:", "urn:agentbox:bead:", "urn:agentbox:activity:")
_COPIED_FIELDS = (
    "token_count",
    "handoff_id",
    "verification",
    "failure_mode",
    "authority_class",
    "intent",
)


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


def salt_of(core: Core) -> bytes:
    """Keys the ids of nodes whose names stay here, or the host could hash guesses of a path."""
    return core.signers.operator.derive_secret("agentbox-node-ids-v1")


def record_stated(
    log: ActivityLog, tx: Transaction, actor: str, verb: str, action: EmitAction
) -> int:
    """Record an action that the actor spells out, and give its id."""
    details: dict[str, Any] = {STATED: msgspec.json.encode(action).decode()}
    log.record(tx, actor, verb, did.did(actor), **details)
    return log.last_seq(tx)


def actor_of(entry: Entry) -> str | None:
    subject = entry["payload"].get("subject_did")
    return subject.removeprefix(did.PREFIX) if subject else None


def _translate_unstored(name: str) -> str | None:
    """For actions that are only shown here, so that no mapping back is needed."""
    with suppress(bc20.Dropped):
        return bc20.to_host(name)
    return None


def build(entry: Entry, salt: bytes, translate: Translate = _translate_unstored) -> Action:
    record = entry["payload"]
    actor = actor_of(entry)
    if STATED in record:
        said = msgspec.json.decode(record[STATED], type=EmitAction)
    else:
        said = _implied(record, salt, translate)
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
        target_urn=translate(target) if target and not bc20.is_hosts(target) else target,
        pubkey=actor,
        metadata=said.metadata or {},
        **{name: getattr(said, name) for name in _COPIED_FIELDS},
    )


def _implied(record: Entry, salt: bytes, translate: Translate) -> EmitAction:
    verb = record["action_verb"]
    thing = record["object_urn"]
    kind = _TYPES.get(verb, NAMES.index("update"))
    target = translate(thing) if thing.startswith(_SHARED_KINDS) else None
    opaque_id = int.from_bytes(hmac.digest(salt, thing.encode(), "sha256")[:4]) >> 1
    return EmitAction(
        source_agent_id=record["subject_did"] or 0,
        target_node_id=target or opaque_id,
        action_type=kind,
        duration_ms=DEFAULT_MS[kind],
        metadata={
            "verb": verb,
            "outcome": record["outcome"],
            "execution_urn": translate(record["activity_urn"]),
        },
        target_urn=target,
    )
