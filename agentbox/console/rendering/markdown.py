"""Markdown as a tree of inert nodes. Importing this takes a while, so do it off the event loop."""

import re
import time
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from agentbox.api.rendering import MAX_RENDERED_CHARACTERS, Node, Rendered

MAX_SECONDS = 2
"""Of processor time, for all the texts of one request."""

_DEEPEST = 40
_OPEN_BLOCKS = 2
"""A half-written line, such as the `2` of `2. Next`, may yet join the block before it."""
_SAFE_LINK = re.compile(r"https?://[^/\s]|mailto:", re.IGNORECASE)
_BARE_LINK = re.compile(r"\bhttps?://\w[^\s<>\"\u3000-\u303f\uff00-\uff65]*")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_CHECKBOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


class _TooIntricate(Exception):
    pass


def _check_time(state: StateBlock | StateInline, *_: object) -> bool:
    if time.thread_time() > state.env["deadline"]:
        raise _TooIntricate
    return False


def _check_depth(state: StateBlock, *_: object) -> bool:
    """Past its own limit, the parser would drop the text in silence."""
    if state.level > _DEEPEST:
        raise _TooIntricate
    return False


_parser = MarkdownIt("js-default")  # CommonMark with tables and strikethrough, and without HTML.
_parser.block.ruler.before("table", "time", _check_time)
_parser.block.ruler.before("table", "depth", _check_depth)
_parser.inline.ruler.before("text", "time", _check_time)
_parser.parse("a", {"deadline": float("inf")})  # Its first use sets it up, and is not thread-safe.


def render_all(texts: Sequence[str]) -> list[Rendered]:
    """The shortest go first, so that one text cannot use up the time of the others."""
    deadline = time.thread_time() + MAX_SECONDS
    rendered = {text: _render(text, deadline) for text in sorted(set(texts), key=len)}
    return [rendered[text] for text in texts]


def _render(text: str, deadline: float) -> Rendered:
    try:
        if len(text) > MAX_RENDERED_CHARACTERS:
            raise _TooIntricate
        tokens = _parser.parse(text.removeprefix("\ufeff"), {"deadline": deadline})
        root = Node("div", [])
        _build(tokens, [root])
    except (_TooIntricate, RecursionError):
        return Rendered([Node("p", [text])], is_plain=True)
    blocks = [block for block in root.children if isinstance(block, Node)]
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    settled = max(0, len(starts) - _OPEN_BLOCKS)
    return Rendered(blocks, settled, starts[settled] if settled else 0)


def _build(tokens: Sequence[Token], opened: list[Node]) -> None:
    """Add the tokens to the last of the nodes that are open."""
    for token in tokens:
        if token.hidden:  # The paragraphs of a tight list.
            continue
        if token.nesting > 0:
            node = _opening(token)
            opened[-1].children.append(node)
            opened.append(node)
            if len(opened) > 2 * _DEEPEST:
                raise _TooIntricate
        elif token.nesting < 0:
            opened.pop()
        elif token.type == "inline":
            _build(token.children or (), opened)
        else:
            opened[-1].children += _leaves(token, opened)


def _opening(token: Token) -> Node:
    if token.type == "link_open":
        return _link(str(token.attrs["href"]), [])
    align = str(token.attrs.get("style", "")).removeprefix("text-align:")
    return Node(token.tag, [], start=int(token.attrs.get("start", 1)), align=align)


def _link(href: str, children: list[Node | str]) -> Node:
    """A relative address would lead into the box itself, so it is no link either."""
    return Node("a", children, href=href) if _SAFE_LINK.match(href) else Node("span", children)


def _leaves(token: Token, opened: list[Node]) -> list[Node | str]:
    is_in_link = any(node.tag == "a" for node in opened)
    match token.type:
        case "fence" | "code_block":
            language = "".join(token.info.split()[:1])[:100]
            return [Node("pre", [token.content.removesuffix("\n")], language=language)]
        case "code_inline":
            return [Node("code", [token.content])]
        case "softbreak" | "hardbreak" | "hr":
            return [Node(token.tag)]
        case "image":
            label = f"[Image: {token.content}]" if token.content else "[Image]"
            return [label if is_in_link else _link(str(token.attrs["src"]), [label])]
    text = token.content
    if _starts_an_item(opened) and text[:4] in _CHECKBOXES:
        text = _CHECKBOXES[text[:4]] + text[4:]
    # A table's cell has no other way to break a line.
    lines = _LINE_BREAK.split(text) if opened[-1].tag in ("td", "th") else [text]
    leaves: list[Node | str] = []
    for line in lines:
        leaves += [Node("br"), *([line] if is_in_link else _with_links(line))]
    return [leaf for leaf in leaves[1:] if leaf]


def _starts_an_item(opened: list[Node]) -> bool:
    item = opened[-2] if opened[-1].tag == "p" else opened[-1]
    return item.tag == "li" and not opened[-1].children


def _with_links(text: str) -> Iterator[Node | str]:
    position = 0
    for found in _BARE_LINK.finditer(text):
        url = found[0].rstrip(".,:;!?'*_]")
        if "(" not in url:
            url = url.rstrip(").,:;!?'")
        yield text[position : found.start()]
        yield _link(url, [url])
        position = found.start() + len(url)
    yield text[position:]
