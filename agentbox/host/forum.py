"""Registering agents with a forum, as its admin."""

from dataclasses import dataclass
from hashlib import sha256
from typing import TypeVar

import msgspec

from agentbox.api import host as api
from agentbox.core.core import Core, Part
from agentbox.errors import Forbidden, Invalid, Unavailable
from agentbox.host.session import JSON
from agentbox.identity.did import did, parse_key
from agentbox.nostr import nip19, nip98
from agentbox.urls import typed_url

T = TypeVar("T")


@dataclass
class Forum(Part):
    core: Core

    @api.ProvisionAgent.handler
    async def _provision(self, caller: str, order: api.ProvisionAgent) -> api.Provisioned:
        key = self.core.agent_key(order.agent)
        body = {
            "pubkey": key,
            "name": self.core.agent_name(key),
            "cohorts": order.cohorts,
            "description": order.description,
            "rate_limit_per_min": order.rate_limit_per_min,
        }
        return await self._ask(order.forum, "provision", key, body, api.Provisioned)

    @api.DeprovisionAgent.handler
    async def _deprovision(self, caller: str, order: api.DeprovisionAgent) -> api.Deprovisioned:
        is_key = len(order.agent) >= 63  # Longer than any name.
        key = parse_key(order.agent) if is_key else self.core.agent_key(order.agent)
        return await self._ask(order.forum, "revoke", key, {"pubkey": key}, api.Deprovisioned)

    async def _ask(self, forum: str, verb: str, key: str, fields: object, answer: type[T]) -> T:
        core = self.core
        body = msgspec.json.encode(fields)
        forum = typed_url("The forum", forum)
        url = f"{forum}/api/governance/agents/{verb}"
        signed = nip98.authorization(core.signers.operator, "POST", url, sha256(body).hexdigest())
        reply = await core.outbound.request(
            "POST", url, headers=JSON | {"Authorization": signed}, body=body, trusted=[url]
        )
        said = f"HTTP {reply.status}: {' '.join(reply.body[:300].decode(errors='replace').split())}"
        if reply.status in (401, 403):
            raise Forbidden(
                f"The forum refused ({said}). It must list {nip19.npub(core.operator)} as an admin."
            )
        if reply.status == 400:
            raise Invalid(f"The forum refused ({said}).")
        try:
            result = msgspec.json.decode(reply.body if reply.status == 200 else b"", type=answer)
        except (ValueError, RecursionError):
            raise Unavailable(
                f"{forum} did not answer as a forum does ({said}). Give the base URL of its API."
            ) from None
        await core.db.write(
            lambda tx: core.activity.record(tx, core.operator, verb, did(key), forum=forum)
        )
        return result
