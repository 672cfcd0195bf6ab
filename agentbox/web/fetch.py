"""web_fetch: a page as text, a part at a time."""

import asyncio
from dataclasses import dataclass, field

from msgspec import Struct
from yarl import URL

from agentbox import __version__
from agentbox.agents.network.rule import Verdict
from agentbox.api.web import WebFetch, WebPage
from agentbox.core.core import Core, Part
from agentbox.core.freed_memory import return_freed_memory
from agentbox.core.outbound import MAX_REDIRECTS, REDIRECTS, Reply
from agentbox.core.sources import current_sources
from agentbox.documents import urls
from agentbox.documents.readable import part_of
from agentbox.documents.reader import Documents
from agentbox.errors import Forbidden, Unavailable
from agentbox.storage.database import Transaction
from agentbox.web import known
from agentbox.web.known import Origin, Reader
from agentbox.web.permission import Permissions

MAX_PAGE_BYTES = 20 << 20
FETCH_SECONDS = 30
KEPT_CHARACTERS = 4_000_000
"""Of the latest long pages, so that their further parts need no request."""
_AT_ONCE = 4
_LARGE_BYTES = 1 << 20
_HEADERS = {
    "User-Agent": f"Mozilla/5.0 (compatible; agentbox/{__version__})",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}
_NO_TEXT = "(This page has no text. It may need JavaScript, which is not run.)"


class _Page(Struct, frozen=True):
    url: str
    status: int
    title: str
    text: str
    fetched_bytes: int


@dataclass
class Fetcher(Part):
    core: Core
    permissions: Permissions
    documents: Documents
    _kept: dict[tuple[Reader, URL], _Page] = field(default_factory=dict)
    _places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))

    @WebFetch.handler
    async def _fetch(self, caller: str, asked: WebFetch) -> WebPage:
        url = urls.exact(asked.url)
        reader = self.permissions.reader(caller)
        kept = self._kept.get((reader, url)) if asked.part > 1 else None
        page = kept or await self._visit(reader, url)
        text, parts = part_of(page.text, asked.part)
        if not kept and page.fetched_bytes > _LARGE_BYTES:
            return_freed_memory()
        for address in (url, URL(page.url)):
            self._kept.pop((reader, address), None)
            if parts > 1:
                self._keep(reader, address, page)
        return WebPage(page.url, page.status, page.title, asked.part, parts, text)

    async def _visit(self, reader: Reader, url: URL) -> _Page:
        visit = self.permissions.begin(reader, url)
        for _ in range(MAX_REDIRECTS + 1):
            verdict = await self.permissions.admit(visit, url)
            async with self._places:
                reply = await self._get(reader, url, trusted=verdict is Verdict.NAMED)
                if not (reply.status in REDIRECTS and "Location" in reply.headers):
                    return await self._read(reader, reply, may_echo=visit.origin is None)
            url = urls.exact(reply.headers["Location"], url)
        raise Unavailable(f"{url.origin()} redirects more than {MAX_REDIRECTS} times")

    async def _get(self, reader: Reader, url: URL, *, trusted: bool) -> Reply:
        try:
            return await self.core.outbound.request(
                "GET",
                str(url),
                headers=_HEADERS,
                trusted=[str(url)] if trusted else (),
                max_bytes=MAX_PAGE_BYTES,
                seconds=FETCH_SECONDS,
                follow=False,
            )
        except Forbidden:
            raise self.permissions.not_public(reader.agent, urls.place_of(url)) from None

    async def _read(self, reader: Reader, reply: Reply, *, may_echo: bool) -> _Page:
        content_type = reply.headers.get("Content-Type", "").encode("ascii", "ignore").decode()
        found = await self.documents.read(reply.body, content_type, reply.url)
        links = () if may_echo else found.links
        sources = current_sources.get()
        site = str(URL(reply.url).origin())

        def record(tx: Transaction) -> None:
            known.remember(tx, reader, Origin.FOUND, links, sources)
            self.core.activity.record(tx, reader.agent, "fetch", site)

        await self.core.db.write(record)
        return _Page(
            reply.url, reply.status, found.title, found.text.strip() or _NO_TEXT, len(reply.body)
        )

    def _keep(self, reader: Reader, url: URL, page: _Page) -> None:
        self._kept[reader, url] = page
        while sum(len(each.text) for each in set(self._kept.values())) > KEPT_CHARACTERS:
            del self._kept[next(iter(self._kept))]
