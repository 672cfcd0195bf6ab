"""Reading what other documents say about a caller: groups, WebID profiles and issuers' keys."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, TypeVar
from urllib.parse import urljoin

from agentbox.config.section import base_url
from agentbox.core.core import Core
from agentbox.core.offload.worker import Offload
from agentbox.core.outbound import Reply
from agentbox.errors import AgentboxError, Forbidden, Unavailable
from agentbox.pod import base_url_rewrite, media, paths
from agentbox.pod.paths import Location
from agentbox.pod.store import Store

FRESH_SECONDS = 60
RETRY_SECONDS = 5
MAX_REMEMBERED = 256
MAX_BYTES = 1024 * 1024

_HAS_MEMBER = "http://www.w3.org/2006/vcard/ns#hasMember"

T = TypeVar("T")
Statements = Mapping[str, frozenset[str]]

log = logging.getLogger(__name__)


class Lookups:
    def __init__(self, core: Core, store: Store) -> None:
        self._core, self._store = core, store
        # Any stranger can have a profile parsed, which must not hold up the pod's own work.
        self._offload = Offload(core, "lookups")
        self._trusted = [base_url("", issuer) for issuer in core.settings.pod.trusted_issuers]
        self._remembered: dict[Hashable, tuple[float, asyncio.Future[Any]]] = {}

    async def close(self) -> None:
        await self._offload.close()

    async def in_group(self, agent: str, group: str) -> bool:
        return agent in await self.members(group)

    async def members(self, group: str) -> frozenset[str]:
        """A group that cannot be read has none."""
        addresses = self._core.addresses
        try:
            if not group.startswith("/"):
                return await self.values(group, _HAS_MEMBER)
            where = paths.locate(addresses.public + group, [addresses.public])
            if where is None or (found := self._store.get(where)) is None:
                return frozenset()
            groups = await self.remember(
                (where.name, found.version), lambda: self._own_groups(where)
            )
            return groups.get(group, frozenset())
        except AgentboxError as error:
            log.debug("the group %r cannot be read: %s", group, error)
            return frozenset()

    async def values(self, subject: str, predicate: str) -> frozenset[str]:
        """What a thing's own document, elsewhere on the web, gives for one of its properties."""
        url = subject.partition("#")[0]

        async def read() -> Statements:
            from agentbox.pod.rdf import syntax

            reply = await self.fetch(url, f"{media.TURTLE}, {media.JSON_LD};q=0.9")
            media_type = _rdf_type(url, reply.headers.get("Content-Type", ""))
            return await self._offload.run(
                syntax.objects, reply.body, media_type, reply.url, predicate
            )

        return (await self.remember((url, predicate), read)).get(subject, frozenset())

    async def fetch(self, url: str, accept: str) -> Reply:
        self._require_tls(url)
        reply = await self._core.outbound.request(
            "GET",
            url,
            headers={"Accept": accept},
            trusted=self._trusted,
            max_bytes=MAX_BYTES,
            seconds=5,
        )
        self._require_tls(reply.url)
        if reply.status != 200:
            raise Unavailable(f"{url!r:.200} answered {reply.status}")
        return reply

    async def remember(
        self, key: Hashable, load: Callable[[], Awaitable[T]], seconds: float = FRESH_SECONDS
    ) -> T:
        """One look-up serves all who ask within `seconds`; a failed one, for a few seconds."""
        since, outcome = self._remembered.get(key, (0.0, None))
        if outcome and outcome.done() and (outcome.cancelled() or outcome.exception()):
            seconds = RETRY_SECONDS
        if outcome is None or abs(time.time() - since) > seconds:  # The clock may be set back.
            self._remembered.pop(key, None)
            if len(self._remembered) >= MAX_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            outcome = asyncio.ensure_future(load())
            self._remembered[key] = time.time(), outcome
        result: T = await asyncio.shield(outcome)
        return result

    def _require_tls(self, url: str) -> None:
        """These documents decide who gets in, so they must not be forgeable on their way."""
        if not url.startswith(("https://", *(urljoin(issuer, "/") for issuer in self._trusted))):
            raise Forbidden(f"{url!r:.200} is not an https URL")

    async def _own_groups(self, where: Location) -> Statements:
        from agentbox.pod.rdf import syntax

        if (found := self._store.get(where)) is None:
            return {}
        media_type = _rdf_type(where.path, found.content_type)
        body = await self._store.rdf_body(found)
        groups = await self._offload.run(syntax.objects, body, media_type, where.url, _HAS_MEMBER)
        bases = [*self._core.addresses.bases, *found.bases.split()]
        merged: dict[str, frozenset[str]] = {}
        for iri, members in groups.items():
            group = base_url_rewrite.portable_group(iri, bases)
            agents = {base_url_rewrite.portable_agent(member, bases) for member in members}
            merged[group] = merged.get(group, frozenset()) | agents
        return merged


def _rdf_type(name: str, content_type: str) -> str:
    if not content_type or (media_type := media.essence(content_type)) not in media.RDF:
        raise Unavailable(f"{name!r:.200} is not Turtle or JSON-LD")
    return media_type
