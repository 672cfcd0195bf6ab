from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import BadSetting, Section, base_url


class ServerSettings(Section, frozen=True):
    """The one port that serves the relay, the pods and the API."""

    host: Annotated[str, Meta(description="The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535, description="0 takes any free port.")] = 8484
    public_urls: Annotated[
        tuple[str, ...],
        Meta(
            description="Every URL by which others reach the box, such as "
            '["https://box.example.org"] behind a TLS proxy. Signed requests must name one of '
            "them or the local address. The first is the one that the box gives out."
        ),
    ] = ()
    max_strangers: Annotated[
        int,
        Meta(
            ge=64,
            description="How many connections may be open that have shown no key with a grant. "
            "The oldest makes room for a new one. Raise it for a busy public relay or pod.",
        ),
    ] = 1000

    def __post_init__(self) -> None:
        if not self.host.strip():  # The system would take it to mean every address.
            raise BadSetting("host", 'is empty; give an address, such as "127.0.0.1"')
        force_setattr(self, "host", self.host.strip())
        urls = tuple(base_url("public_urls", url) for url in self.public_urls)
        force_setattr(self, "public_urls", urls)
