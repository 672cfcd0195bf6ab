"""The URLs by which the box is known. Nothing stored depends on them."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from agentbox.config.section import BadSetting, base_url
from agentbox.core import forwarded

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Addresses:
    """A base URL has no slash at its end. A proxy strips a base's path before it passes one on."""

    def __init__(self, host: str, port: int, public_urls: Sequence[str] = ()) -> None:
        host = _EVERY_ADDRESS.get(host, host)
        names = [host, *_LOOPBACK] if host in _LOOPBACK else [host]
        local = [base_url("host", f"http://{f'[{n}]' if ':' in n else n}:{port}") for n in names]
        self.local = local[0]
        self.bases = tuple(dict.fromkeys([*public_urls, *local]))
        self.public = self.bases[0]
        """The base that the box gives out."""
        self.relay = relay_url(self.public)
        self._public = {base: urlsplit(base) for base in public_urls}
        self._local = {urlsplit(base).netloc: base for base in local}

    def base_for(self, headers: Mapping[str, str]) -> str:
        """The base that a request came by. Headers only choose among the box's own."""
        local = self._local.get(headers.get("Host", "").lower())
        if not self._public:
            return local or self.local
        if signed := forwarded.signed_url(headers):
            fitting = [base for base in self.bases if f"{signed}/".startswith(f"{base}/")]
            if fitting:
                return max(fitting, key=len)
        if public := self._public_named_by(headers):
            return public
        # By default nginx sends the bind address as Host and adds no header, so its requests
        # look like a local program's. Only the holder of a token is taken for one.
        has_token = headers.get("Authorization", "").lower().startswith("bearer ")
        if local and has_token and not forwarded.shows_a_proxy(headers):
            return local
        return self.public

    def _public_named_by(self, headers: Mapping[str, str]) -> str | None:
        urls, prefix = self._public, forwarded.prefix(headers)
        for host in forwarded.hosts(headers):
            exact = [base for base, url in urls.items() if url.netloc == host]
            # nginx's $host drops the port, and some proxies add the default one.
            name = host.removesuffix(":443").removesuffix(":80").strip("[]")
            if named := exact or [base for base, url in urls.items() if url.hostname == name]:
                return next((base for base in named if urls[base].path == prefix), named[0])
        return None

    def urls(self, headers: Mapping[str, str], target: str) -> list[str]:
        """Every URL that a request's path and query may have had, the likeliest first."""
        urls = [base + target for base in (self.base_for(headers), *self.bases)]
        if target == "/":  # NIP-86 signs the relay's URL, and clients differ on its slash.
            urls += map(relay_url, self.bases)
            urls += [url.removesuffix("/") for url in urls]
        return urls

    def is_relay(self, url: str) -> bool:
        try:
            return base_url("relay", url) in self.bases
        except BadSetting:
            return False

    def pod(self, owner: str, base: str | None = None) -> str:
        return f"{base or self.public}/pods/{owner}/"


def relay_url(base: str) -> str:
    return f"ws{base.removeprefix('http')}/"
