"""web_search, by SearXNG's or Brave's API."""

import html
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct, field

from agentbox.api.web import SearchResult, WebSearch
from agentbox.clip import shortened
from agentbox.config.web import BRAVE_SECRET
from agentbox.core.core import Core, Part
from agentbox.core.sources import current_sources
from agentbox.documents import urls
from agentbox.errors import Conflict, Invalid, RateLimited, Unavailable
from agentbox.storage.database import Transaction
from agentbox.web import known
from agentbox.web.echoes import is_echo
from agentbox.web.known import Origin
from agentbox.web.permission import Permissions

T = TypeVar("T")
RESULTS = 10
SEARCH_SECONDS = 20
_ANSWER_BYTES = 4 << 20
_TITLE_CHARACTERS, _SNIPPET_CHARACTERS = 150, 350
_NONE_NAMED = (
    "This box has no search service. The operator can name one with `agentbox config set "
    "web.search_url URL` for SearXNG, or `agentbox config set web.search_api brave`."
)
_BAD_KEY = f"The operator can check the key, and `agentbox secret set {BRAVE_SECRET}`."
_CURES = {
    "searxng": {
        302: "Leave out words that start with !!, which lead to another site.",
        403: "The operator can add json to search.formats in its settings.yml.",
        429: "Try later. If it goes on, the operator can turn its limiter off.",
    },
    "brave": {
        401: _BAD_KEY,
        403: _BAD_KEY,
        422: f"Use at most 50 words. {_BAD_KEY}",
        429: "Its plan allows no more for now. Try later.",
    },
}


class _Hit(Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    """SearXNG's snippet."""
    description: str | None = None
    """Brave's."""


class _Hits(Struct):
    results: list[_Hit]
    unresponsive_engines: list[list[str]] = field(default_factory=list)


class _BraveAnswer(Struct):
    web: _Hits | None = None


@dataclass
class Searcher(Part):
    core: Core
    permissions: Permissions

    @WebSearch.handler
    async def _search(self, caller: str, asked: WebSearch) -> list[SearchResult]:
        core = self.core
        if (base := core.settings.web.search_base) is None:
            raise Conflict(_NONE_NAMED)
        if not (query := " ".join(asked.query.split())):
            raise Invalid("The query is empty. Give some words to search for.")
        if caller != core.operator:
            core.privacy.check(query, "this search")
        search = self._brave if core.settings.web.search_api == "brave" else self._searxng
        results = _results(await search(base, query, asked.page))
        links = [each.url for each in results if not is_echo(query, urls.exact(each.url))]
        reader, sources = self.permissions.reader(caller), current_sources.get()

        def record(tx: Transaction) -> None:
            known.remember(tx, reader, Origin.FOUND, links, sources)
            core.activity.record(tx, caller, "search", base)

        await core.db.write(record)
        return results

    async def _searxng(self, base: str, query: str, page: int) -> list[_Hit]:
        """Its pages have no fixed size, so the results of the first are divided here."""
        fields = {"q": query, "format": "json"}
        wanted = page * RESULTS
        hits: dict[str | None, _Hit] = {}
        for number in range(1, page + 1):
            url = f"{base}/search?{urlencode(fields | {'pageno': number})}"
            answer = await self._get(url, {}, _Hits)
            hits |= {hit.url: hit for hit in answer.results}
            if not hits and answer.unresponsive_engines:
                causes = "; ".join(": ".join(engine) for engine in answer.unresponsive_engines)
                raise Unavailable(f"SearXNG found nothing, and engines failed ({causes:.300}).")
            if len(hits) >= wanted or not answer.results:
                break
        return list(hits.values())[wanted - RESULTS : wanted]

    async def _brave(self, base: str, query: str, page: int) -> list[_Hit]:
        if not (key := self.core.secret(BRAVE_SECRET)):
            raise Conflict(f"Brave needs a key. Run `agentbox secret set {BRAVE_SECRET}`.")
        fields = {"q": query, "count": RESULTS, "offset": page - 1, "text_decorations": "false"}
        url = f"{base}/res/v1/web/search?{urlencode(fields)}"
        answer = await self._get(url, {"X-Subscription-Token": key}, _BraveAnswer)
        return answer.web.results[:RESULTS] if answer.web else []

    async def _get(self, url: str, headers: dict[str, str], shape: type[T]) -> T:
        """A redirect is not followed, since SearXNG's would take the query to any site."""
        reply = await self.core.outbound.request(
            "GET",
            url,
            headers={"Accept": "application/json", **headers},
            trusted=[url],
            max_bytes=_ANSWER_BYTES,
            seconds=SEARCH_SECONDS,
            follow=False,
        )
        api = self.core.settings.web.search_api
        check = "The operator can check web.search_url and web.search_api."
        if reply.status != 200:
            kind = RateLimited if reply.status == 429 else Unavailable
            cure = _CURES[api].get(reply.status, check)
            raise kind(f"The search service answered HTTP {reply.status}. {cure}")
        try:
            return msgspec.json.decode(reply.body, type=shape)
        except (ValueError, RecursionError):
            raise Unavailable(
                f"The search service does not answer as {api} does. {check}"
            ) from None


def _results(hits: list[_Hit]) -> list[SearchResult]:
    results = []
    for hit in hits:
        with suppress(Invalid):  # Such as a magnet link.
            title = _plain(hit.title, _TITLE_CHARACTERS)
            snippet = _plain(hit.content or hit.description, _SNIPPET_CHARACTERS)
            results.append(SearchResult(title, str(urls.exact(hit.url or "")), snippet))
    return results


def _plain(markup: str | None, characters: int) -> str:
    text = " ".join(html.unescape(re.sub(r"</?strong>", "", markup or "")).split())
    return shortened(text, characters)
