from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import Section, base_url

BRAVE_SECRET = "BRAVE_API_KEY"
_BRAVE_URL = "https://api.search.brave.com"


class WebSettings(Section, frozen=True):
    """The service that agents search the web with. It sees every query."""

    search_api: Annotated[
        Literal["searxng", "brave"],
        Meta(description=f"searxng, or brave, whose key is the secret {BRAVE_SECRET}."),
    ] = "searxng"
    search_url: Annotated[
        str | None,
        Meta(description="Its base URL. Brave needs none.", examples=["http://127.0.0.1:8888"]),
    ] = None

    def __post_init__(self) -> None:
        if self.search_url is not None:
            url = base_url("search_url", self.search_url.partition("?")[0])
            base = url.removesuffix("/search").removesuffix("/res/v1/web")
            force_setattr(self, "search_url", base)

    @property
    def search_base(self) -> str | None:
        """`None` while there is no search."""
        return self.search_url or (_BRAVE_URL if self.search_api == "brave" else None)
