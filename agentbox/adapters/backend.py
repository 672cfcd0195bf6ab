"""Requests to an external slot's server, and calls to a box that has this one as a tenant."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from inspect import signature
from types import SimpleNamespace
from typing import Any

import msgspec

from agentbox.adapters.dispatch import methods_of
from agentbox.api.operation import failure
from agentbox.api.slots import CallSlot
from agentbox.config.adapters import Slot
from agentbox.core.core import Core
from agentbox.core.outbound import Reply, http_url
from agentbox.core.slots.errors import AdapterDown
from agentbox.errors import Unavailable
from agentbox.nostr import nip98

MAX_BYTES = 32 << 20
SECONDS = 10


def down(slot: Slot, cause: object) -> AdapterDown:
    return AdapterDown(
        f"The back end of the {slot} slot failed: {str(cause).rstrip('.')}. "
        "Check it and [adapters] in agentbox.toml; the box reconnects by itself."
    )


@dataclass
class Backend:
    """It signs each request with the operator's key, by NIP-98."""

    core: Core
    slot: Slot

    async def request(
        self, method: str, url: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Reply:
        """A refusal of the box's own login is the back end's fault, and not the caller's."""
        try:
            reply = await self._send(method, str(http_url(url)), body, headers or {})
        except Unavailable as error:
            raise down(self.slot, error) from None
        busy_or_broken = reply.status == 429 or (reply.status >= 500 and reply.status != 507)
        if busy_or_broken or reply.status in (401, 403) or 300 <= reply.status < 400:
            raise down(self.slot, failure(reply.status, reply.body))
        return reply

    async def _credentials(self, method: str, url: str, body: bytes) -> dict[str, str]:
        digest = sha256(body).hexdigest()
        return {
            "Authorization": nip98.authorization(self.core.signers.operator, method, url, digest)
        }

    async def _send(self, method: str, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        return await self.core.outbound.request(
            method,
            url,
            headers={**headers, **await self._credentials(method, url, body)},
            body=body or None,
            trusted=[url],
            max_bytes=MAX_BYTES,
            seconds=SECONDS,
            follow=False,
            resend=False,  # A signed request is good for one use.
        )


@dataclass
class RemoteBox(Backend):
    """A box that has this one as a tenant, for one slot."""

    url: str

    async def probe(self) -> str:
        """Gives the path of this box's container there."""
        reply = await self._post("probe", {})
        try:
            return msgspec.json.decode(reply.body, type=str)
        except msgspec.DecodeError:
            raise down(self.slot, f"{self.url} does not answer as a box does") from None

    def proxy(self, contract: type) -> Any:
        """An object whose methods run there."""
        return SimpleNamespace(**{n: self._method(n, m) for n, m in methods_of(contract).items()})

    def _method(self, name: str, declared: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
        shape = signature(declared)

        async def call(*args: object, **named: object) -> Any:
            _, *arguments = shape.bind(None, *args, **named).arguments.items()
            reply = await self._post(name, dict(arguments))
            if reply.status != 200:
                await self.probe()  # Another server's 404 must not pass for a missing item.
                raise failure(reply.status, reply.body)
            try:
                return msgspec.json.decode(reply.body, type=shape.return_annotation)
            except msgspec.DecodeError as error:
                raise down(self.slot, f"its answer was not understood: {error}") from None

        return call

    async def _post(self, method: str, arguments: dict[str, Any]) -> Reply:
        path, body = CallSlot(self.slot, method, arguments).to_http()
        headers = {"Content-Type": "application/json"}
        return await self.request("POST", self.url + path, body, headers)
