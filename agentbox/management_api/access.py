"""Members and tokens: the operations that give and revoke those grants."""

from dataclasses import dataclass
from operator import attrgetter

from agentbox.api import access as api
from agentbox.core.core import Core, Part
from agentbox.core.sources import current_sources
from agentbox.errors import Conflict, NotFound
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import Grant, Right, Role
from agentbox.nostr.keys import SecretKey
from agentbox.storage.database import Transaction

CHAT_TOKEN_NOTE = "a chat token"
SHORTEST_ID = 4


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
        agent = self.core.agent_key(wanted.agent)

        def create(tx: Transaction) -> api.Token:
            holder = self._new_chat_caller(tx, caller, agent, wanted) if wanted.chat else None
            key = holder.key if holder else agent
            token, grant = self.core.auth.new_token(key, wanted.seconds, wanted.note, holder=holder)
            self.core.grant(tx, caller, grant)
            return api.Token(grant.scope, token, did(agent))

        return await self.core.db.write(create)

    def _new_chat_caller(
        self, tx: Transaction, caller: str, agent: str, wanted: api.CreateToken
    ) -> Grant:
        """A chat token stands for a key of its own, which may wake the agent and has no secret."""
        held = self.core.grants.require(agent, Right.ACT)
        grant = Grant.starting_now(
            SecretKey.generate().pubkey,
            Role.CALLER,
            held.scope,
            seconds=wanted.seconds,
            note=CHAT_TOKEN_NOTE,
            sources=(held.term, *current_sources.get()),
        )
        return self.core.grant(tx, caller, grant)

    @api.RevokeToken.handler
    async def _revoke_token(self, caller: str, token: api.RevokeToken) -> Grant:
        core = self.core
        grant = self._token_in_force(token.id)

        def revoke(tx: Transaction) -> Grant:
            for held in core.grants.of(grant.key):
                if held.role is Role.CALLER and held.note == CHAT_TOKEN_NOTE:
                    core.revoke(tx, caller, held.key, held.role, held.scope)
            for sign_in in filter(None, core.grants.lineage(grant.sources)):
                if grant.is_browser_session and sign_in.proof == grant.proof:
                    core.revoke(tx, caller, sign_in.key, sign_in.role, sign_in.scope)
            return core.revoke(tx, caller, grant.key, Role.TOKEN, grant.scope)

        return await core.db.write(revoke)

    def _token_in_force(self, typed: str) -> Grant:
        tokens = self.core.grants.active(Role.TOKEN) if len(typed) >= SHORTEST_ID else []
        found = [token for token in tokens if token.scope.startswith(typed)]
        if not found:
            raise NotFound("No token in force has that id. `agentbox grants` lists them.")
        if len(found) > 1:
            raise Conflict(f"The ids of {len(found)} tokens start like that. Give more digits.")
        return found[0]
