"""Mandates, and moving a pod in and out. The pods themselves speak Solid."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Key, Operation, Route
from agentbox.errors import AgentboxError
from agentbox.identity.mandate import MODES, Mandate
from agentbox.identity.rights import Right
from agentbox.nostr.event import Event

EXPORT, IMPORT = "/v1/pod/export", "/v1/pod/import"
"""These two routes stream, so they are not operations. docs/pod.md describes them."""
END_OF_EXPORT = b"\n"
FILES_PER_IMPORT = 200

_YEAR_9999 = 253_370_764_800

Scope = Annotated[str, Meta(description="A container in the operator's pod, or one document.")]


class SignedMandate(Struct):
    urn: str
    record: Mandate
    signed: bool
    signed_event: Event


class IssuedMandate(SignedMandate):
    acl_turtle: str


class CreateMandate(Operation[IssuedMandate]):
    """Let a key work in part of the operator's pod. It replaces that key's mandate for the path."""

    route = Route("POST", "/v1/mandate", Right.OPERATE, status=201)
    agent: Key
    container: Scope
    modes: tuple[str, ...] = MODES
    expires_at: Annotated[int, Meta(ge=0, le=_YEAR_9999, description="Unix seconds.")] | None = None
    issuer: Key | None = None


class RevokeMandate(Operation[SignedMandate]):
    """End a mandate at once. Name it by its URN, or by its agent and container."""

    route = Route("POST", "/v1/mandate/revoke", Right.OPERATE)
    urn: str | None = None
    agent: Key | None = None
    container: Scope | None = None


class ListMandates(Operation[list[Mandate]]):
    """The mandates in force."""

    route = Route("GET", "/v1/mandate", Right.OPERATE)


class Member(Struct, gc=False):
    path: str
    content_type: str
    size: int
    modified: Annotated[int, Meta(description="Unix seconds.")]


class ListContainer(Operation[list[Member]]):
    """What a container holds, if the caller may read it."""

    route = Route("GET", "/v1/pod/members", Right.ACT)
    path: str = "/"
    owner: Annotated[Key, Meta(title="Whose pod; the operator's by default.")] | None = None


class SmallFile(Struct):
    path: str
    content_type: str
    body: bytes
    bases: tuple[str, ...] = ()


class ImportFiles(Operation[int]):
    """Store many small files in a pod, whatever its ACLs say. Gives how many bytes they have."""

    route = Route("POST", "/v1/pod/import/files", Right.OPERATE)
    owner: Key
    files: Annotated[list[SmallFile], Meta(max_length=FILES_PER_IMPORT)]


def import_failed(path: str, error: AgentboxError) -> AgentboxError:
    cure = "What came before it is in the pod; importing again is safe."
    return type(error)(f"Cannot import {path}: {error} {cure}")


class Exported(Struct, omit_defaults=True):
    """A line of an export. The body follows it, unless `fault` says why there is none."""

    path: str
    content_type: str
    modified: int
    size: int
    sha256: str
    bases: tuple[str, ...] = ()
    fault: str = ""
