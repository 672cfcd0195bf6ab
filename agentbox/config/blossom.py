from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import Section, base_url


class BlossomSettings(Section, frozen=True):
    """Files in a chat: those that members upload, and those that agents send."""

    quota_bytes: Annotated[
        int, Meta(gt=0, description="How much each key may upload. It may be sent as much again.")
    ] = 2 << 30
    keep_days: Annotated[
        int, Meta(ge=1, le=36500, description="How long a file is served. The pod keeps its copy.")
    ] = 30
    trusted_servers: Annotated[
        tuple[str, ...],
        Meta(
            description="File servers on a private network from which the box fetches what a "
            "paired device sends, as URLs. Servers on the internet need no entry."
        ),
    ] = ()

    def __post_init__(self) -> None:
        servers = tuple(base_url("trusted_servers", url) for url in self.trusted_servers)
        force_setattr(self, "trusted_servers", servers)
