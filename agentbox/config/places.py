"""The places on the network that an operator can name for an agent's program."""

import re
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple, Self

PUBLIC = "public"
PLACE_RULE = f"HOST, HOST:PORT, *.DOMAIN or {PUBLIC}, such as example.org or localhost:5432"
_PLACE = re.compile(r"(?P<host>(\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-f:.]+\])\.?(:(?P<port>\d{1,5}))?")
_MAX_LENGTH = 260


class Place(NamedTuple):
    host: str
    """A name, an address, or `*.` and a domain."""
    port: int | None = None
    """`None` stands for any."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError`."""
        found = text.isascii() and len(text) <= _MAX_LENGTH and _PLACE.fullmatch(text.lower())
        if not found:
            raise ValueError(text)
        host = found["host"]
        if host.startswith("["):
            host = str(IPv6Address(host[1:-1]))
        port = int(found["port"]) if found["port"] else None
        if port is not None and not 0 < port < 65536:
            raise ValueError(text)
        return cls(host, port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def addresses(self) -> tuple[str, ...]:
        """Those that are known without a look-up."""
        if self.host == "localhost":
            return ("127.0.0.1", "::1")
        try:
            return (str(ip_address(self.host)),)
        except ValueError:
            return ()

    def covers(self, target: "Place") -> bool:
        if self.port not in (None, target.port):
            return False
        if self.host.startswith("*."):
            return not target.addresses and target.host.endswith(self.host[1:])
        return self.host == target.host or target.host in self.addresses
