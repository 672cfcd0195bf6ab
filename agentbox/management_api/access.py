"""Members, devices and tokens: the operations that give and revoke grants."""

import secrets
import time

import msgspec

from agentbox.api import access as api
from agentbox.errors import Conflict, NotFound
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Role
from agentbox.nostr import nip19, nip59
from agentbox.nostr.nip26 import Delegation
from agentbox.runtime.authentication import TOKEN_PREFIX, token_id
from agentbox.runtime.core import Core, Part
from agentbox.storage.database import Transaction

DELEGATED_KINDS = (14, nip59.GIFT_WRAP)


class Access(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        core.operations.serve(api.ListGrants, self._list)
        core.operations.serve(api.AddMember, self._add_member)
        core.operations.serve(api.RemoveMember, self._remove_member)
        core.operations.serve(api.PairDevice, self._pair)
        core.operations.serve(api.UnpairDevice, self._unpair)
        core.operations.serve(api.CreateToken, self._create_token)
        core.operations.serve(api.RevokeToken, self._revoke_token)

    async def _list(self, _: str, wanted: api.ListGrants) -> list[Grant]:
        roles = [wanted.role] if wanted.role else Role
        return [grant for role in roles for grant in self._core.grants.active(role)]

    async def _add_member(self, caller: str, member: api.AddMember) -> Grant:
        key, now = parse_key(member.key), int(time.time())
        grant = Grant(key=key, role=Role.MEMBER, issued_at=now, note=member.note)
        await self._give(caller, grant)
        return grant

    async def _remove_member(self, caller: str, member: api.RemoveMember) -> Grant:
        return await self._revoke(caller, parse_key(member.key), Role.MEMBER)

    async def _pair(self, caller: str, device: api.PairDevice) -> api.Pairing:
        core, key, now = self._core, parse_key(device.key), int(time.time())
        if key == core.operator or key in core.agents().values():
            raise Conflict("That key is one of the box's own. Pair the key of your phone's app.")
        until = now + device.seconds
        delegation = Delegation.issue(core.keys.operator, key, DELEGATED_KINDS, now - 1, until)
        proof = msgspec.json.encode(delegation.tag()).decode()
        await self._give(
            caller, Grant(key=key, role=Role.DEVICE, issued_at=now, expires_at=until, proof=proof)
        )
        relay = core.addresses.relay
        agents = {name: nip19.nprofile(agent, [relay]) for name, agent in core.agents().items()}
        return api.Pairing(did(key), until, delegation.tag(), relay, agents)

    async def _unpair(self, caller: str, device: api.UnpairDevice) -> Grant:
        return await self._revoke(caller, parse_key(device.key), Role.DEVICE)

    async def _create_token(self, caller: str, wanted: api.CreateToken) -> api.Token:
        token, now = TOKEN_PREFIX + secrets.token_urlsafe(32), int(time.time())
        grant = Grant(
            key=self._core.agent_key(wanted.agent),
            role=Role.TOKEN,
            scope=token_id(token),
            issued_at=now,
            expires_at=wanted.seconds and now + wanted.seconds,
            note=wanted.note,
        )
        await self._give(caller, grant)
        return api.Token(grant.scope, token, did(grant.key))

    async def _revoke_token(self, caller: str, token: api.RevokeToken) -> Grant:
        for grant in self._core.grants.active(Role.TOKEN):
            if grant.scope == token.id:
                return await self._revoke(caller, grant.key, Role.TOKEN, grant.scope)
        raise NotFound("No token in force has that id. `agentbox grants` lists them.")

    async def _give(self, caller: str, grant: Grant) -> None:
        def give(tx: Transaction) -> None:
            self._core.grants.put(tx, grant)
            self._core.activity.record(
                tx, caller, "grant", did(grant.key), role=grant.role, expires_at=grant.expires_at
            )

        await self._core.db.write(give)

    async def _revoke(self, caller: str, key: str, role: Role, scope: str = "") -> Grant:
        def revoke(tx: Transaction) -> Grant:
            if (grant := self._core.grants.revoke(tx, key, role, scope)) is None:
                raise NotFound(f"{nip19.npub(key)} is no {role}. `agentbox grants` lists who is.")
            self._core.activity.record(tx, caller, "revoke", did(key), role=role)
            return grant

        return await self._core.db.write(revoke)
