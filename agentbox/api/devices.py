"""The phones and browsers that reach the box."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.access import Invitation
from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

DeviceName = Annotated[str, Meta(max_length=80)]


class Device(Struct):
    id: Annotated[str, Meta(description="A device's key, or the id of a session's token.")]
    kind: Annotated[
        Literal["app", "browser", "session"],
        Meta(description="A paired Nostr app, a paired browser, or a browser that is signed in."),
    ]
    name: str
    npub: str | None
    since: int
    until: int | None
    used_at: Annotated[int | None, Meta(description="To within a minute.")]


class DevicePage(Struct):
    devices: list[Device]
    total: Annotated[int, Meta(description="On all pages.")]
    next: Annotated[str | None, Meta(description="The `after` of the next page, if any.")]


class ListDevices(Operation[DevicePage]):
    """The paired devices and the signed-in browsers, oldest first."""

    route = Route("GET", "/v1/devices", Right.OPERATE)
    query: Annotated[str, Meta(max_length=500, description="Words of the name or npub.")] = ""
    paired: Annotated[bool | None, Meta(description="Only devices, or only sessions.")] = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    after: Annotated[str, Meta(max_length=100, description="The last page's `next`.")] = ""


class RenameDevice(Operation[Device]):
    """Name a paired device or a signed-in browser."""

    route = Route("PATCH", "/v1/devices/{id}", Right.OPERATE)
    id: Annotated[str, Meta(description="Its id or npub.")]
    name: DeviceName


class BrowserInvitation(Struct):
    url: str
    code: Annotated[str, Meta(description="For typing into the console's sign-in page.")]
    expires_at: int


class InviteBrowser(Operation[BrowserInvitation]):
    """Make a one-time link that pairs a browser until it is unpaired. It replaces any other."""

    route = Route(
        "POST", "/v1/devices/browser-invitation", Right.OPERATE, status=201, makes_credential=True
    )


class GetBrowserInvitation(Operation[BrowserInvitation | None]):
    """The link that would pair a browser now, if there is one."""

    route = Route("GET", "/v1/devices/browser-invitation", Right.OPERATE)


class GetInvitation(Operation[Invitation | None]):
    """The code that would pair a Nostr app now, if there is one."""

    route = Route("GET", "/v1/devices/invitation", Right.OPERATE)
