"""Logging in to a Solid server with client credentials, for a token that is bound by DPoP."""

import asyncio
import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from joserfc import jwt
from joserfc.jwk import ECKey

from agentbox.adapters.backend import Backend
from agentbox.core.core import Core
from agentbox.core.outbound import Reply
from agentbox.errors import Unavailable

T = TypeVar("T")
SECRETS = ("SOLID_CLIENT_ID", "SOLID_CLIENT_SECRET")


class _Provider(msgspec.Struct):
    token_endpoint: str


class _Token(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class DpopBackend(Backend):
    def __init__(self, core: Core, issuer: str) -> None:
        super().__init__(core, "pods")
        self._issuer = issuer
        self._key = ECKey.generate_key("P-256")
        self._token = ""
        self._good_until = 0.0
        self._logging_in: asyncio.Task[None] | None = None

    async def _send(self, method: str, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        reply = await super()._send(method, url, body, headers)
        if reply.status != 401:
            return reply
        self._good_until = 0  # The server has forgotten the token, so log in again.
        return await super()._send(method, url, body, headers)

    async def _credentials(self, method: str, url: str, body: bytes) -> dict[str, str]:
        if time.time() >= self._good_until:
            if self._logging_in is None or self._logging_in.done():
                self._logging_in = asyncio.create_task(self._log_in())
            await asyncio.shield(self._logging_in)
        digest = urlsafe_b64encode(sha256(self._token.encode()).digest()).rstrip(b"=").decode()
        return {
            "Authorization": f"DPoP {self._token}",
            "DPoP": self._proof(method, url, ath=digest),
        }

    def _proof(self, method: str, url: str, **claims: str) -> str:
        """RFC 9449, section 4.2."""
        header = {"typ": "dpop+jwt", "alg": "ES256", "jwk": self._key.as_dict(private=False)}
        request = {"htm": method, "htu": url, "iat": int(time.time()), "jti": secrets.token_hex(16)}
        return jwt.encode(header, request | claims, self._key)

    async def _log_in(self) -> None:
        parts = []
        for name in SECRETS:
            if not (part := self.core.secret(name)):
                raise Unavailable(f"it needs a login; run `agentbox secret set {name}`")
            parts.append(quote(part, safe=""))  # RFC 6749, section 2.3.1.
        discovery = f"{self._issuer}/.well-known/openid-configuration"
        endpoint = (await self._ask(_Provider, "GET", discovery)).token_endpoint
        headers = {
            "Authorization": f"Basic {b64encode(':'.join(parts).encode()).decode()}",
            "Content-Type": "application/x-www-form-urlencoded",
            "DPoP": self._proof("POST", endpoint),
        }
        body = b"grant_type=client_credentials&scope=webid"
        token = await self._ask(_Token, "POST", endpoint, headers=headers, body=body)
        self._token = token.access_token
        self._good_until = time.time() + 0.9 * token.expires_in

    async def _ask(self, shape: type[T], method: str, url: str, **sent: Any) -> T:
        reply = await self.core.outbound.request(method, url, trusted=[self._issuer], **sent)
        try:
            return msgspec.json.decode(reply.body, type=shape)
        except msgspec.DecodeError:
            raise Unavailable(
                f"the login at {url} gave HTTP {reply.status} and no token; "
                f"check adapters.solid_issuer and the secrets {' and '.join(SECRETS)}"
            ) from None
