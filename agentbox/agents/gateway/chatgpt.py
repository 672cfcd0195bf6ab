"""Codex's ChatGPT sign-in, kept as a secret. The box renews it, as Codex would."""

import asyncio
import base64
import os
import time
from dataclasses import dataclass, field

import aiohttp
import msgspec

from agentbox.agents.gateway import upstream
from agentbox.agents.gateway.apis import setting
from agentbox.agents.gateway.credentials import CHATGPT
from agentbox.core.core import Core
from agentbox.core.outbound import http_url
from agentbox.core.secret_trial import current_trial
from agentbox.errors import Forbidden, Unavailable
from agentbox.identity.secrets import Secrets

_CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"  # Codex's, which is public.
_TOKEN_URL = "https://auth.openai.com/oauth/token"
_RENEW_AHEAD_SECONDS = 300


class Tokens(msgspec.Struct):
    access_token: str
    refresh_token: str = ""
    account_id: str | None = None


class _AuthFile(msgspec.Struct):
    tokens: Tokens


class _Claims(msgspec.Struct):
    exp: float


@dataclass
class ChatGptSignIn:
    core: Core
    _renewing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """A refresh token works once, and a second use ends the sign-in."""

    async def tokens(self, session: aiohttp.ClientSession) -> Tokens:
        return await asyncio.shield(self._current(session))  # Or a new refresh token may be lost.

    async def _current(self, session: aiohttp.ClientSession) -> Tokens:
        async with self._renewing:
            stored = setting(self.core, CHATGPT.secret) or ""
            try:
                tokens = msgspec.json.decode(stored, type=_AuthFile).tokens
                expires_at = _expiry(tokens.access_token)
            except (ValueError, IndexError):
                raise Forbidden(f"{CHATGPT.secret} is no ChatGPT sign-in. {CHATGPT.cure}") from None
            if expires_at < time.time() + _RENEW_AHEAD_SECONDS:
                tokens = await _renewed(session, tokens)
                if setting(self.core, CHATGPT.secret) == stored:  # The operator's change wins.
                    renewed = msgspec.json.encode(_AuthFile(tokens)).decode()
                    await asyncio.to_thread(Secrets(self.core.home).set, CHATGPT.secret, renewed)
                    current_trial().pop(CHATGPT.secret, None)  # Renewing has used it up.
        self.core.privacy.remember(tokens.access_token)
        self.core.privacy.remember(tokens.refresh_token)
        return tokens


def _expiry(web_token: str) -> float:
    claims = base64.urlsafe_b64decode(web_token.split(".")[1] + "==")
    return msgspec.json.decode(claims, type=_Claims).exp


async def _renewed(session: aiohttp.ClientSession, old: Tokens) -> Tokens:
    url = http_url(os.environ.get("CODEX_REFRESH_TOKEN_URL_OVERRIDE") or _TOKEN_URL)
    order = {"client_id": _CLIENT_ID, "grant_type": "refresh_token"}
    body = msgspec.json.encode(order | {"refresh_token": old.refresh_token})
    headers = {"Content-Type": "application/json"}
    async with await upstream.send(session, "POST", url, headers, body) as reply:
        if reply.status in (400, 401):
            raise Forbidden(f"its ChatGPT sign-in has ended. {CHATGPT.cure}")
        try:
            new = msgspec.json.decode(await reply.read(), type=Tokens)
        except (ValueError, aiohttp.ClientError):
            raise Unavailable(f"{url.origin()} renewed no sign-in: HTTP {reply.status}") from None
    return Tokens(new.access_token, new.refresh_token or old.refresh_token, old.account_id)
