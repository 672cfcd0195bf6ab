"""Markdown and code as plain data, from which a page builds its elements."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

MAX_TEXTS = 500
MAX_RENDERED_CHARACTERS = 500_000
"""Of one text. A longer one comes back as it is."""


class Node(Struct, omit_defaults=True):
    tag: Annotated[str, Meta(description="An HTML element's name. No text can choose it.")]
    children: "list[Node | str]" = []
    href: Annotated[str, Meta(description="Of an `a`: always http, https or mailto.")] = ""
    language: Annotated[str, Meta(description="Of a `pre`, whose one child is its code.")] = ""
    start: Annotated[int, Meta(description="Of an `ol`.")] = 1
    align: Annotated[str, Meta(description="Of a table's cell.")] = ""


class Rendered(Struct, omit_defaults=True):
    blocks: list[Node]
    settled_blocks: Annotated[
        int, Meta(description="How many stay as they are if more text follows.")
    ] = 0
    settled_lines: Annotated[int, Meta(description="The lines that those come from.")] = 0
    is_plain: Annotated[bool, Meta(description="It was too long or intricate to format.")] = False


class RenderMarkdown(Operation[list[Rendered]]):
    """Each text as a tree. HTML in it stays text, and an image becomes a link."""

    route = Route("POST", "/v1/render/markdown", Right.COMMAND)
    texts: Annotated[list[str], Meta(max_length=MAX_TEXTS)]


class Code(Struct):
    text: str
    language: Annotated[str, Meta(max_length=1000, description="Its name, or a file's.")]


class Span(Struct, frozen=True, omit_defaults=True):
    text: str
    kind: Annotated[str, Meta(description="Such as `keyword`. Plain text has none.")] = ""


class HighlightCode(Operation[list[list[Span]]]):
    """Each piece of code as spans of one kind each. Their texts add up to exactly the code."""

    route = Route("POST", "/v1/render/code", Right.COMMAND)
    pieces: Annotated[list[Code], Meta(max_length=MAX_TEXTS)]
