"""Blossom's routes: get (BUD-01), upload (BUD-02, BUD-06), list and delete (BUD-12)."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from aiohttp import web

from agentbox.api.files import MAX_FILE_BYTES
from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response
from agentbox.errors import (
    AgentboxError,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    TooLarge,
    Unauthorized,
)
from agentbox.identity.rights import Grant, Right
from agentbox.mesh.blossom.store import SharedFile, SharedFiles
from agentbox.nostr import blossom
from agentbox.nostr.event import Event
from agentbox.nostr.file_cipher import TAG_BYTES
from agentbox.pod import media
from agentbox.pod.http import headers
from agentbox.pod.http.conditions import byte_range
from agentbox.pod.http.methods import RangeNotSatisfiable, Streamed
from agentbox.pod.http.request import body_chunks
from agentbox.storage.database import Transaction

MAX_LISTED = 1000

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_NAME = r"{name:[0-9a-f]{64}(?:\.[\w.]+)?}"
_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, *",
    "Access-Control-Allow-Methods": "GET, HEAD, PUT, DELETE",
    "Access-Control-Expose-Headers": "*",
    "Access-Control-Max-Age": "86400",
    "Cache-Control": "private, no-cache",
    # An uploaded page gets an origin of its own, so that it cannot act as the console.
    "Content-Security-Policy": "sandbox",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_GONE = "There is no such file here. It may have expired, or been deleted."


class LengthRequired(AgentboxError):
    status, code = 411, "length-required"


@dataclass
class BlossomServer(Part):
    core: Core
    files: SharedFiles

    def routes(self) -> Sequence[web.RouteDef]:
        by_path: dict[str, dict[str, Handler]] = {
            "/upload": {"PUT": self._upload, "HEAD": self._may_upload},
            "/list/{key}": {"GET": self._list},
            f"/{_NAME}": {"GET": self._get, "HEAD": self._get, "DELETE": self._delete},
            f"/files/{{secret}}/{_NAME}": {"GET": self._open_link, "HEAD": self._open_link},
        }
        return [web.route("*", path, partial(_serve, methods)) for path, methods in by_path.items()]

    async def _open_link(self, request: web.Request) -> web.StreamResponse:
        file = self.files.by_link(request.match_info["secret"], _digest(request))
        return await self._download(request, file)

    async def _get(self, request: web.Request) -> web.StreamResponse:
        return await self._download(request, self._own_file(request, "get"))

    async def _download(self, request: web.Request, file: SharedFile | None) -> web.StreamResponse:
        if file is None:
            raise NotFound(_GONE)
        answer = {
            "Content-Type": file.media_type,
            "Accept-Ranges": "bytes",
            "Sunset": headers.date(file.expires_at),
        }
        part = byte_range(request.headers.get("Range", ""), file.size)
        if part is not None:
            if not part:
                raise RangeNotSatisfiable(f"The file has {file.size} bytes. Ask for a range in it.")
            answer["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{file.size}"
        with ExitStack() as held:
            opened = held.enter_context(self.core.blobs.open(file.sha256, "A shared file"))
            await asyncio.to_thread(opened.check)  # While the answer can still be an error.
            held.pop_all()
        return Streamed(answer, opened, part or range(file.size), bool(part))

    async def _may_upload(self, request: web.Request) -> web.Response:
        token, _ = self._authorized(request, "upload")
        sha256 = request.headers.get("X-SHA-256", "")
        blossom.check_blob(token, sha256)
        self.files.check_room(token.pubkey, _size(request, "X-Content-Length"), sha256)
        return web.Response()

    async def _upload(self, request: web.Request) -> web.Response:
        """Few apps send X-SHA-256, so the token is compared with the body once that is here."""
        token, grant = self._authorized(request, "upload")
        announced = request.headers.get("X-SHA-256")
        blossom.check_blob(token, announced or token.value("x") or "")
        size = _size(request, "Content-Length")
        media_type = request.headers.get("Content-Type") or media.BYTES
        media.essence(media_type)
        with self.files.room_for(grant.key, size, announced or ""):
            async with self.core.blobs.receive(body_chunks(request)) as blob:
                if announced not in (None, blob.sha256):
                    raise Conflict("The body does not match X-SHA-256. Send it again.")
                blossom.check_blob(token, blob.sha256)
                is_new = self.files.by_digest(grant.key, blob.sha256) is None

                def add(tx: Transaction) -> SharedFile:
                    sources = (self.core.grants.require(grant.key, Right.RELAY).term,)
                    return self.files.add(tx, grant.key, sources, blob, media_type)

                file = await self.core.db.write(add)
        link = file.link(self._base(request))
        return json_response(_descriptor(file, link), 201 if is_new else 200)

    async def _list(self, request: web.Request) -> web.Response:
        """With no secret links, since a token for listing need not name the server it is for."""
        token, _ = self._authorized(request, "list")
        if request.match_info["key"] != token.pubkey:
            raise Forbidden("A key can list only its own files.")
        files = self.files.held_by(token.pubkey)
        if cursor := request.query.get("cursor"):
            digests = [file.sha256 for file in files]
            if cursor not in digests:
                raise Invalid("The cursor is none of this key's files. Start again without it.")
            files = files[digests.index(cursor) + 1 :]
        limit = _number(request.query.get("limit", str(MAX_LISTED)), "limit")
        base = self._base(request)
        page = files[: min(limit, MAX_LISTED)]
        return json_response([_descriptor(file, f"{base}/{file.name}") for file in page])

    async def _delete(self, request: web.Request) -> web.Response:
        if (file := self._own_file(request, "delete")) is None:
            raise NotFound(_GONE)
        await self.core.db.write(partial(self.files.remove, file=file))
        return web.Response(status=204)

    def _base(self, request: web.Request) -> str:
        """A link is for passing on, so one made on the box's own machine has its public address."""
        base = self.core.addresses.base_for(request.headers)
        return base if base in self.core.settings.server.public_urls else self.core.addresses.public

    def _own_file(self, request: web.Request, verb: str) -> SharedFile | None:
        """Another key's file looks absent, so that nobody can ask whether the box has one."""
        token, _ = self._authorized(request, verb)
        blossom.check_blob(token, _digest(request))
        return self.files.by_digest(token.pubkey, _digest(request))

    def _authorized(self, request: web.Request, verb: str) -> tuple[Event, Grant]:
        hosts = [urlsplit(base).hostname or "" for base in self.core.addresses.bases]
        token = blossom.check(request.headers.get("Authorization", ""), verb, hosts, time.time())
        self.core.auth.on_proof(request, token.pubkey)
        return token, self.core.grants.require(token.pubkey, Right.RELAY)


async def _serve(methods: dict[str, Handler], request: web.Request) -> web.StreamResponse:
    response: web.StreamResponse = web.Response(status=204)
    if request.method != "OPTIONS":
        if request.method not in methods:
            raise web.HTTPMethodNotAllowed(request.method, methods)
        try:
            response = await methods[request.method](request)
        except AgentboxError as error:
            response = json_response({"error": error.code, "message": str(error)}, error.status)
            response.headers["X-Reason"] = str(error).encode("unicode_escape").decode()
            if isinstance(error, Unauthorized):
                response.headers["WWW-Authenticate"] = "Nostr"
    response.headers.update(_HEADERS)
    return response


def _digest(request: web.Request) -> str:
    return request.match_info["name"][:64]


def _size(request: web.Request, header: str) -> int:
    if header not in request.headers:
        raise LengthRequired(f"Give the file's size in the {header} header.")
    if (size := _number(request.headers[header], header)) > MAX_FILE_BYTES + TAG_BYTES:
        raise TooLarge(f"A file may have {MAX_FILE_BYTES >> 20} MiB. Send a smaller one.")
    return size


def _number(text: str, name: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise Invalid(f"{name} must be a whole number.")
    return int(text)


def _descriptor(file: SharedFile, url: str) -> dict[str, object]:
    about = {"sha256": file.sha256, "size": file.size, "type": file.media_type}
    return {"url": url, **about, "uploaded": file.stored_at}
