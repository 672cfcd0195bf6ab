"""Serving the console's files."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from aiohttp import web

from agentbox.api import console as api
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound

POLL_SECONDS = 2
_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; img-src 'self' blob:; media-src 'self' blob:; "
    "require-trusted-types-for 'script'; trusted-types worker",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Console(Part):
    def __init__(self, core: Core) -> None:
        self._core = core

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/console", _add_slash), web.get("/console/{name:.*}", _file)]

    @api.AwaitChange.handler
    async def _await_change(self, _: str, seen: api.AwaitChange) -> int:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._core.activity.beyond(seen.after), POLL_SECONDS)
        return self._core.activity.last_seq()

    @api.GetQrCode.handler
    async def _get_qr_code(self, _: str, asked: api.GetQrCode) -> list[str]:
        return await asyncio.to_thread(_qr_code, asked.text)

    @api.DrawQrCode.handler
    async def _draw_qr_code(self, _: str, asked: api.DrawQrCode) -> list[str]:
        return await asyncio.to_thread(_qr_code, asked.text)


def _qr_code(text: str) -> list[str]:
    import segno

    return ["".join(map(str, row)) for row in segno.make_qr(text, error="L").matrix]


async def _add_slash(_: web.Request) -> web.Response:
    return web.Response(status=308, headers={"Location": "console/"})


@cache
def _files() -> dict[str, Path]:
    return {str(p.relative_to(_STATIC)): p for p in _STATIC.rglob("*") if p.suffix in _TYPES}


async def _file(request: web.Request) -> web.Response:
    if (path := _files().get(request.match_info["name"] or "index.html")) is None:
        raise NotFound("The console has no such file. It starts at /console/.")
    body = path.read_bytes()
    headers = _HEADERS | {"ETag": f'"{sha256(body).hexdigest()[:32]}"'}
    if headers["ETag"] in request.headers.get("If-None-Match", ""):
        return web.Response(status=304, headers=headers)
    charset = None if path.suffix == ".png" else "utf-8"
    media_type = _TYPES[path.suffix]
    return web.Response(body=body, content_type=media_type, charset=charset, headers=headers)
