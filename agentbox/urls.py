"""A server's URL as clients spell it. Commands need this, and none of the settings' types."""

from urllib.parse import urlsplit

from agentbox.errors import Invalid

URL_RULE = "must be a full URL with no login or query, such as https://box.example.org"


def plain_url(text: str) -> str | None:
    """With a lowercase host, no default port and no slash at the end. `None` if it is no URL."""
    schemes = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
    try:
        url = urlsplit(text.strip())
        scheme, port = schemes[url.scheme], url.port
        host = (url.hostname or "").encode("idna").decode()
    except (ValueError, KeyError):
        return None
    if not host or " " in host or url.query or url.fragment or url.username:
        return None
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, {"http": 80, "https": 443}[scheme]):
        authority += f":{port}"
    return f"{scheme}://{authority}{url.path.rstrip('/')}"


def typed_url(what: str, text: str) -> str:
    """For a URL that is an argument and no setting."""
    if (url := plain_url(text)) is None:
        raise Invalid(f"{what} {URL_RULE}.")
    return url
