"""Code as spans of a few kinds.

Some of Pygments' patterns take for ever on the wrong text, and no thread can be stopped within a
pattern. So this runs in a worker.
"""

import time
from itertools import groupby
from typing import TYPE_CHECKING

from agentbox.api.rendering import Code, Span
from agentbox.core.offload.cost import costly

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MAX_HIGHLIGHTED_CHARACTERS = 200_000
_SECONDS = 2
_KINDS = {
    "Token.Comment": "comment",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "number",
    "Token.Name.Builtin": "number",
    "Token.Name.Constant": "number",
    "Token.Name.Variable": "number",
    "Token.Name.Attribute": "name",
    "Token.Name.Class": "name",
    "Token.Name.Decorator": "name",
    "Token.Name.Function": "name",
    "Token.Name.Tag": "name",
    "Token.Generic.Heading": "name",
    "Token.Generic.Subheading": "name",
    "Token.Generic.Prompt": "comment",
    "Token.Generic.Inserted": "added",
    "Token.Generic.Deleted": "removed",
}


def plain(code: Code) -> list[Span]:
    return [Span(code.text)]


def highlight_all(pieces: list[Code]) -> list[list[Span]]:
    costly("pygments")
    deadline = time.process_time() + _SECONDS
    return [_highlight(code, deadline) for code in pieces]


def _highlight(code: Code, deadline: float) -> list[Span]:
    if len(code.text) > MAX_HIGHLIGHTED_CHARACTERS or not (lexer := _lexer(code.language)):
        return plain(code)
    spans: list[Span] = []
    # `get_tokens` would change line ends. Many patterns need the last line to have one.
    for _, token, text in lexer.get_tokens_unprocessed(code.text + "\n"):
        if time.process_time() > deadline:
            return plain(code)
        kinds = (_KINDS.get(str(general)) for general in reversed(token.split()))
        spans.append(Span(text, next(filter(None, kinds), "")))
    joined = [
        Span("".join(span.text for span in alike), kind)
        for kind, alike in groupby(spans, key=lambda span: span.kind)
    ]
    if "".join(span.text for span in joined) != code.text + "\n":  # A few lexers drop text.
        return plain(code)
    last = joined.pop()
    return [*joined, Span(last.text[:-1], last.kind)]


def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        by_name = find_lexer_class_for_filename
        found = by_name(language) or by_name(f"file.{language.lower()}")
        return found() if found else None
