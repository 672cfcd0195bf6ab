"""A pod as an agent's tools: text in and out, under its mandates."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

OWN_POD = "self"

Owner = Annotated[str, Meta(title=f"Whose pod: the operator's by default, {OWN_POD} or an agent.")]


class PodText(Struct):
    path: str
    content_type: str
    part: int
    parts: int
    text: str


class PodRead(Operation[PodText]):
    """Read a file in your operator's pod, or list a folder, such as / or /notes/."""

    route = Route("GET", "/v1/pod/text", Right.ACT)
    path: str
    part: Annotated[int, Meta(ge=1)] = 1
    owner: Owner = ""


class PodWritten(Struct):
    path: str
    url: str
    size: int


class PodWrite(Operation[PodWritten]):
    """Write a text file in your operator's pod, such as /notes/plan.md."""

    route = Route("POST", "/v1/pod/text", Right.ACT)
    path: str
    text: str
    append: bool = False
    owner: Owner = ""


class PodListing(Struct):
    paths: list[str]
    next: Annotated[str | None, Meta(description="If there are more, give this as `after`.")]


class PodList(Operation[PodListing]):
    """List the paths in a folder of your operator's pod. A folder's path ends in a slash."""

    route = Route("GET", "/v1/pod/paths", Right.ACT)
    path: str = "/"
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    owner: Owner = ""


class PodAccess(Struct):
    path: str
    modes: tuple[str, ...]


class PodAsk(Operation[PodAccess]):
    """Ask your operator for access to a folder or file of their pod, and wait for the answer."""

    route = Route("POST", "/v1/pod/requests", Right.ACT)
    path: str
    write: Annotated[bool, Meta(description="To change it too, and not only read it.")] = False
    reason: Annotated[str, Meta(max_length=500)] = ""
