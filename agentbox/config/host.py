import re
from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.agents import VARIABLE_NAME, VARIABLE_NAME_RULE
from agentbox.config.section import BadSetting, Section, base_url

_KEY = re.compile(r"(?i)\s*((did:nostr:)?[0-9a-f]{64}|npub1\w{58})\s*")


class HostSettings(Section, frozen=True):
    """The link to the host project, which draws agents' actions and keeps the shared ontology."""

    url: Annotated[
        str | None,
        Meta(
            description="Its base URL. Until this is set, the link and elevation are off.",
            examples=["https://host.example.org"],
        ),
    ] = None
    forum_relay: Annotated[
        str | None,
        Meta(
            description="The relay of the forum on which it takes proposals. Without one, they go "
            "to the HTTP route that older hosts have.",
            examples=["wss://forum.example.org"],
        ),
    ] = None
    key: Annotated[
        str | None,
        Meta(
            description="Its Nostr key, if it sends knowledge_link envelopes through the relay.",
            examples=["0123456789abcdef" * 4],
        ),
    ] = None
    token_secret: Annotated[
        str | None,
        Meta(
            description="The stored secret that holds a session token. Without one, the box logs "
            "in with the operator's key.",
            examples=["HOST_TOKEN"],
        ),
    ] = None
    memory_flash: Annotated[
        bool,
        Meta(description="Tell it the key and namespace of each use of memory, never the value."),
    ] = False

    def __post_init__(self) -> None:
        if self.url is not None:
            force_setattr(self, "url", base_url("url", self.url))
        if self.forum_relay is not None:
            force_setattr(self, "forum_relay", base_url("forum_relay", self.forum_relay))
        if self.key is not None and not _KEY.fullmatch(self.key):
            raise BadSetting("key", "must be a public key as hex, npub or did:nostr")
        if self.token_secret and not VARIABLE_NAME.fullmatch(self.token_secret.upper()):
            raise BadSetting("token_secret", f"is the name of a secret: {VARIABLE_NAME_RULE}")
