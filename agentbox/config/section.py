"""What the sections of agentbox.toml are made of."""

import re
from urllib.parse import urlsplit

from msgspec import Struct

from agentbox.errors import Invalid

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
    """An HTTP URL as clients spell it: lowercase host, no default port, no slash at the end."""
    schemes = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
    try:
        url = urlsplit(text.strip())
        scheme, port = schemes[url.scheme], url.port
        host = (url.hostname or "").encode("idna").decode()
        if not host or " " in host or url.query or url.fragment or url.username:
            raise ValueError
    except (ValueError, KeyError):
        raise BadSetting(
            key, "must be a full URL with no login or query, such as https://box.example.org"
        ) from None
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, {"http": 80, "https": 443}[scheme]):
        authority += f":{port}"
    return f"{scheme}://{authority}{url.path.rstrip('/')}"


def typed_url(what: str, text: str) -> str:
    """As `base_url`, for a URL that is an argument and no setting."""
    try:
        return base_url(what, text)
    except BadSetting as bad:
        raise Invalid(f"{what} {bad.problem}.") from None
