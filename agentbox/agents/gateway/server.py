"""The gateway's route: it swaps a program's token for the key, and meters what comes back."""

import asyncio
import base64
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from multidict import MultiMapping

from agentbox.agents.gateway import upstream
from agentbox.agents.gateway.apis import Api, model_asked, setting
from agentbox.agents.gateway.chatgpt import ChatGptSignIn
from agentbox.agents.gateway.credentials import CHATGPT, Credential
from agentbox.agents.gateway.key_mask import KeyMask
from agentbox.agents.network.forwarding import end_to_end
from agentbox.agents.network.running import RunningProgram, RunningPrograms
from agentbox.agents.runtimes.presets import GATEWAY_PATH
from agentbox.agents.usage.meter import Meter, Spender
from agentbox.background import first_to_end
from agentbox.core.connections import connection_of
from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response, read_body
from agentbox.core.secret_trial import trying
from agentbox.errors import AgentboxError, Forbidden

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
"""Of a request, and of a reply."""

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key", "authorization")
_ACCOUNT_HEADERS = ("openai-organization", "openai-project", "chatgpt-account", "x-goog-user")
_NOT_SENT = (
    *_KEY_HEADERS,
    *_ACCOUNT_HEADERS,
    *("content-length", "accept-encoding", "cookie"),
    *("x-http-method", "x-method-", "x-original-", "x-rewrite-"),  # They name another route.
)
_NOT_RETURNED = ("content-length", "content-encoding", "set-cookie", "alt-svc")
_QUERY = ("alt", "beta", "client_version", "limit", "after_id", "pageSize", "pageToken")


@dataclass
class Gateway(Part):
    core: Core
    programs: RunningPrograms
    meter: Meter
    chatgpt: ChatGptSignIn
    _session: aiohttp.ClientSession = field(init=False)
    _metering: asyncio.Lock = field(default_factory=asyncio.Lock)
    """A check of the budget waits for the replies that are still being counted."""

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.route("*", GATEWAY_PATH + "/{path:.*}", self._serve)]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with upstream.new_session() as self._session:
            yield

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        try:
            running = self.programs.find(request, _token(request))
            response = await first_to_end(self._pass_on(request, running), running.until_ended())
        except AgentboxError as error:
            return _error(error)
        if response is None:
            connection_of(request).drop()
        return web.Response() if response is None else response

    async def _pass_on(
        self, request: web.Request, running: RunningProgram
    ) -> web.StreamResponse | None:
        """`None` if the reply broke off, which the program must see as such."""
        credential = running.credential
        if credential is None or (api := credential.api) is None:
            raise Forbidden(f"The box holds no provider's key for {running.name}.")
        path = "/" + request.match_info["path"]
        is_metered = api.is_metered(request.method, path)
        body = await read_body(request.clone(client_max_size=MAX_MESSAGE_BYTES))
        turn = running.turn
        spender = self.meter.spender(running.name, turn.request) if turn else Spender(running.name)
        query = {name: value for name, value in request.query.items() if name in _QUERY}
        url = api.upstream(self.core, path).update_query(query)
        try:
            if is_metered:
                async with self._metering:
                    await self.meter.check(spender)
            with trying(running.trial):
                key, signed = await self._signed(credential)
        except Forbidden as refusal:
            running.fail_turn(refusal)
            raise
        headers = _without(_NOT_SENT, request.headers) | signed
        async with await upstream.send(self._session, request.method, url, headers, body) as reply:
            if reply.status == 401 and credential.secret:
                cause = f"{url.origin()} refused {credential.secret}"
                running.fail_turn(Forbidden(f"{cause}. {credential.cure}"))
            received = bytearray()
            try:
                return await _stream(request, reply, KeyMask(key), received)
            finally:
                if is_metered and reply.ok:
                    billed = credential.is_billed
                    recording = self._record(spender, api, billed, path, body, bytes(received))
                    await asyncio.shield(recording)

    async def _signed(self, credential: Credential) -> tuple[str, dict[str, str]]:
        """The key as it is now, and the headers that carry it."""
        if not credential.secret:
            return "", {}
        if credential is CHATGPT:
            tokens = await self.chatgpt.tokens(self._session)
            key = tokens.access_token
            account = {"ChatGPT-Account-ID": tokens.account_id} if tokens.account_id else {}
            return key, {"Authorization": f"Bearer {key}", **account}
        key = setting(self.core, credential.secret) or ""
        if not (key and key.isascii() and key.isprintable()):
            raise Forbidden(f"{credential.secret} is gone, or is no key. {credential.cure}")
        self.core.privacy.remember(key)
        scheme = "Bearer " if credential.header == "Authorization" else ""
        return key, {credential.header: scheme + key}

    async def _record(
        self, spender: Spender, api: Api, billed: bool, path: str, sent: bytes, received: bytes
    ) -> None:
        async with self._metering:
            await self.meter.record_reply(
                spender,
                received,
                provider=api.provider.prices,
                model=model_asked(path, sent),
                sent_bytes=len(sent),
                billed=billed,
            )


async def _stream(
    request: web.Request, reply: aiohttp.ClientResponse, mask: KeyMask, received: bytearray
) -> web.StreamResponse | None:
    headers = {
        name: mask.whole(value.encode("ascii", "replace")).decode()
        for name, value in _without(_NOT_RETURNED, reply.headers).items()
    }
    response = web.StreamResponse(status=reply.status, headers=headers)
    with suppress(aiohttp.ClientError, ConnectionError, TimeoutError):
        await response.prepare(request)
        async for chunk in reply.content.iter_any():
            received += chunk
            if len(received) > MAX_MESSAGE_BYTES:
                return None
            await response.write(mask.feed(chunk))
        await response.write(mask.finish())
        return response
    return None


def _without(prefixes: tuple[str, ...], headers: MultiMapping[str]) -> dict[str, str]:
    passed = end_to_end(headers).items()
    return {name: value for name, value in passed if not name.lower().startswith(prefixes)}


def _token(request: web.Request) -> str:
    """From where the program would have put its provider's key."""
    value = next(filter(None, map(request.headers.get, _KEY_HEADERS)), "")
    scheme, _, token = value.rpartition(" ")
    if scheme == "Basic":
        with suppress(ValueError):
            return base64.b64decode(token).decode().partition(":")[2]
    return token


def _error(error: AgentboxError) -> web.Response:
    """In a shape that the clients of all the providers read."""
    details = {"type": error.code, "code": error.status, "message": str(error)}
    return json_response({"type": "error", "error": details}, error.status)
