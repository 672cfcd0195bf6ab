"""Storing and deleting secrets through the API."""

from dataclasses import dataclass

from agentbox.api import secrets as api
from agentbox.core.core import Core, Part
from agentbox.identity.secrets import Secrets
from agentbox.identity.urn import Urn


@dataclass
class SecretOperations(Part):
    core: Core

    @api.SetSecret.handler
    async def _set(self, caller: str, order: api.SetSecret) -> api.SecretName:
        Secrets(self.core.home).set(order.name, order.value)
        return await self._record(caller, "store-secret", order.name)

    @api.ListSecrets.handler
    async def _list(self, *_: object) -> list[str]:
        return Secrets(self.core.home).names()

    @api.RemoveSecret.handler
    async def _remove(self, caller: str, order: api.RemoveSecret) -> api.SecretName:
        Secrets(self.core.home).remove(order.name)
        return await self._record(caller, "remove-secret", order.name)

    async def _record(self, caller: str, verb: str, typed_name: str) -> api.SecretName:
        """The log is never edited, and a key may be typed as the name, so it gets no name."""
        target = str(Urn.named("thing", "secrets"))
        await self.core.db.write(lambda tx: self.core.activity.record(tx, caller, verb, target))
        return api.SecretName(typed_name.strip().upper())
