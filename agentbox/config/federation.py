from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import BadSetting, Section, base_url

MAX_RELAYS = 8


class FederationSettings(Section, frozen=True):
    """The mesh. `agentbox peer add` enrols the boxes to talk to."""

    mode: Annotated[
        Literal["standalone", "client"],
        Meta(
            description='"standalone" opens no mesh connection. "client" links to the peers\' '
            "relays and to those below."
        ),
    ] = "standalone"
    relays: Annotated[
        tuple[str, ...],
        Meta(
            description="Other relays at which this box collects its mail, for peers that cannot "
            "dial it. Its card lists them."
        ),
    ] = ()

    def __post_init__(self) -> None:
        relays = tuple(dict.fromkeys(base_url("relays", url) for url in self.relays))
        if len(relays) > MAX_RELAYS:
            raise BadSetting("relays", f"may list {MAX_RELAYS} relays")
        force_setattr(self, "relays", relays)
