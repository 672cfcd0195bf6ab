"""The operator's way round the box's pods: finding, viewing, downloading, deleting and sharing."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Key, Operation, Route
from agentbox.api.pod import Member
from agentbox.api.previews import Preview
from agentbox.identity.rights import Right

DOWNLOADS = "/v1/pod/downloads/{code}"
"""Where a link leads. It streams, so it is not an operation."""
ANYONE, SIGNED_IN = "anyone", "any signed-in key"

Owner = Annotated[Key, Meta(title="Whose pod; the operator's by default.")] | None
UnixTime = Annotated[int, Meta(ge=0, le=253_370_764_800, description="Unix seconds.")]


class ListedMember(Member):
    excerpt: Annotated[str, Meta(description="How it starts, if it is a note.")] = ""


class MemberPage(Struct):
    members: list[ListedMember]
    total: Annotated[int, Meta(description="On all pages.")]
    next: Annotated[str | None, Meta(description="The `after` of the next page, if any.")]


class SearchContainer(Operation[MemberPage]):
    """A page of what a container holds: containers first, and then by name."""

    route = Route("GET", "/v1/pod/search", Right.OPERATE)
    path: str = "/"
    query: Annotated[str, Meta(max_length=500, description="Parts of a name or a note.")] = ""
    owner: Owner = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    after: Annotated[str, Meta(description="The last path of the page before.")] = ""


class PreviewDocument(Operation[Preview]):
    """The start of a document as a person reads it, however large it is."""

    route = Route("GET", "/v1/pod/preview", Right.OPERATE)
    path: str
    owner: Owner = None


class DownloadLink(Struct):
    path: Annotated[str, Meta(description="On this box.")]
    expires_at: int


class CreateDownloadLink(Operation[DownloadLink]):
    """A link that gives one document to whoever has it, for a minute."""

    route = Route("POST", "/v1/pod/downloads", Right.OPERATE, status=201)
    path: str
    owner: Owner = None


class DeleteTree(Operation[int]):
    """Delete a document, or a container with all that is in it. Gives how many resources went."""

    route = Route("DELETE", "/v1/pod/tree", Right.OPERATE)
    path: str
    owner: Owner = None


class Share(Operation[None]):
    """Set what someone may do at a path and below it, in place of what they were given there.

    A key gets a mandate in the operator's pod. Anything else is written to the path's ACL.
    """

    route = Route("POST", "/v1/pod/shares", Right.OPERATE)
    path: str
    who: Annotated[
        str, Meta(max_length=2000, description="An agent, a peer, a key, a WebID or `anyone`.")
    ]
    modes: tuple[str, ...] = ("Read",)
    expires_at: Annotated[UnixTime | None, Meta(description="Only for a mandate.")] = None
    owner: Owner = None


class EndShare(Operation[None]):
    """Take away what someone was given at a path, by mandate or by ACL."""

    route = Route("POST", "/v1/pod/shares/end", Right.OPERATE)
    path: str
    who: Annotated[str, Meta(max_length=2000, description="As for `Share`, or a group.")]
    owner: Owner = None
