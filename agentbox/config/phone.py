from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import Section, base_url


class PhoneSettings(Section, frozen=True):
    """Paired devices, and the approvals that they give."""

    approvals_need_device: Annotated[
        bool, Meta(description="Accept approvals only from a paired device, not from the shell.")
    ] = False
    alert_url: Annotated[
        str | None,
        Meta(
            description="Gets a POST, with no message text, when something waits for you.",
            examples=["https://ntfy.example.org/my-box"],
        ),
    ] = None
    mirror: Annotated[
        bool, Meta(description="Send a copy of every other conversation to each paired device.")
    ] = False
    renew_days: Annotated[
        int,
        Meta(
            ge=0,
            le=36500,
            description="Use renews a pairing of a week or more, until this many days after "
            "`agentbox pair`. With 0, it does not.",
        ),
    ] = 90
    indexers: Annotated[
        tuple[str, ...],
        Meta(
            description="Public relays on which to list the agents and look up the devices' inbox "
            "relays, for apps that look nowhere else. This reveals the box's address."
        ),
    ] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "indexers", tuple(base_url("indexers", url) for url in self.indexers))
        if self.alert_url is not None:
            force_setattr(self, "alert_url", self.alert_url.strip())
            base_url("alert_url", self.alert_url.partition("?")[0])
