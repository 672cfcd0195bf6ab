"""Solid apps and scripts that log in with the operator's WebID."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route, Seconds
from agentbox.identity.rights import Right

MAX_PLACES = 64

Level = Literal["read", "write", "control"]
AppId = Annotated[str, Meta(description="Its name, its origin, or the start of its id.")]
LoginCode = Annotated[str, Meta(description="The short code that the browser shows.")]


class Place(Struct, frozen=True, forbid_unknown_fields=True):
    path: Annotated[str, Meta(description="A container of the operator's pod, or one document.")]
    level: Annotated[
        Level, Meta(description="`write` includes `read`, and `control` adds the ACLs.")
    ] = "read"


class Reach(Struct, frozen=True, forbid_unknown_fields=True):
    """What an app may do in the operator's pod, beyond what anyone may."""

    places: Annotated[tuple[Place, ...], Meta(max_length=MAX_PLACES)] = ()
    new_folders: Annotated[
        bool,
        Meta(
            description="It sees the names at the top of the pod, and may add its own there. "
            "Each becomes one of its places."
        ),
    ] = False


class App(Struct, frozen=True):
    id: str
    name: Annotated[str, Meta(description="An app chooses this itself.")]
    origin: Annotated[str, Meta(description="Where its logins end, or `script`.")]
    reach: Reach
    logins: Annotated[int, Meta(description="How many browsers are logged in to it.")]
    issued_at: int
    expires_at: int | None


class AppPage(Struct):
    apps: list[App]
    total: int
    next: Annotated[str | None, Meta(description="Give it as `after` for the next page.")]


class ListApps(Operation[AppPage]):
    """The Solid apps and scripts that may use the operator's WebID, by name."""

    route = Route("GET", "/v1/apps", Right.COMMAND)
    query: Annotated[str, Meta(description="Only those with this in the name or origin.")] = ""
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class ChangeApp(Operation[App]):
    """Replace what an app may do in the pod, from its next request on."""

    route = Route("PUT", "/v1/apps/{app}", Right.OPERATE)
    app: AppId
    reach: Reach


class EndApp(Operation[App]):
    """End an app's or a script's grant at once, with all of its logins."""

    route = Route("DELETE", "/v1/apps/{app}", Right.COMMAND)
    app: AppId


class WebId(Struct):
    webid: str
    issuer: Annotated[str, Meta(description="What an app asks for as the identity provider.")]


class GetWebId(Operation[WebId]):
    """The operator's WebID, and the address with which apps log in to it."""

    route = Route("GET", "/v1/webid", Right.COMMAND)


class Credentials(Struct):
    client_id: str
    client_secret: Annotated[str, Meta(description="Shown once; the box keeps only its hash.")]
    issuer: str
    webid: str
    app: App


class AddScript(Operation[Credentials]):
    """Make client credentials, with which a script logs in as the operator's WebID."""

    route = Route("POST", "/v1/apps", Right.OPERATE, status=201)
    name: Annotated[str, Meta(min_length=1, max_length=80)]
    reach: Reach = Reach()
    seconds: Seconds | None = None


class Login(Struct):
    code: str
    name: str
    origin: str
    published_at: Annotated[str, Meta(description="Its client identifier document, if any.")]
    webid: str
    reach: Annotated[Reach, Meta(description="What an approval gives, unless you choose.")]
    known: Annotated[App | None, Meta(description="The app's grant, if it has one already.")]
    status: Literal["waiting", "allowed", "refused"]
    expires_at: int


class GetLogin(Operation[Login]):
    """An app's request to log in, and how it stands."""

    route = Route("GET", "/v1/app-logins/{code}", Right.COMMAND)
    code: LoginCode


class DecideLogin(Operation[Login]):
    """Let an app log in, or refuse it. Only the operator may choose its reach."""

    route = Route("POST", "/v1/app-logins/{code}", Right.COMMAND)
    code: LoginCode
    allow: bool
    reach: Reach | None = None
