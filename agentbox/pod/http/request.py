"""What every HTTP request to a pod shares: who sent it, its body, and CORS on whatever answers."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from agentbox.api.operation import Failure
from agentbox.core.authentication import Proof
from agentbox.core.behalf import for_operator
from agentbox.core.connections import connection_of
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Invalid, Unauthorized, UnsupportedMediaType
from agentbox.identity.did import did
from agentbox.nostr import nip98
from agentbox.pod.access.lookups import Lookups
from agentbox.pod.access.wac import PUBLIC, Caller
from agentbox.pod.http import headers
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.upload import Upload

STALLED_SECONDS = 60

_LONGEST_SECRET = 4096
_UNCONDITIONAL = Conditions()
_CONDITIONS = ("If-Match", "If-None-Match", "If-Unmodified-Since", "If-Modified-Since")


class PodRequest:
    def __init__(self, core: Core, lookups: Lookups, request: web.Request) -> None:
        self._core, self._lookups, self.request = core, lookups, request
        self.proof: Proof | None = None
        self.base = core.addresses.base_for(request.headers)
        self.headers = headers.for_every_answer(request.headers)
        """Those of the answer, be it a success or a refusal."""

    async def caller(self, *, with_body: bool = False, wait: bool = True) -> Caller:
        """With a body, the signature over it is checked as it is read.

        Whoever does not `wait` for the token's use to be on disk answers only once it is `settled`.
        """
        request = self.request
        if "Authorization" not in request.headers:
            return PUBLIC
        if (origin := request.headers.get("Origin")) is not None:
            own = f"{self.base}/".startswith(f"{origin}/")
            origin = None if own else origin.lower()
        if (proof := self._core.auth.proof(request)) is None:
            return await self._logged_in(origin)
        self.proof = proof
        if not with_body:
            self._verify(nip98.EMPTY_BODY)
            if wait:
                await self.settled()
        for_guest = not for_operator(self._core.grants, proof.sources)
        return Caller(did(proof.key), origin, for_guest=for_guest)

    async def settled(self) -> None:
        """Wait until the token's use is on disk. A write's commit comes no sooner than that."""
        if self.proof:
            await self.proof.settled()

    def upload(self) -> Upload:
        sent = self.request.headers
        if sent.get("Content-Encoding", "identity").lower() != "identity":
            raise UnsupportedMediaType("A pod stores bodies as they come. Drop Content-Encoding.")
        if "Content-Range" in sent:  # RFC 9110, Partial PUT.
            raise Invalid("A pod takes whole bodies only. Drop Content-Range.")
        length = self.request.content_length
        chunks = body_chunks(self.request)
        if self.proof and self._core.agent_name(self.proof.key):
            chunks = self._filtered(chunks)
        release = connection_of(self.request).release
        content_type = sent.get("Content-Type", "")
        verify = self._verify if self.proof else None
        return Upload(content_type, chunks, length, verify, on_written=release)

    def conditions(self) -> Conditions:
        request, sent = self.request, self.request.headers
        if not any(map(sent.__contains__, _CONDITIONS)):
            return _UNCONDITIONAL
        return Conditions(
            ",".join(sent.getall("If-Match")) if "If-Match" in sent else None,
            ",".join(sent.getall("If-None-Match")) if "If-None-Match" in sent else None,
            request.if_unmodified_since.timestamp() if request.if_unmodified_since else None,
            request.if_modified_since.timestamp() if request.if_modified_since else None,
        )

    def answer(self, status: int, body: bytes | None = None) -> web.Response:
        return web.Response(status=status, body=body, headers=self.headers)

    def json(self, status: int, value: object, content_type: str) -> web.Response:
        self.headers["Content-Type"] = content_type
        return self.answer(status, msgspec.json.encode(value))

    def _verify(self, body_sha256: str) -> None:
        if self.proof and self.proof.event:
            nip98.check_body(self.proof.event, body_sha256)

    async def _filtered(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        seen = b""
        async for chunk in chunks:
            seen = seen[-_LONGEST_SECRET:] + chunk  # A secret may straddle two chunks.
            self._core.privacy.check(seen, "this write to the pod")
            yield chunk

    async def _logged_in(self, origin: str | None) -> Caller:
        request = self.request
        scheme, _, token = request.headers["Authorization"].partition(" ")
        if scheme.lower() != "dpop" or len(proofs := request.headers.getall("DPoP", [])) != 1:
            raise Unauthorized(
                "A pod takes NIP-98, an agent's token, or a Solid-OIDC token as "
                "'Authorization: DPoP' with one DPoP header. Send one of those."
            )
        from agentbox.pod.access import oidc

        return await oidc.caller(
            self._core, self._lookups, request, token.strip(), proofs[0], origin
        )


async def body_chunks(request: web.BaseRequest) -> AsyncIterator[bytes]:
    content = request.content
    try:
        while not content.is_eof():
            async with asyncio.timeout(STALLED_SECONDS):  # An upload holds quota meanwhile.
                chunk = await content.readany()
            yield chunk
        yield content.read_nowait()
    except (web.RequestPayloadError, ConnectionError, TimeoutError):
        raise Invalid("The body broke off, and nothing was stored. Send it again.") from None


def handler(
    core: Core, lookups: Lookups, serve: Callable[[PodRequest], Awaitable[web.StreamResponse]]
) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        exchange = PodRequest(core, lookups, request)
        if request.method == "OPTIONS":
            exchange.headers |= headers.preflight(request.headers)
        try:
            return await serve(exchange)
        except AgentboxError as error:
            if isinstance(error, Unauthorized):
                exchange.headers["WWW-Authenticate"] = headers.CHALLENGE
            message = str(error).encode(errors="replace").decode()
            return exchange.json(error.status, Failure(error.code, message), "application/json")

    return handle
