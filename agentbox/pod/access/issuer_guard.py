"""Only the operator changes the issuers in the operator's profile.

Whoever could add one could log in as the operator on every other server.
"""

from agentbox.core.offload.worker import Offload
from agentbox.errors import Forbidden
from agentbox.pod import base_url_rewrite, media, paths
from agentbox.pod.access.wac import Caller
from agentbox.pod.paths import Location
from agentbox.pod.store import Content, Store
from agentbox.pod.upload import INLINE_BYTES

OIDC_ISSUER = "http://www.w3.org/ns/solid/terms#oidcIssuer"


class IssuerGuard:
    def __init__(self, operator: str, store: Store, offload: Offload) -> None:
        self._operator, self._store, self._offload = operator, store, offload

    def applies(self, caller: Caller, where: Location) -> bool:
        is_the_profile = where.path == paths.PROFILE and where.pod == self._operator
        return is_the_profile and not caller.unrestricted and caller.key != self._operator

    def check_deletion(self, caller: Caller, where: Location) -> None:
        if self.applies(caller, where):
            raise Forbidden("Only the operator may delete the WebID profile.")

    async def check(self, caller: Caller, where: Location, new: Content) -> None:
        if not self.applies(caller, where):
            return
        # Other servers parse a profile whatever type it is served in.
        if new.blob or media.essence(new.content_type) not in media.RDF:
            raise Forbidden(
                f"The WebID profile must stay RDF of up to {INLINE_BYTES} bytes, unless the "
                f"operator writes it. Send it as {media.TURTLE}."
            )
        before: frozenset[str] = frozenset()
        if (old := self._store.get(where)) and media.essence(old.content_type) in media.RDF:
            body = base_url_rewrite.rebased(await self._store.rdf_body(old), old, where.base)
            before = await self._issuers(body, old.content_type, where)
        if await self._issuers(new.body, new.content_type, where) != before:
            raise Forbidden(
                "Only the operator may change solid:oidcIssuer in the WebID profile. "
                "Leave those statements as they are."
            )

    async def _issuers(self, body: bytes, content_type: str, where: Location) -> frozenset[str]:
        from agentbox.pod.access.profile_statements import with_predicate

        media_type = media.essence(content_type)
        return await self._offload.run(with_predicate, body, media_type, where.url, OIDC_ISSUER)
