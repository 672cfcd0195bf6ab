"""Reading, moving and moderating the relay's events."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

FilterObject = Annotated[dict[str, Any], Meta(description="A NIP-01 filter.")]
Lines = Annotated[str, Meta(description="JSON Lines: one signed event on each line.")]


class Events(Struct):
    lines: Lines
    next: Annotated[int | None, Meta(description="Pass this on to get the following page.")]


class QueryEvents(Operation[Events]):
    """The events that the caller would get from a REQ, newest first, a page at a time."""

    route = Route("POST", "/v1/relay/query", Right.RELAY)
    filter: FilterObject = field(default_factory=dict)
    after: Annotated[int, Meta(ge=0, le=2**53, description="The last page's `next`.")] = 0


class ExportEvents(Operation[Events]):
    """Every stored event, the private ones too, in order of arrival, a page at a time."""

    route = Route("POST", "/v1/relay/export", Right.OPERATE)
    filter: FilterObject = field(default_factory=dict)
    after: Annotated[int, Meta(ge=0, le=2**53, description="The last page's `next`.")] = 0


class Rejected(Struct):
    count: int
    first: Annotated[str, Meta(description="The first case: its line or its id.")]


class Tally(Struct):
    stored: int = 0
    duplicates: int = 0
    rejected: Annotated[dict[str, Rejected], Meta(description="By reason.")] = {}

    def reject(self, reason: str, first: str, count: int = 1) -> None:
        self.rejected.setdefault(reason, Rejected(0, first)).count += count

    def add(self, other: "Tally") -> None:
        self.stored += other.stored
        self.duplicates += other.duplicates
        for reason, rejected in other.rejected.items():
            self.reject(reason, rejected.first, rejected.count)


class ImportEvents(Operation[Tally]):
    """Verify and store events. They wake no agent."""

    route = Route("POST", "/v1/relay/import", Right.OPERATE)
    lines: Lines
    first_line: Annotated[int, Meta(description="The number that reports give the first.")] = 1


Direction = Literal["down", "up", "both"]


class Synced(Struct):
    down: Tally
    up: Tally


class SyncRelay(Operation[Synced]):
    """Reconcile with another relay by NIP-77. Private and protected events are never sent."""

    route = Route("POST", "/v1/relay/sync", Right.OPERATE)
    url: Annotated[str, Meta(description="The other relay, as ws:// or wss://.")]
    filter: FilterObject = field(default_factory=dict)
    direction: Annotated[Direction, Meta(description="`up` sends our events there.")] = "down"


class Refusal(Struct):
    key: Annotated[str, Meta(description="Proved by AUTH, or else the event's claimed author.")]
    reason: str
    kind: int | None
    at: int
    times: int


class ListRefusals(Operation[list[Refusal]]):
    """List the keys that the relay turned away lately, and why."""

    route = Route("GET", "/v1/relay/refusals", Right.OPERATE)


class ManageRelay(Operation[Any]):
    """Call a NIP-86 method. `supportedmethods` lists them."""

    route = Route("POST", "/v1/relay/manage", Right.OPERATE)
    method: str
    params: list[Any] = field(default_factory=list)
