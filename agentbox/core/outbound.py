"""The box's one way out over HTTP, with limits on size, time, redirects and addresses."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohappyeyeballs
import aiohttp
from msgspec import Struct
from yarl import URL

from agentbox.errors import Forbidden, Invalid, TooLarge, Unavailable

MAX_REDIRECTS = 5
DIAL_SECONDS = 30
REDIRECTS = (301, 302, 303, 307, 308)
_NO_TIME_LIMIT = aiohttp.ClientTimeout()
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Reply(Struct, frozen=True):
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = carried or ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def _public_socket(address_info: Any) -> socket.socket:
    """Judge the address that is really dialled, so that no name can be re-pointed in between."""
    family, kind, protocol, _, (address, *_) = address_info
    if not is_public(address):
        raise Forbidden(
            "That host is on a private network. The box dials one only if its operator lists it: "
            "a seller in payments.consumer.allow_origins, an issuer in pod.trusted_issuers."
        )
    return socket.socket(family, kind, protocol)


async def dial(host: str, port: int | None, *, trusted: bool) -> socket.socket:
    """A TCP connection, which goes to a private address only if it is `trusted`."""
    async with asyncio.timeout(DIAL_SECONDS):
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        connected = await aiohappyeyeballs.start_connection(
            found, happy_eyeballs_delay=0.25, socket_factory=None if trusted else _public_socket
        )
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connected


class Outbound:
    def __init__(self, connections: int = 100) -> None:
        """With 0, any number of connections may be open at once."""
        self._connections = connections
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | aiohttp.Payload | None = None,
        trusted: Collection[str] = (),
        max_bytes: int = 1024 * 1024,
        cut_at: Mapping[int, int] | None = None,
        seconds: float = 10,
        follow: bool = True,
        resend: bool = True,
    ) -> Reply:
        """Private addresses are reached only on the origins of the `trusted` URLs.

        Only a GET follows redirects, and it leaves its Authorization header behind when it does.
        For a status in `cut_at`, reading stops once the body is over that many bytes.
        Without `resend`, a request whose connection drops is not sent a second time.
        """
        opening = self.stream(
            method, url, headers=headers, body=body, trusted=trusted, follow=follow, resend=resend
        )
        try:
            async with asyncio.timeout(seconds), opening as response:
                enough = (cut_at or {}).get(response.status, max_bytes)
                content = await _read(response, max_bytes, enough)
                return Reply(str(response.real_url), response.status, response.headers, content)
        except TimeoutError:
            raise Unavailable(f"{http_url(url).origin()} did not answer in {seconds:g} s") from None

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | aiohttp.Payload | None = None,
        trusted: Collection[str] = (),
        follow: bool = True,
        resend: bool = True,
        limits: aiohttp.ClientTimeout = _NO_TIME_LIMIT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """As `request`, with the body unread. Past its time `limits`, it raises `TimeoutError`."""
        origins = {http_url(t).origin() for t in trusted}
        sent = dict(headers or {})
        target = http_url(url)
        try:
            for _ in range(MAX_REDIRECTS + 1):
                async with self.session(target.origin() in origins).request(
                    method,
                    target,
                    headers=sent,
                    data=body,
                    allow_redirects=False,
                    middlewares=() if resend else (_only_once,),
                    timeout=limits,
                ) as response:
                    location = response.headers.get("Location")
                    moves = follow and method == "GET" and response.status in REDIRECTS
                    if not (moves and location):
                        yield response
                        return
                target = http_url(location, target)
                sent = {k: v for k, v in sent.items() if k.lower() != "authorization"}
        except TimeoutError:  # Some of aiohttp's are ClientErrors too.
            raise
        except aiohttp.ClientResponseError:  # Its text would repeat the URL with its query.
            raise Unavailable(f"{target.origin()} did not answer in HTTP") from None
        except aiohttp.ClientError as error:
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            raise Unavailable(f"{target.origin()} cannot be reached: {cause}") from None
        raise Unavailable(f"{target.origin()} redirects more than {MAX_REDIRECTS} times")

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def session(self, trusted: bool) -> aiohttp.ClientSession:
        if trusted not in self._sessions:
            self._sessions[trusted] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=self._connections, socket_factory=None if trusted else _public_socket
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                headers={"User-Agent": "agentbox"},
            )
        return self._sessions[trusted]


def http_url(text: str, base: URL | None = None) -> URL:
    try:
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise Invalid(f"{text!r:.200} is not an http or https URL")


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):  # aiohttp retries on these.
        raise Unavailable(f"the connection to {request.url.origin()} failed") from None


async def _read(response: aiohttp.ClientResponse, max_bytes: int, enough: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise TooLarge(f"{response.url.origin()} sent more than the limit of {max_bytes} bytes")
        if len(body) > enough:
            break
    return bytes(body)
