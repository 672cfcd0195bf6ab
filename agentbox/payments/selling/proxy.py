"""`[[payments.routes]]`: local HTTP services, sold through the box."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import sha256
from urllib.parse import unquote, urljoin

from aiohttp import web

from agentbox.config.payments import SaleRoute
from agentbox.core.authentication import Proof
from agentbox.core.core import Core, Part
from agentbox.core.responses import read_body
from agentbox.errors import AgentboxError, Invalid, NotFound, Unavailable
from agentbox.identity.did import did
from agentbox.payments.selling.paywall import Paywall

MAX_ANSWER_BYTES = 16 * 1024 * 1024
UPLOAD_SECONDS, UPSTREAM_SECONDS = 25, 120
# Only these pass. Any other could be a credential, or could name a path outside the route.
_TO_UPSTREAM = (
    *("Accept", "Accept-Language", "Content-Type", "Content-Encoding", "Content-Language"),
    *("Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since"),
)
_TO_BUYER = (
    *("Content-Type", "Content-Language", "Content-Disposition", "Content-Range"),
    *("ETag", "Last-Modified", "Retry-After", "Allow"),
)
# The answer comes from the box's own origin, where its scripts must not run.
_INERT = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
# What some server would take for a step up, a separator, or a second round of escapes.
_UNSAFE = re.compile(r"^[.\s]*(;|$)|[/\\\x00-\x1f\x7f]|%[0-9a-fA-F]{2}")

log = logging.getLogger(__name__)


class BadGateway(Unavailable):
    status, code = 502, "bad-gateway"


def resolve(routes: Sequence[SaleRoute], raw_path: str) -> tuple[SaleRoute, str]:
    """The route that prices a path, and the upstream URL that it stands for.

    The longest route wins, however an upstream might spell it, so no cheap route opens a dear one.
    """
    raw = raw_path.split("/")[1:]
    segments = [unquote(segment) for segment in (raw if raw[-1] else raw[:-1])]
    if any(map(_UNSAFE.search, segments)):
        raise Invalid("The path has a dot or empty segment, or an escaped slash. Remove it.")
    names = [segment.partition(";")[0].rstrip(". ").casefold() for segment in segments]
    for route in sorted(routes, key=lambda route: len(route.path), reverse=True):
        steps = route.path.lower().split("/")[1:]
        if names[: len(steps)] == [step.rstrip(".") for step in steps]:
            if rest := raw[len(steps) :]:
                return route, "/".join([route.upstream.removesuffix("/"), *rest])
            return route, route.upstream
    raise NotFound("Nothing is on sale at that path. /.well-known/x402.json lists what is.")


class Proxy(Part):
    def __init__(self, core: Core, paywall: Paywall) -> None:
        self._core, self._paywall = core, paywall
        self._routes = core.settings.payments.routes

    def routes(self) -> Sequence[web.RouteDef]:
        paths = (route.path + rest for route in self._routes for rest in ("", r"/{rest:[\s\S]*}"))
        return [web.route("*", path, self._serve) for path in paths]

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        route, url = resolve(self._routes, request.rel_url.raw_path)
        proof = self._core.auth.proof(request)
        forward = partial(self._forward, request, proof, route, url)
        if not route.price_sats:
            return await forward()
        return await self._paywall.sell(request, proof, route.price_sats, forward)

    async def _forward(
        self, request: web.Request, proof: Proof | None, route: SaleRoute, url: str
    ) -> web.Response:
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                body = await read_body(request)
        except TimeoutError:
            raise Invalid(f"The body took over {UPLOAD_SECONDS} s. Send it again.") from None
        headers = _only(_TO_UPSTREAM, request.headers)
        if proof:
            headers["X-Buyer"] = did(await proof.confirm(sha256(body).hexdigest()))
        query = request.rel_url.raw_query_string
        try:
            reply = await self._core.outbound.request(
                request.method,
                f"{url}?{query}" if query else url,
                headers=headers,
                body=body or None,
                trusted=[route.upstream],
                max_bytes=MAX_ANSWER_BYTES,
                seconds=UPSTREAM_SECONDS,
                follow=False,
            )
        except AgentboxError as error:
            log.warning("the upstream of %s failed: %s", route.path, error)
            raise BadGateway(
                f"The service behind {route.path} is down, too slow or said too much. "
                "Try later; its operator's log has the cause."
            ) from None
        answer = _only(_TO_BUYER, reply.headers) | _INERT
        if location := _only(["Location"], reply.headers).get("Location"):
            answer["Location"] = self._public_location(request, route, url, location)
        return web.Response(status=reply.status, body=reply.body, headers=answer)

    def _public_location(
        self, request: web.Request, route: SaleRoute, url: str, location: str
    ) -> str:
        """A place on the upstream, by the name that buyers have for it."""
        inside = route.upstream.removesuffix("/")
        try:
            target = urljoin(url, location)
        except ValueError:
            return location
        if (rest := target.removeprefix(inside)) == target or rest[:1] not in ("", "/", "?"):
            return location
        return self._core.addresses.base_for(request.headers) + route.path + rest


def _only(names: Sequence[str], headers: Mapping[str, str]) -> dict[str, str]:
    found = ((name, headers.get(name, "")) for name in names)
    return {name: value for name, value in found if value and value.isprintable()}
