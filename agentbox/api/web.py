"""Reading and searching the web."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right


class WebPage(Struct):
    url: Annotated[str, Meta(description="Where it was found, after any redirects.")]
    status: int
    title: str
    part: int
    parts: int
    text: str


class WebFetch(Operation[WebPage]):
    """Read a web page or PDF as text. Copy URLs exactly: one that you alter needs approval."""

    route = Route("POST", "/v1/web/fetch", Right.ACT)
    url: str
    part: Annotated[int, Meta(ge=1)] = 1


class SearchResult(Struct):
    title: str
    url: str
    snippet: str


class WebSearch(Operation[list[SearchResult]]):
    """Search the web."""

    route = Route("POST", "/v1/web/search", Right.ACT)
    query: Annotated[str, Meta(max_length=400)]
    page: Annotated[int, Meta(ge=1, le=10)] = 1
