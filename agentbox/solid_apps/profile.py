"""What apps and other servers look for in the operator's profile. The box only ever adds to it."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field

from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, PreconditionFailed, Unavailable
from agentbox.identity.did import did
from agentbox.jobs.job import Job
from agentbox.pod import base_url_rewrite, media, paths
from agentbox.pod.access.issuer_guard import OIDC_ISSUER
from agentbox.pod.access.reach import SETTINGS
from agentbox.pod.access.wac import Caller
from agentbox.pod.http.conditions import Conditions
from agentbox.pod.paths import Location
from agentbox.pod.server import PodServer
from agentbox.pod.upload import Upload
from agentbox.solid_apps import names

_SOLID = "http://www.w3.org/ns/solid/terms#"
_PIM = "http://www.w3.org/ns/pim/space#"
_PREFIXES = f"@prefix pim: <{_PIM}> .\n@prefix solid: <{_SOLID}> .\n\n"
_PREFERENCES = f"{_PIM}preferencesFile"
_OWNER_ONLY = """\
@prefix acl: <http://www.w3.org/ns/auth/acl#> .

<#owner> a acl:Authorization ; acl:accessTo <./> ; acl:default <./> ;
    acl:agent <../profile/card#me> ;
    acl:mode acl:Read, acl:Write, acl:Control .
"""
_SETTINGS = {
    _PREFERENCES: (
        "prefs.ttl",
        "<> a pim:ConfigurationFile .\n\n"
        "<../profile/card#me> solid:privateTypeIndex <privateTypeIndex.ttl> .\n",
    ),
    f"{_SOLID}publicTypeIndex": (
        "publicTypeIndex.ttl",
        "<> a solid:TypeIndex, solid:ListedDocument .\n",
    ),
    f"{_SOLID}privateTypeIndex": (
        "privateTypeIndex.ttl",
        "<> a solid:TypeIndex, solid:UnlistedDocument .\n",
    ),
}
"""For each of a WebID's properties, the name and first content of the document that it names."""
_BOX_ROOT = "../../../"  # Relative, so that it holds under each of the box's URLs.
_SETS_A_BASE = re.compile(rb"base\s*<", re.IGNORECASE)

log = logging.getLogger(__name__)


class NameIssuer(Job, frozen=True):
    """Owed once, by the migration."""

    kind = "name-issuer"


@dataclass
class Profile(Part):
    core: Core
    pods: PodServer
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @NameIssuer.handler
    async def _name_issuer(self, _: NameIssuer) -> None:
        await self.complete(self.core.addresses.public, with_settings=False)

    async def complete(self, base: str, *, with_settings: bool) -> None:
        """Add what is missing. An app can work without it, so a failure is only logged."""
        where = Location(base, self.core.operator, paths.PROFILE)
        is_local = self.core.settings.adapters.pods == "local"
        try:
            async with self._lock:
                await self._complete(where, with_settings and is_local)
        except AgentboxError as error:
            log.warning("the WebID profile cannot be made ready for Solid apps: %s", error)

    async def _complete(self, where: Location, with_settings: bool) -> None:
        from agentbox.pod.access.profile_statements import about

        found = self.pods.reader.find(where)
        if (media_type := media.essence(found.content_type)) not in media.RDF:
            raise Unavailable(f"it is {media_type}. Store it as {media.TURTLE}.")
        stored = await self.pods.reader.whole(self._box, where)
        body = base_url_rewrite.rebased(stored.body, found, where.base)
        webid = where.root + paths.WEBID
        said = await self.pods.offload.run(about, body, media_type, where.url, webid)
        links = {}
        if names.issuer(where.base) not in said.get(OIDC_ISSUER, ()):
            links[OIDC_ISSUER] = _BOX_ROOT
        for predicate, (name, content) in _SETTINGS.items():
            if with_settings and predicate not in said:
                await self._create(where.at(SETTINGS + name), _PREFIXES + content)
                links[predicate] = f"..{SETTINGS}{name}"
        if _PREFERENCES in links:
            await self._create(where.at(SETTINGS + paths.ACL), _OWNER_ONLY)
        added = "".join(f"<#me> <{name}> <{value}> .\n" for name, value in links.items()).encode()
        if not added:
            return
        unchanged = Conditions(if_match=stored.etag)
        if media_type == media.TURTLE and not _SETS_A_BASE.search(body):
            # A patch would keep the triples, but not the layout.
            longer = Upload.of(body + b"\n" + added, found.content_type)
            await self.pods.writer.put(self._box, where, longer, unchanged)
        else:
            patch = Upload.of(b"INSERT DATA { %s }" % added, "application/sparql-update")
            await self.pods.writer.patch(self._box, where, patch, Conditions())

    async def _create(self, where: Location, turtle: str) -> None:
        upload = Upload.of(turtle.encode(), media.TURTLE)
        with suppress(PreconditionFailed):
            await self.pods.writer.put(self._box, where, upload, Conditions(if_none_match="*"))

    @property
    def _box(self) -> Caller:
        return Caller(did(self.core.operator), unrestricted=True)
