"""Agents' actions, the link to the host project, and registration with a forum."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

ActionName = Literal["query", "update", "create", "delete", "link", "transform"]
Topic = Literal["knowledge_link", "focus", "select", "hover", "drag"]
DEFAULT_TOPICS: tuple[Topic, ...] = ("knowledge_link", "focus", "select")

U32 = Annotated[int, Meta(ge=0, lt=2**32)]
Name = Annotated[str, Meta(min_length=1, max_length=500)]
Forum = Annotated[str, Meta(description="The base URL of the forum's API.")]
Cohorts = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=100)]


class Emitted(Struct):
    success: bool
    event_id: int
    broadcast_count: Annotated[int, Meta(description="Open streams, the host's included.")]


class EmitAction(Operation[Emitted]):
    """Put an action of the caller's on the stream, and so send it to the host if one is linked.

    A node given as text is hashed to a number.
    """

    route = Route("POST", "/v1/agent-events/emit", Right.ACT)
    source_agent_id: U32 | Name
    target_node_id: U32 | Name
    action_type: Annotated[int, Meta(ge=0, le=5)] | ActionName
    duration_ms: Annotated[int, Meta(ge=0, le=65_535)] = 100
    metadata: Annotated[dict[str, Any] | None, Meta(description="Up to 4 KiB.")] = None
    source_urn: Annotated[Name | None, Meta(description="The caller's own DID.")] = None
    target_urn: Name | None = None
    token_count: U32 | None = None
    handoff_id: Name | None = None
    verification: Name | None = None
    failure_mode: Name | None = None
    authority_class: Name | None = None
    intent: Name | None = None


class EmittedBatch(Struct):
    success: bool
    event_ids: list[int]
    count: int
    broadcast_count: int


class EmitActions(Operation[EmittedBatch]):
    """Emit several actions, all or none."""

    route = Route("POST", "/v1/agent-events/batch", Right.ACT)
    events: Annotated[list[EmitAction], Meta(max_length=1000)]


class Subscription(Struct):
    agent: str
    topics: list[str]


HostUse = Literal["frames", "memory flash", "elevation"]


class HostFailure(Struct):
    use: HostUse
    problem: Annotated[str, Meta(description="The latest.")]
    times: Annotated[int, Meta(description="Since it last worked, or the box started.")]
    at: int


class HostStatus(Struct):
    url: str | None
    state: Literal["off", "connecting", "connected"]
    problem: Annotated[str | None, Meta(description="Why the last connection failed or ended.")]
    queued: Annotated[int, Meta(description="Entries of the activity log yet to be looked at.")]
    sent: Annotated[int, Meta(description="Actions since the box started.")]
    dropped: Annotated[int, Meta(description="Entries that the queue lost since then.")]
    subscriptions: list[Subscription]
    failures: list[HostFailure] = []


class GetHost(Operation[HostStatus]):
    """Show how the link to the host stands."""

    route = Route("GET", "/v1/host", Right.COMMAND)


class SubscribeAgent(Operation[Subscription]):
    """Let the host wake an agent, with a `knowledge_link` or those kinds of `user_interaction`."""

    route = Route("PUT", "/v1/host/subscriptions/{agent}", Right.OPERATE)
    agent: str
    topics: Annotated[tuple[Topic, ...], Meta(min_length=1)] = DEFAULT_TOPICS


class UnsubscribeAgent(Operation[Subscription]):
    """Stop the host from waking an agent, at once."""

    route = Route("DELETE", "/v1/host/subscriptions/{agent}", Right.OPERATE)
    agent: str


class UrnMapping(Struct, frozen=True):
    agentbox_urn: str
    visionclaw_urn: str
    owner_did: str | None


class GetUrnMapping(Operation[UrnMapping]):
    """Show both names of something that has crossed to the host, given either."""

    route = Route("GET", "/v1/host/urns/{urn}", Right.COMMAND)
    urn: str


class Provisioned(Struct):
    pubkey: str
    cohorts: list[str]
    registered: bool


class ProvisionAgent(Operation[Provisioned]):
    """Register an agent with a forum of which the operator is an admin."""

    route = Route("POST", "/v1/agents/{agent}/provision", Right.OPERATE)
    agent: str
    forum: Forum
    cohorts: Annotated[Cohorts, Meta(description="By default, agents.")] = ("agents",)
    description: Annotated[str, Meta(max_length=4000)] = ""
    rate_limit_per_min: Annotated[U32, Meta(description="Events a minute.")] = 60


class Deprovisioned(Struct):
    pubkey: str
    active: bool


class DeprovisionAgent(Operation[Deprovisioned]):
    """End an agent's right to publish panels at a forum. Its key stays on the allowlist there."""

    route = Route("POST", "/v1/agents/{agent}/deprovision", Right.OPERATE)
    agent: Annotated[str, Meta(description="Its name, or its key if it has been removed here.")]
    forum: Forum
