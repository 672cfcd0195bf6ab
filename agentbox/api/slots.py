"""The `events` slot, and serving as the back end of another box's slots."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from agentbox.api.beads import Label
from agentbox.api.operation import Key, Operation, Route
from agentbox.config.adapters import Slot
from agentbox.identity.rights import Grant, Right

EVENT_LINES = "/v1/events.jsonl"
MAX_PAYLOAD_BYTES = 64 << 10


class Dispatched(Struct):
    ts: str
    kind: str


class DispatchEvent(Operation[Dispatched | None]):
    """Add an event (up to 64 KiB) to the activity log, for good. Null if the slot is off.

    GET /v1/events.jsonl gives the log as hash-chained lines, and takes since, kind and follow.
    """

    route = Route("POST", "/v1/events", Right.ACT)
    kind: Label
    payload: dict[str, Any] = field(default_factory=dict)
    session_id: Label | None = None
    execution_id: Label | None = None


class AddTenant(Operation[Grant]):
    """Let another box, named by its operator's key, keep some slots here, and nothing more."""

    route = Route("PUT", "/v1/tenants/{key}", Right.OPERATE)
    key: Key
    slots: Annotated[tuple[Slot, ...], Meta(min_length=1)]
    agents: Annotated[
        tuple[str, ...], Meta(description="For the orchestrator: the agents that it may run.")
    ] = ()


class RemoveTenant(Operation[Grant]):
    """End a tenant's access at once. Its data stays."""

    route = Route("DELETE", "/v1/tenants/{key}", Right.OPERATE)
    key: Key


class CallSlot(Operation[Any]):
    """What a tenant's external adapters call. docs/adapters.md lists the methods."""

    route = Route("POST", "/v1/slots/{slot}/{method}", Right.USE_AS_BACKEND)
    slot: Slot
    method: str
    arguments: dict[str, Any] = field(default_factory=dict)
