"""What the sections of agentbox.toml are made of."""

import re

from msgspec import Struct

from agentbox.urls import URL_RULE, plain_url

Key = tuple[str, ...]
_BOUND = re.compile(
    r"Expected `(?:(?P<text>str)` of length|(?:int|float)`) (?P<side>[<>])= (?P<bound>[-\d.e+]+)"
    r" - at `\$\.(?P<key>.+)`"
)


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of settings.

    Its docstring, and each field's `Meta(description=…)`, become the comments in agentbox.toml.
    A field whose default is `None` gives a value to show there as `Meta(examples=[…])`.
    """


class BadSetting(Exception):
    """Raised by a section's `__post_init__`, and shown with the key's line."""

    def __init__(self, key: str, problem: str) -> None:
        self.key, self.problem = key, problem


def out_of_bounds(error: Exception) -> BadSetting | None:
    """msgspec's error in plain words, if it is about the size of a number or a text."""
    if not (found := _BOUND.fullmatch(str(error))):
        return None
    side = "at most" if found["side"] == "<" else "at least"
    bound = f"{side} {float(found['bound']):,.16g}"
    problem = f"must have {bound} characters" if found["text"] else f"must be {bound}"
    return BadSetting(found["key"], problem.replace(" 1 characters", " 1 character"))


def base_url(key: str, text: str) -> str:
    if (url := plain_url(text)) is None:
        raise BadSetting(key, URL_RULE)
    return url
