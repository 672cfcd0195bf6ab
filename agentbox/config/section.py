"""What the sections of agentbox.toml are made of."""

from urllib.parse import urlsplit

from msgspec import Struct

from agentbox.errors import Invalid


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of settings.

    Its docstring, and each field's `Meta(description=…)`, become the comments in agentbox.toml.
    A field whose default is `None` gives a value to show there as `Meta(examples=[…])`.
    """


class BadSetting(Exception):
    """Raised by a section's `__post_init__`, and shown with the key's line."""

    def __init__(self, key: str, problem: str) -> None:
        self.key, self.problem = key, problem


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
