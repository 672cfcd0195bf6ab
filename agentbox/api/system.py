"""The state of the box, and its activity log."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right


class Liveness(Struct):
    live: bool
    uptime: float


class GetLiveness(Operation[Liveness]):
    """Whether the process answers."""

    route = Route("GET", "/livez", Right.PUBLIC)


class Readiness(Struct):
    ready: bool
    since: str
    requirements: list[str]


class GetReadiness(Operation[Readiness]):
    """Whether the box serves. It answers no request until every part has started."""

    route = Route("GET", "/ready", Right.PUBLIC)


SlotState = Literal["healthy", "degraded", "off"]


class Health(Struct):
    status: Literal["ok", "degraded"]
    uptime: float
    adapters: dict[str, SlotState]
    degraded_count: int
    failed_jobs: int = 0


class GetHealth(Operation[Health]):
    """Whether each adapter slot works, and how many jobs have failed for good."""

    route = Route("GET", "/health", Right.PUBLIC)


class BoxMeta(Struct):
    version: str
    storage_format: int
    image_hash: None
    manifest_checksum: str
    federation_mode: str
    adapter_contract_versions: dict[str, str]
    adapter_impls: dict[str, str]


class GetMeta(Operation[BoxMeta]):
    """The versions that a peer needs to know."""

    route = Route("GET", "/v1/meta", Right.PUBLIC)


class Status(Struct):
    operator: str
    agents: dict[str, str]
    relay: str
    pod: str
    api: str
    sandbox: str
    on_hold: Annotated[bool, Meta(description="Restored from a backup, and not yet resumed.")]
    degraded: Annotated[dict[str, str], Meta(description="Why, for each back end that is down.")]
    version: str
    uptime: float


class GetStatus(Operation[Status]):
    """The DIDs of the operator and the agents, and the box's addresses."""

    route = Route("GET", "/v1/status", Right.OBSERVE)


class Resumed(Struct):
    was_held: bool


class Resume(Operation[Resumed]):
    """After a restore, let the box spend, send and federate again."""

    route = Route("POST", "/v1/system/resume", Right.OPERATE)


class ActivityPage(Struct):
    events: list[dict[str, Any]]
    count: int
    context: Annotated[
        dict[str, Any], Meta(description="The JSON-LD context under which a payload is PROV-O.")
    ]


class ListActivity(Operation[ActivityPage]):
    """Entries of the activity log, oldest first: the latest, those after `since`, or one by `id`.

    Each also has the fields of its action. `id` is an activity's URN or an action's number.
    """

    route = Route("GET", "/v1/agent-events", Right.COMMAND)
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    since: Annotated[int, Meta(ge=-1, le=2**53, description="An entry's `seq`.")] | None = None
    id: str | None = None


class ChainCheck(Struct):
    ok: bool
    checked: int
    broken_at: int | None
    reason: str | None
    tail_hash: str
    pruned: int = 0
    """How many entries `agentbox prune` has taken from the start."""


class CheckAuditChain(Operation[ChainCheck]):
    """Hash the whole activity log again, and name the first entry that does not fit."""

    route = Route("GET", "/v1/system/audit-chain", Right.COMMAND)
