"""Turning what a caller sent into what is stored, which depends on the kind of resource."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentbox.core.offload.worker import Offload
from agentbox.errors import Conflict, Invalid, TooLarge, Unprocessable, UnsupportedMediaType
from agentbox.identity.did import did
from agentbox.pod import base_url_rewrite, listing, media, paths
from agentbox.pod.access import acl_documents, wac
from agentbox.pod.paths import Location
from agentbox.pod.store import EMPTY_CONTAINER, Content, Resource, Store
from agentbox.pod.upload import INLINE_BYTES


class Contents:
    def __init__(self, store: Store, offload: Offload, bases: Sequence[str]) -> None:
        self._store, self._offload, self._bases = store, offload, bases

    def with_bases(
        self, content: Content, where: Location, old: Resource | None, former: Sequence[str]
    ) -> Content:
        if media.essence(content.content_type) not in media.RDF:
            return content
        body = None if content.blob else content.body
        bases = base_url_rewrite.bases_in(body, where.base, self._bases, [*_bases_of(old), *former])
        return replace(content, bases=bases) if bases else content

    async def container(
        self, body: bytes, content_type: str, where: Location, *, whole: bool = False
    ) -> Content:
        if not whole and not body.strip():
            return EMPTY_CONTAINER
        from agentbox.pod.rdf import jobs

        media_type = _rdf_type(content_type, "A container's description")
        managed = await listing.turtle(self._store, where)
        own = await self._offload.run(
            jobs.container_statements, body, media_type, managed, where, whole=whole
        )
        return _small(Content(media.TURTLE, len(own), own), INLINE_BYTES, "A container's own RDF")

    async def access_list(
        self, body: bytes, content_type: str, where: Location, former: Sequence[str] = ()
    ) -> Content:
        from agentbox.pod.rdf import jobs

        media_type = _rdf_type(content_type, "An ACL")
        bases = [*self._bases, *_bases_of(self._store.get(where)), *former]
        content = _small(Content(content_type, len(body), body), acl_documents.MAX_BYTES, "An ACL")
        rules = await self._offload.run(jobs.acl_rules, body, media_type, where, bases)
        acl_documents.check(rules, where)
        return replace(content, rules=rules)

    def delegated(self, delegation: acl_documents.Delegation, where: Location) -> Content:
        container = paths.subject(where.path)
        if not paths.is_container(container):
            raise Unprocessable(f"Only containers are delegated. Use {container}/{paths.ACL}.")
        acls = self._store.acls(where.pod)
        rules: Sequence[wac.Rule] | None = self._store.rules(where)
        if rules is None:
            own = wac.effective_rules(acls, container)
            rules = acl_documents.inheriting(own, wac.inherited_rules(acls, container))
        rules = acl_documents.delegate(rules, delegation, did(where.pod))
        acl_documents.check(rules, where)
        return _small(
            acl_documents.document(rules, where, container), acl_documents.MAX_BYTES, "An ACL"
        )

    async def patched(
        self, where: Location, old: Resource | None, patch: bytes, patch_type: str
    ) -> tuple[bytes, str]:
        """The new body and its content type."""
        from agentbox.pod.rdf import jobs

        content_type = old.content_type if old else _type_of_new(where.path)
        if (media_type := media.essence(content_type)) not in media.RDF:
            raise UnsupportedMediaType(f"Only RDF is patched, and this is {media_type}. Use PUT.")
        body = b""
        if old:
            body = base_url_rewrite.rebased(await self._store.rdf_body(old), old, where.base)
        if paths.is_container(where.path):
            body = await listing.turtle(self._store, where) + body
        try:
            body = await self._offload.run(jobs.patched, body, media_type, patch, patch_type, where)
        except Invalid as error:  # The patch has been parsed before, so the fault is the target's.
            raise Conflict(f"The stored document cannot be patched. {error}") from None
        return body, media_type


def _bases_of(old: Resource | None) -> list[str]:
    return old.bases.split() if old else []


def _type_of_new(path: str) -> str:
    guessed = media.guess(path)
    return guessed if guessed in media.RDF else media.TURTLE


def _rdf_type(content_type: str, what: str) -> str:
    if (media_type := media.essence(content_type)) not in media.RDF:
        raise UnsupportedMediaType(f"{what} is RDF. Send it as one of {', '.join(media.RDF)}.")
    return media_type


def _small(content: Content, limit: int, what: str) -> Content:
    if content.size > limit:
        raise TooLarge(f"{what} may have {limit} bytes. Make it smaller.")
    return content
