"""The URLs by which the box is known. Nothing stored depends on them."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from agentbox.config.section import BadSetting, base_url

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
        self._by_host = {urlsplit(base).netloc: base for base in reversed(self.bases)}

    def base_for(self, host_header: str) -> str:
        """The base that a request came by. An unknown name is never echoed."""
        return self._by_host.get(host_header.lower(), self.public)

    def urls(self, host_header: str, target: str) -> list[str]:
        """Every URL that a request's path and query may have had, the likeliest first."""
        urls = [base + target for base in (self.base_for(host_header), *self.bases)]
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
