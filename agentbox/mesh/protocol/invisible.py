"""Text that apps and keyboards put before a message, and that its writer does not see."""

import re
import unicodedata

_COMMENT = re.compile(r"\[(?://|comment)\]: *(?:#|<>)[^\r\n]*|<!--.*?-->", re.DOTALL)
_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\ufe0e\ufe0f\uffa0"
_REACH = 1000


def visible_start(text: str) -> int:
    """Where the text starts, after spaces, zero-width characters, and Markdown comments."""
    at = 0
    while at < min(len(text), _REACH):
        if comment := _COMMENT.match(text, at):
            at = comment.end()
        elif _is_blank(text[at]):
            at += 1
        else:
            break
    return at


def _is_blank(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cc", "Cf")
    return is_control or character.isspace() or character in _BLANK_LETTERS
