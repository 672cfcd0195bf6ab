"""NIP-47, Nostr Wallet Connect: the client's side."""

from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec import Meta, Struct

from agentbox.errors import Invalid
from agentbox.nostr import nip04, nip44
from agentbox.nostr.event import Event, sign
from agentbox.nostr.keys import HEX_32, SecretKey

INFO, REQUEST, RESPONSE = 13194, 23194, 23195
_SCHEMES = ("nostr+walletconnect", "nostrwalletconnect")
_NIP44 = "nip44_v2"

Msat = Annotated[int, Meta(ge=0, le=21 * 10**17)]


class Connection(Struct, frozen=True):
    wallet: str
    relays: tuple[str, ...]
    client: SecretKey


class Fault(Struct, frozen=True):
    code: str = "OTHER"
    message: str = ""


class Result(Struct, frozen=True):
    """What the box reads of any method's result. Wallets leave out, or null, what they lack."""

    invoice: str | None = None
    preimage: str | None = None
    state: str | None = None
    settled_at: int | None = None
    fees_paid: Msat | None = None
    balance: Msat | None = None

    @property
    def settled(self) -> bool:
        return self.says("settled") if self.state else bool(self.settled_at)

    def says(self, state: str) -> bool:
        return (self.state or "").lower() == state


class Response(Struct, frozen=True):
    error: Fault | None = None
    result: Result | None = None


def parse_connection(uri: str) -> Connection:
    """The error never repeats the text, which holds a secret."""
    try:
        parts = urlsplit(uri.strip().strip("\"'"))
        query = parse_qs(parts.query)
        wallet = (parts.netloc or parts.path).lower()
        relays = tuple(query["relay"])
        client = SecretKey(bytes.fromhex(query["secret"][0]))
        client.shared_x(wallet)
        websockets = all(relay.lower().startswith(("ws://", "wss://")) for relay in relays)
        if parts.scheme in _SCHEMES and HEX_32.fullmatch(wallet) and websockets:
            return Connection(wallet, relays, client)
    except (ValueError, KeyError):
        pass
    raise Invalid(
        "That is not a wallet connection. Copy it whole from the wallet; it reads "
        "nostr+walletconnect://KEY?relay=wss://HOST&secret=HEX."
    )


def request(
    connection: Connection, info: Event, method: str, params: Mapping[str, Any], expires_at: int
) -> Event:
    """In the best encryption that the wallet's info event offers."""
    client, wallet = connection.client, connection.wallet
    body = msgspec.json.encode({"method": method, "params": params})
    tags = [["p", wallet], ["expiration", str(expires_at)]]
    if _NIP44 in (info.value("encryption") or "").split():
        content = nip44.encrypt(body, nip44.conversation_key(client, wallet))
        return sign(client, REQUEST, content, [*tags, ["encryption", _NIP44]])
    return sign(client, REQUEST, nip04.encrypt(body, client.shared_x(wallet)), tags)


def read_response(connection: Connection, event: Event) -> Response:
    client, wallet = connection.client, connection.wallet
    if "?iv=" in event.content:
        body = nip04.decrypt(event.content, client.shared_x(wallet))
    else:
        body = nip44.decrypt(event.content, nip44.conversation_key(client, wallet))
    try:
        return msgspec.json.decode(body, type=Response, strict=False)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"it is not a NIP-47 response: {error}") from None
