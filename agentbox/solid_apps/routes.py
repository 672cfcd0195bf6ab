"""The provider's routes. What serves them needs an OAuth library, so it loads at first use."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from agentbox.core.core import Core, Part
from agentbox.pod.access.lookups import Lookups
from agentbox.solid_apps import names
from agentbox.solid_apps.logins import Logins
from agentbox.solid_apps.profile import Profile

if TYPE_CHECKING:
    from agentbox.solid_apps.endpoints import Endpoints

_ROUTES = (
    (names.DISCOVERY, "describe", ("GET", "OPTIONS")),
    (names.KEYS, "keys", ("GET", "OPTIONS")),
    (names.REGISTER, "register", ("POST", "OPTIONS")),
    (names.TOKEN, "token", ("POST", "OPTIONS")),
    (names.REVOKE, "revoke", ("POST", "OPTIONS")),
    (names.AUTHORIZE, "authorize", ("GET", "POST")),
    (names.WAIT + "{code}", "wait", ("GET",)),
    (names.WAIT + "{code}/status", "status", ("GET",)),
    (names.LOG_OUT, "log_out", ("GET", "POST")),
)


@dataclass
class Routes(Part):
    core: Core
    logins: Logins
    profile: Profile
    lookups: Lookups
    _endpoints: "Endpoints | None" = None

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.route(method, path, self._handler(name))
            for path, name, methods in _ROUTES
            for method in methods
        ]

    def _handler(self, name: str) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            serve: Handler = getattr(await self._loaded(), name)
            return await serve(request)

        return handle

    async def _loaded(self) -> "Endpoints":
        if self._endpoints is None:
            module = await asyncio.to_thread(import_module, "agentbox.solid_apps.endpoints")
            made = module.Endpoints(self.core, self.logins, self.profile, self.lookups)
            self._endpoints = self._endpoints or made
        return self._endpoints
