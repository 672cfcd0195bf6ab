"""Spaces, their participants, delegation, and the checks that this box's verifier runs."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api import work_records as wire
from agentbox.api.operation import Operation, Route, Seconds
from agentbox.api.work import SpaceName, Step, Who
from agentbox.config.work import CheckSettings
from agentbox.identity.rights import Right

DEFAULT_SPACE = "default"
Several = Annotated[tuple[Who, ...], Meta(max_length=64)] | None


class SpaceInfo(Struct, kw_only=True):
    name: str
    address: str
    owner: str
    joined: Annotated[bool, Meta(description="Whether this box owns it or takes part.")]
    space: wire.Space
    names: dict[str, str]
    invited: Annotated[list[str], Meta(description="The keys here that joining would admit.")] = []
    admitted: Annotated[list[str], Meta(description="Those that it may give work.")] = []


class ListSpaces(Operation[list[SpaceInfo]]):
    """This box's spaces, and those to which peers have invited it."""

    route = Route("GET", "/v1/work/spaces", Right.OBSERVE)


class SetSpace(Operation[SpaceInfo]):
    """Make a space or change its defaults. What is left out stays as it is.

    For a role that boxes fill themselves, a peer's alias alone names that peer's key for it.
    """

    route = Route("PUT", "/v1/work/spaces/{name}", Right.OPERATE)
    name: str
    workers: Several = None
    requesters: Several = None
    coordinator: Who | None = None
    matchers: Several = None
    verifier: Who | None = None
    attestors: Several = None
    labelers: Several = None
    auditors: Several = None
    domain: str | None = None
    human_approval: bool | None = None
    self_verification: bool | None = None
    attempts: wire.Count | None = None
    bid_seconds: wire.Window | None = None
    publish: bool | None = None
    silence_seconds: wire.Silence | None = None


class JoinSpace(Operation[SpaceInfo]):
    """Let a peer's space give work to keys of this box: by default, those that it has asked for."""

    route = Route("PUT", "/v1/work/spaces/{id}/membership", Right.OPERATE)
    id: SpaceName
    keys: Several = None


class LeaveSpace(Operation[SpaceInfo]):
    """Take no more work or records from a peer's space."""

    route = Route("DELETE", "/v1/work/spaces/{id}/membership", Right.OPERATE)
    id: SpaceName


class ParticipantInfo(Struct, kw_only=True):
    key: str
    name: str
    roles: tuple[str, ...]
    capabilities: dict[str, dict[str, tuple[str, ...]]]
    operator: str
    local: bool


class ListParticipants(Operation[list[ParticipantInfo]]):
    """Every key that this box knows in a role."""

    route = Route("GET", "/v1/work/participants", Right.OBSERVE)


class DeclareWorker(Operation[ParticipantInfo]):
    """State the domains in which one of this box's agents works, each with its capabilities."""

    route = Route("PUT", "/v1/work/participants/{id}", Right.OPERATE)
    id: Who
    domains: Annotated[dict[str, tuple[str, ...]], Meta(max_length=32)]


class Delegate(Operation[Step]):
    """Let another key assign or accept the operator's tasks in a space."""

    route = Route("POST", "/v1/work/delegations", Right.OPERATE, status=201)
    to: Who
    permissions: Annotated[tuple[wire.Permission, ...], Meta(min_length=1)]
    space: SpaceName | None = None
    domains: tuple[str, ...] = ()
    risk: wire.Risk = "low"
    seconds: Seconds = 7 * 86400


class RevokeDelegation(Operation[Step]):
    """End a delegation at once. What was done under it stands."""

    route = Route("DELETE", "/v1/work/delegations/{id}", Right.OPERATE)
    id: str


class ListDelegations(Operation[list[Step]]):
    """The delegations in force in a space."""

    route = Route("GET", "/v1/work/delegations", Right.OBSERVE)
    space: SpaceName | None = None


class ListChecks(Operation[dict[str, CheckSettings]]):
    """The checks that this box's verifier can run."""

    route = Route("GET", "/v1/work/checks", Right.OBSERVE)


class RemoveCheck(Operation[dict[str, CheckSettings]]):
    """Take a check out of agentbox.toml. `pytest` stays, with its defaults."""

    route = Route("DELETE", "/v1/work/checks/{name}", Right.OPERATE)
    name: str


class SetCheck(Operation[dict[str, CheckSettings]]):
    """Add or change a check, and write it to agentbox.toml."""

    route = Route("PUT", "/v1/work/checks/{name}", Right.OPERATE, signed_only=True)
    name: str
    settings: CheckSettings
