"""Letting keys in, and shutting them out."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Key, Operation, Route, Seconds
from agentbox.identity.rights import Grant, Right, Role

PAIRING_SECONDS = 7 * 86400


class ListGrants(Operation[list[Grant]]):
    """The grants in force, of one role or of all."""

    route = Route("GET", "/v1/grants", Right.OPERATE)
    role: Role | None = None


class AddMember(Operation[Grant]):
    """Let a key use the relay, and nothing more."""

    route = Route("PUT", "/v1/members/{key}", Right.OPERATE)
    key: Key
    note: Annotated[str, Meta(max_length=1000)] = ""


class RemoveMember(Operation[Grant]):
    """End a key's membership at once."""

    route = Route("DELETE", "/v1/members/{key}", Right.OPERATE)
    key: Key


class Pairing(Struct):
    device: str
    expires_at: int
    delegation: Annotated[list[str], Meta(description="The NIP-26 tag, which the box keeps.")]
    relay: str
    agents: Annotated[dict[str, str], Meta(description="Each agent's nprofile, by name.")]


class PairDevice(Operation[Pairing]):
    """Let a key command the agents, under a NIP-26 delegation from the operator."""

    route = Route("PUT", "/v1/devices/{key}", Right.OPERATE)
    key: Key
    seconds: Seconds = PAIRING_SECONDS


class Invitation(Struct):
    code: Annotated[str, Meta(description="The phone sends this to the agent, from its own key.")]
    expires_at: int
    agent: str
    nprofile: str
    relay: str


class InviteDevice(Operation[Invitation]):
    """Make a one-time code that pairs whichever key sends it. It replaces any earlier code."""

    route = Route(
        "POST", "/v1/devices/invitation", Right.OPERATE, status=201, makes_credential=True
    )
    agent: str | None = None
    seconds: Annotated[Seconds, Meta(description="How long the pairing lasts.")] = PAIRING_SECONDS


class UnpairDevice(Operation[Grant]):
    """End a device's delegation at once."""

    route = Route("DELETE", "/v1/devices/{key}", Right.OPERATE)
    key: Key


class Token(Struct):
    id: str
    token: Annotated[str, Meta(description="Shown once; the box keeps only its hash.")]
    agent: str


class CreateToken(Operation[Token]):
    """Make a bearer token with which a program acts as one agent, or only talks to it."""

    route = Route("POST", "/v1/tokens", Right.OPERATE, status=201, makes_credential=True)
    agent: str
    seconds: Seconds | None = None
    note: Annotated[str, Meta(max_length=1000)] = ""
    chat: Annotated[
        bool, Meta(description="It may only talk to the agent, with no commands and no approvals.")
    ] = False


class RevokeToken(Operation[Grant]):
    """End a bearer token at once."""

    route = Route("DELETE", "/v1/tokens/{id}", Right.OPERATE)
    id: Annotated[str, Meta(description="Its first four digits or more are enough.")]
