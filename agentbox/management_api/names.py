"""DID documents, and the resolver that turns a DID or URN into a URL."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from agentbox.api.operation import Failure
from agentbox.core.addresses import relay_url
from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response
from agentbox.errors import Invalid, NotFound
from agentbox.identity import did
from agentbox.identity.rights import Right
from agentbox.identity.urn import Urn

DOCUMENTS = "/.well-known/did/nostr/"


@dataclass
class Names(Part):
    core: Core

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.get(DOCUMENTS + "{key}.json", self._document),
            web.get("/v1/uri/{name:.+}", self._resolve),
        ]

    async def _document(self, request: web.Request) -> web.Response:
        key = request.match_info["key"]
        addresses = self.core.addresses
        if not self._document_path(key):
            raise NotFound("No operator or agent of this box has that key, in lowercase hex.")
        base = addresses.base_for(request.headers)
        pod = addresses.pod(key, base)
        found = did.document(
            key, relays=[relay_url(base)], pod=pod, aliases=[pod + "profile/card#me"]
        )
        headers = {"Content-Type": "application/did+json", "Access-Control-Allow-Origin": "*"}
        return json_response(found, 200, **headers)

    async def _resolve(self, request: web.Request) -> web.Response:
        await self.core.auth.admit(request, Right.OBSERVE)
        try:
            path = self._path_of(request.match_info["name"])
        except Invalid as error:
            return json_response(Failure("malformed-uri", str(error)), 400)
        if path is None:
            return json_response(Failure("not-resolvable", "This box has nothing so named."), 404)
        url = self.core.addresses.base_for(request.headers) + path
        return web.Response(status=307, headers={"Location": url})

    def _path_of(self, name: str) -> str | None:
        if name.startswith("did:"):
            return self._document_path(did.pubkey_of(name))
        urn = Urn.parse(name)
        return next(filter(None, (resolve(urn) for resolve in self.core.urn_resolvers)), None)

    def resolve_urn(self, urn: Urn) -> str | None:
        key = self.core.agents().get(urn.local) if urn.kind == "agent" else None
        return self._document_path(key) if key and urn.scope in (None, key) else None

    def _document_path(self, key: str) -> str | None:
        ours = key == self.core.operator or self.core.agent_name(key)
        return f"{DOCUMENTS}{key}.json" if ours else None
