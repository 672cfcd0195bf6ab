"""Links with which a browser saves a pod's document straight to disk, or draws a picture.

A browser sends no token with a link, so the link is the secret. It ends with the session that
asked for it, and the pod judges the read when the link is followed.
"""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, unquote

from aiohttp import web

from agentbox.api import pod_browser as api
from agentbox.core.authentication import token_id
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.core.sources import current_sources
from agentbox.documents.preview import type_of
from agentbox.errors import Invalid, NotFound
from agentbox.identity.rights import Terms
from agentbox.pod import paths
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer
from agentbox.storage.blobs import chunks_of

LINK_SECONDS = 60
_HEADERS = {
    # Whatever the file is, it never runs, least of all in the console's origin.
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Link(NamedTuple):
    caller: str
    where: Location
    expires_at: int
    sources: Terms


@dataclass
class PodDownloads(Part):
    core: Core
    server: PodServer
    pods: Pods
    _links: dict[str, _Link] = field(default_factory=dict)

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get(api.DOWNLOADS, self._send, allow_head=False)]

    @api.CreateDownloadLink.handler
    async def _create(self, caller: str, asked: api.CreateDownloadLink) -> api.DownloadLink:
        where = self.server.named(asked.owner, asked.path)
        if paths.is_container(where.path):
            raise Invalid(f"{where.path} is a container. Name a document in it.")
        # So that a refusal is told now, and not saved as the file.
        (await self.pods.open(caller, where.pod, where.path)).file.close()
        now = int(time.time())
        code = secrets.token_urlsafe(32)
        self._links = {name: link for name, link in self._links.items() if link.expires_at > now}
        self._links[token_id(code)] = _Link(
            caller, where, now + LINK_SECONDS, current_sources.get()
        )
        return api.DownloadLink(api.DOWNLOADS.format(code=code), now + LINK_SECONDS)

    async def _send(self, request: web.Request) -> web.StreamResponse:
        link = self._links.get(token_id(request.match_info["code"]))
        if not (link and time.time() < link.expires_at and self.core.grants.stand(link.sources)):
            raise NotFound("That link has ended. Start the download again.")
        self.core.auth.on_proof(request, link.caller)
        found = await self.pods.open(link.caller, link.where.pod, link.where.path)
        name = unquote(link.where.path.rpartition("/")[2])
        kind = type_of(name, found.content_type)
        is_embedded = kind.startswith(("image/", "audio/"))
        with found.file as file:
            response = web.StreamResponse(headers=_HEADERS)
            # A script from the pod must not pass for one of the console's own.
            response.content_type = kind if is_embedded else "application/octet-stream"
            response.content_length = found.size
            disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
            response.headers["Content-Disposition"] = disposition
            await response.prepare(request)
            with suppress(ConnectionError):
                async for chunk in chunks_of(file, found.size):
                    await response.write(chunk)
        return response
