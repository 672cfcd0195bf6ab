"""The keys with which this box signs: its operator's, its agents', and one for each service."""

from dataclasses import dataclass
from functools import cached_property

from agentbox.core.core import Core
from agentbox.identity.rights import Role
from agentbox.nostr.keys import Signer

SERVICES = {
    "coordinator": "coordinator",
    "trust-first": "matcher",
    "speed-first": "matcher",
    "verifier": "verifier",
    "attestor": "attestor",
    "labeler": "labeler",
    "auditor": "auditor",
}
"""The role of each, by name."""


@dataclass
class OwnKeys:
    core: Core

    @cached_property
    def _services(self) -> dict[str, tuple[str, Signer]]:
        derive = self.core.signers.operator.derive_subkey
        keys = {name: derive(f"agentbox-work-{name}-v1") for name in SERVICES}
        return {key.pubkey: (name, key) for name, key in keys.items()}

    def service(self, name: str) -> str:
        return next(key for key, (held, _) in self._services.items() if held == name)

    def service_name(self, key: str) -> str | None:
        return self._services[key][0] if key in self._services else None

    def name(self, key: str) -> str | None:
        """A removed agent keeps its name, since its tasks remain this box's."""
        if key == self.core.operator:
            return "operator"
        agents = (grant.scope for grant in self.core.grants.of(key) if grant.role is Role.AGENT)
        return next(agents, None) or self.service_name(key)

    def holds(self, key: str) -> bool:
        return self.name(key) is not None

    def all(self) -> list[str]:
        return [self.core.operator, *self.core.agents().values(), *self._services]

    def roles(self, key: str) -> tuple[str, ...]:
        service = self.service_name(key)
        return (SERVICES[service],) if service else ("requester", "worker")

    def signer(self, key: str) -> Signer:
        return self._services[key][1] if key in self._services else self.core.signers.of(key)
