"""Members and tokens: the operations that give and revoke those grants."""

from dataclasses import dataclass
from operator import attrgetter

from agentbox.api import access as api
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Role


@dataclass
class Access(Part):
    core: Core

    @api.ListGrants.handler
    async def _list(self, _: str, wanted: api.ListGrants) -> list[Grant]:
        roles = [wanted.role] if wanted.role else Role
        active = self.core.grants.active
        oldest_first = attrgetter("issued_at", "key", "scope")
        return [grant for role in roles for grant in sorted(active(role), key=oldest_first)]

    @api.AddMember.handler
    async def _add_member(self, caller: str, member: api.AddMember) -> Grant:
        core = self.core
        key = parse_key(member.key)
        grant = Grant.starting_now(key, Role.MEMBER, note=member.note)
        return await core.db.write(lambda tx: core.grant(tx, caller, grant))

    @api.RemoveMember.handler
    async def _remove_member(self, caller: str, member: api.RemoveMember) -> Grant:
        core = self.core
        key = parse_key(member.key)
        return await core.db.write(lambda tx: core.revoke(tx, caller, key, Role.MEMBER))

    @api.CreateToken.handler
    async def _create_token(self, caller: str, wanted: api.CreateToken) -> api.Token:
        core = self.core
        token, grant = core.auth.new_token(
            core.agent_key(wanted.agent), wanted.seconds, wanted.note
        )
        await core.db.write(lambda tx: core.grant(tx, caller, grant))
        return api.Token(grant.scope, token, did(grant.key))

    @api.RevokeToken.handler
    async def _revoke_token(self, caller: str, token: api.RevokeToken) -> Grant:
        core = self.core
        grant = core.grants.token(token.id)
        if grant is None or not core.grants.stand((grant.term,)):
            raise NotFound("No token in force has that id. `agentbox grants` lists them.")
        return await core.db.write(
            lambda tx: core.revoke(tx, caller, grant.key, Role.TOKEN, token.id)
        )
