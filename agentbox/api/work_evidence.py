"""Evidence: traces, packets, trust, labels and retractions."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api import work_records as wire
from agentbox.api.operation import Operation, Route, Seconds
from agentbox.api.work import SpaceName, Step, TaskId, TaskSummary, Who
from agentbox.identity.rights import Right
from agentbox.nostr.event import Event

Latest = Annotated[int, Meta(ge=1, le=1000, description="How many of the latest tasks.")]


class Consequence(Struct, kw_only=True):
    """What one task's stamps change, found by ranking its bids with and without them."""

    task: str
    worker: str
    domain: str
    trust_without: float
    trust_with: float
    place_without: int | None
    place_with: int | None
    text: str


class Trace(Struct, kw_only=True):
    subject: str
    summary: str
    tasks: list[TaskSummary]
    steps: Annotated[list[Step], Meta(description="In causal order, task by task.")]
    verified: list[str]
    missing: list[str]
    consequences: list[Consequence]


class TraceTask(Operation[Trace]):
    """The history of one task."""

    route = Route("GET", "/v1/work/tasks/{id}/trace", Right.OBSERVE)
    id: TaskId


class TraceAgent(Operation[Trace]):
    """The history of a worker's latest tasks."""

    route = Route("GET", "/v1/work/participants/{id}/trace", Right.OBSERVE)
    id: Who
    limit: Latest = 20


class TraceSpace(Operation[Trace]):
    """The history of a space's latest tasks."""

    route = Route("GET", "/v1/work/spaces/{id}/trace", Right.OBSERVE)
    id: SpaceName
    limit: Latest = 20


class Published(Struct):
    id: str
    packet: Annotated[str, Meta(description="The path at which GET gives the audit packet.")]
    records: int
    artifacts: int


class PublishTrace(Operation[Published]):
    """Sign a trace as this box's auditor. Name a task, an agent or a space."""

    route = Route("POST", "/v1/work/traces", Right.OPERATE, status=201)
    task: TaskId | None = None
    agent: Who | None = None
    space: SpaceName | None = None
    limit: Latest = 20
    with_artifacts: bool = True


class Presented(Struct):
    new: int
    known: int


class PresentRecords(Operation[Presented]):
    """Keep records from elsewhere as evidence. A space counts only the attestors that it names."""

    route = Route("POST", "/v1/work/records", Right.OPERATE)
    records: Annotated[list[Event], Meta(max_length=500)]


class Trust(Struct, kw_only=True):
    subject: str
    domain: str
    score: Annotated[float, Meta(description="verified / (verified + failed + 1), after decay.")]
    verified: int
    failed: int
    pace_seconds: int | None
    stamps: list[str]
    labels: list[str]


class GetTrust(Operation[Trust]):
    """Show how far a space trusts a worker in one domain, and on what evidence."""

    route = Route("GET", "/v1/work/participants/{id}/trust", Right.OBSERVE)
    id: Who
    domain: Annotated[str | None, Meta(description="Default: the space's.")] = None
    space: SpaceName | None = None


class LabelWorker(Operation[Step]):
    """Vouch for a worker in one domain, as this box's labeler. High-risk tasks need this label."""

    route = Route("POST", "/v1/work/participants/{id}/labels", Right.OPERATE, status=201)
    id: Who
    domain: str
    space: SpaceName | None = None
    seconds: Seconds = 90 * 86400


class Retract(Operation[Step]):
    """Withdraw a stamp, label or verification of this box's, or dispute another's."""

    route = Route("POST", "/v1/work/records/{id}/retraction", Right.OPERATE, status=201)
    id: Annotated[str, Meta(description="A stamp, label or verification, by its id.")]
    reason: Annotated[wire.Text, Meta(description="Kept with it.")] = ""
