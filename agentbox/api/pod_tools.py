"""A pod as an agent's tools, with text in and out; and finding one's way in a peer's pod."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.mandate import Mandate
from agentbox.identity.rights import Right

OWN_POD = "self"

Owner = Annotated[
    str, Meta(title=f"Whose pod, if not the operator's: {OWN_POD}, an agent, a peer.")
]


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
    size: Annotated[int, Meta(description="The bytes of the text that was stored or added.")]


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


class PodPlace(Struct):
    base: Annotated[str, Meta(description="An address at which the pod's box answers.")]
    owner: str
    path: str
    peer: Annotated[str | None, Meta(description="The box's alias, unless it is this one.")]


class LocateInPod(Operation[PodPlace]):
    """Where to send Solid requests for a path in an owner's pod, or for a pod's URL."""

    route = Route("GET", "/v1/pod/place", Right.OPERATE)
    path: str = "/"
    owner: Owner = ""


class ListHeldMandates(Operation[list[Mandate]]):
    """The caller's own mandates, which say what of the operator's pod is open to it."""

    route = Route("GET", "/v1/mandate/held", Right.USE_A_MANDATE)
