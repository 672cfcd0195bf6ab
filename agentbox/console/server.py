"""Serving the console, and signing browsers in.

A session is a bearer token that the page keeps for its own tab. With no cookie there is nothing
that a browser would attach to another site's request.
"""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from agentbox.api import console as api
from agentbox.core.authentication import token_id
from agentbox.core.core import Core, Part
from agentbox.core.sources import coming_from, current_sources
from agentbox.errors import Invalid, NotFound, Unauthorized
from agentbox.identity.rights import Role, Terms

LINK_SECONDS, SESSION_SECONDS, POLL_SECONDS = 120, 12 * 3600, 2
_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; img-src 'self' blob:; media-src 'self' blob:; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _Link(NamedTuple):
    expires_at: int
    sources: Terms


class Console(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._links: dict[str, _Link] = {}

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/console", _add_slash), web.get("/console/{name:.*}", _file)]

    @api.CreateSignInLink.handler
    async def _link(self, _: str, asked: api.CreateSignInLink) -> api.SignInLink:
        code = secrets.token_urlsafe(32)
        now = int(time.time())
        addresses = self._core.addresses
        if asked.public and not self._core.settings.server.public_urls:
            raise Invalid(
                "This box has no address for another device. Serve it over TLS, run "
                "`agentbox config set server.public_urls URL`, and restart it."
            )
        self._links = {name: link for name, link in self._links.items() if link.expires_at > now}
        self._links[token_id(code)] = _Link(now + LINK_SECONDS, current_sources.get())
        base = addresses.public if asked.public else addresses.local
        # A fragment reaches no proxy's log.
        return api.SignInLink(f"{base}/console/#code={code}", now + LINK_SECONDS)

    @api.RedeemSignInLink.handler
    async def _redeem(self, _: str, shown: api.RedeemSignInLink) -> api.Session:
        link = self._links.pop(token_id(shown.code), None)
        if not (link and time.time() < link.expires_at and self._core.grants.stand(link.sources)):
            raise Unauthorized("That link is used or too old. Run `agentbox open` for a new one.")
        with coming_from(link.sources):
            return await self._start(self._core.operator)

    @api.StartSession.handler
    async def _start(self, caller: str, _: object = None) -> api.Session:
        core = self._core
        token, grant = core.auth.new_token(caller, SESSION_SECONDS, "a browser's console")
        await core.db.write(lambda tx: core.grant(tx, caller, grant))
        return api.Session(token, caller, int(grant.ends_at))

    @api.EndSession.handler
    async def _end(self, caller: str, session: api.EndSession) -> None:
        core = self._core
        scope = token_id(session.token)
        await core.db.write(lambda tx: core.revoke(tx, caller, caller, Role.TOKEN, scope))

    @api.AwaitChange.handler
    async def _await_change(self, _: str, seen: api.AwaitChange) -> int:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._core.activity.beyond(seen.after), POLL_SECONDS)
        return self._core.activity.last_seq()

    @api.GetQrCode.handler
    async def _qr_code(self, _: str, asked: api.GetQrCode) -> list[str]:
        import segno

        return ["".join(map(str, row)) for row in segno.make_qr(asked.text, error="L").matrix]


async def _add_slash(_: web.Request) -> web.Response:
    return web.Response(status=308, headers={"Location": "console/"})


@cache
def _files() -> dict[str, Path]:
    return {str(p.relative_to(_STATIC)): p for p in _STATIC.rglob("*") if p.suffix in _TYPES}


async def _file(request: web.Request) -> web.Response:
    if (path := _files().get(request.match_info["name"] or "index.html")) is None:
        raise NotFound("The console has no such file. It starts at /console/.")
    return web.Response(
        text=path.read_text("utf-8"), content_type=_TYPES[path.suffix], headers=_HEADERS
    )
