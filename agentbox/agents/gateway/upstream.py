"""The gateway's requests to a provider."""

import re
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from agentbox.errors import Unavailable

CONNECT_SECONDS, SILENCE_SECONDS = 15, 3600
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
    )


async def send(
    session: aiohttp.ClientSession, method: str, url: URL, headers: dict[str, str], body: bytes
) -> aiohttp.ClientResponse:
    """No redirect is followed or passed on, so a key goes only where the operator said."""
    try:
        reply = await session.request(
            method,
            url,
            headers=headers,
            data=body or None,
            proxy=_proxy(url),
            allow_redirects=False,
        )
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__  # Its text has headers.
        raise Unavailable(f"{url.origin()} cannot be reached: {cause}") from None
    if 300 <= reply.status < 400 and reply.status != 304:
        reply.close()
        raise Unavailable(f"{url.origin()} redirects. Give the box the provider's final base URL")
    return reply


def _proxy(url: URL) -> str | None:
    """aiohttp's own `trust_env` would also sign in with ~/.netrc."""
    if _LOOPBACK.fullmatch(url.host or "") or proxy_bypass(url.host_port_subcomponent or ""):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
