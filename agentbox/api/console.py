"""Signing a browser in, and the overviews that the web console shows."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.devices import DeviceName
from agentbox.api.harness import ExecutionTrace
from agentbox.api.harness_learning import DistilledLesson, VerifiedSkill
from agentbox.api.operation import Key, Operation, Route
from agentbox.identity.rights import Right

LINK_SECONDS = 120
Thumbprint = Annotated[
    str,
    Meta(
        pattern=r"^([A-Za-z0-9_-]{43})?$",
        description="Of the key (RFC 7638) that will sign each request by DPoP. "
        "Without one, the session is a bearer token.",
    ),
]


class SignInLink(Struct):
    url: str
    expires_at: int


class CreateSignInLink(Operation[SignInLink]):
    """A link that signs one browser in as the operator, once."""

    route = Route("POST", "/v1/console/links", Right.OPERATE, status=201, makes_credential=True)
    public: Annotated[bool, Meta(description="Use the public URL, for another device.")] = False
    seconds: Annotated[int, Meta(ge=1, le=3600, description="How long it works.")] = LINK_SECONDS


class Session(Struct):
    token: str
    key: str
    expires_at: Annotated[int | None, Meta(description="A paired browser's has none.")]
    id: Annotated[str, Meta(description="What `token revoke` takes.")]
    is_operator: bool


class RedeemSignInLink(Operation[Session]):
    """Exchange the code of a sign-in link, or a browser's pairing code, for a session."""

    route = Route("POST", "/v1/console/links/redeem", Right.PUBLIC, status=201)
    code: Annotated[str, Meta(max_length=100)]
    thumbprint: Thumbprint = ""
    name: DeviceName = ""


class StartSession(Operation[Session]):
    """A token with the caller's rights, so that an extension signs only once."""

    route = Route("POST", "/v1/console/sessions", Right.COMMAND, status=201, makes_credential=True)
    thumbprint: Thumbprint = ""
    name: DeviceName = ""


class Nonce(Struct):
    nonce: Annotated[str, Meta(description="It changes when the box starts.")]
    now: Annotated[float, Meta(description="The box's clock, for `iat`.")]
    base: Annotated[str, Meta(description="With the request's path after it, this is `htu`.")]


class GetNonce(Operation[Nonce]):
    """What a session's DPoP proofs need to know of the box."""

    route = Route("GET", "/v1/console/nonce", Right.PUBLIC)


class EndSession(Operation[None]):
    """Sign out."""

    route = Route("POST", "/v1/console/sessions/end", Right.COMMAND)
    token: Annotated[str, Meta(max_length=100)]


class AwaitChange(Operation[int]):
    """The `seq` of the activity log's last entry, once that is past `after` or in a few seconds."""

    route = Route("GET", "/v1/console/changes", Right.COMMAND)
    after: Annotated[int, Meta(ge=-1, le=2**53)] = -1


class GetQrCode(Operation[list[str]]):
    """A QR code as rows of 0 and 1."""

    route = Route("GET", "/v1/console/qr", Right.COMMAND)
    text: Annotated[str, Meta(min_length=1, max_length=500)]


class DrawQrCode(Operation[list[str]]):
    """A QR code as rows of 0 and 1, for a secret that must stay out of a proxy's log."""

    route = Route("POST", "/v1/render/qr", Right.COMMAND)
    text: Annotated[str, Meta(min_length=1, max_length=500)]


HolderKind = Literal[
    "operator", "agent", "peer", "key", "webid", "group", "anyone", "signed-in", "app"
]


class Holder(Struct):
    who: Annotated[
        str, Meta(description="A DID, a WebID, a group, `anyone` or `any signed-in key`.")
    ]
    modes: list[str]
    by: Annotated[str, Meta(description="The ACL rule or the mandate that gives them.")]
    until: int | None = None
    name: Annotated[str, Meta(description="What the box calls them, or else `who`.")] = ""
    kind: HolderKind = "key"
    source: Annotated[str, Meta(description="The path at which it was given.")] = ""
    reach: Annotated[
        Literal["all", "itself", "inside", "parts"],
        Meta(description="Of a container: it with its members, one of those, or some places."),
    ] = "all"
    places: Annotated[int, Meta(description="With `parts`, how many. `source` is one.")] = 1
    price: Annotated[int, Meta(description="In sats, for each request.")] = 0
    origins: Annotated[list[str], Meta(description="The web apps that may be used.")] = []
    members: Annotated[list[str], Meta(description="Of a group, by name.")] = []
    suspended: Annotated[str, Meta(description="Why it has no modes for now.")] = ""


class ListHolders(Operation[list[Holder]]):
    """Who may do what at one path of a pod."""

    route = Route("GET", "/v1/pod/holders", Right.OPERATE)
    path: str = "/"
    owner: Annotated[Key, Meta(title="Whose pod; the operator's by default.")] | None = None


class DaySpent(Struct):
    day: str
    sats: int


class GetSpending(Operation[list[DaySpent]]):
    """What counted against the budget on each of the last UTC days, oldest first."""

    route = Route("GET", "/v1/pay/spending", Right.COMMAND)
    days: Annotated[int, Meta(ge=1, le=366)] = 30


class Learned(Struct):
    traces: list[ExecutionTrace]
    lessons: list[DistilledLesson]
    skills: list[VerifiedSkill]


class ListLearned(Operation[Learned]):
    """The latest traces, lessons and skills of every agent."""

    route = Route("GET", "/v1/learned", Right.OPERATE)
    limit: Annotated[int, Meta(ge=1, le=500)] = 30
