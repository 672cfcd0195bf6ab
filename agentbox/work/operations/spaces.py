"""Spaces: default policies, membership of peers' spaces, participants and delegation."""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from apsw import Connection
from msgspec.structs import asdict, replace

from agentbox.api import work_records as wire
from agentbox.api import work_spaces as api
from agentbox.api.work import Step
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.rights import Grant, Role
from agentbox.storage.database import Transaction
from agentbox.work.model import describe
from agentbox.work.model.records import Record, members_of, owner_of, space_address
from agentbox.work.names import checked_name
from agentbox.work.part import WorkPart
from agentbox.work.store import invitations, queries
from agentbox.work.sync.send import Sender

NAMES_SECONDS = 3
# For each field that names keys, the service that a peer's bare alias stands for.
_ROLES = {
    "workers": None,
    "requesters": None,
    "coordinator": "coordinator",
    "matchers": "trust-first",
    "verifier": "verifier",
    "attestors": "attestor",
    "labelers": "labeler",
    "auditors": "auditor",
}


@dataclass
class Spaces(WorkPart):
    sender: Sender
    on_leaving: list[Callable[[Transaction, str], None]] = dataclasses.field(default_factory=list)
    """Each gets the address of a peer's space, while this box is still a member."""

    def terms(self, db: Connection, address: str) -> wire.Space:
        """The default space has these defaults before anything is signed."""
        if known := queries.head(db, wire.Space, address):
            return known.body
        service = self.keys.service
        policy = wire.Policy(
            coordinator=service("coordinator"),
            matchers=(service("trust-first"), service("speed-first")),
            attestors=(service("attestor"),),
            labelers=(service("labeler"),),
        )
        name = address.rpartition(":")[2]
        return wire.Space(name=name, version=1, verifier=service("verifier"), policy=policy)

    def signed(self, tx: Transaction, address: str) -> Record[wire.Space]:
        known = queries.head(tx, wire.Space, address)
        return known or self.log.write(tx, self.core.operator, self.terms(tx, address))

    def on_peer_removed(self, tx: Transaction, keys: list[str]) -> None:
        """A removed peer's keys post no more tasks here, and those that they did post stop."""
        for space in queries.heads(tx, wire.Space):
            address = space_address(space.signer, space.body.name)
            old = space.body
            gone = {k for k in old.requesters if k in keys or queries.operator_of(tx, k) in keys}
            if space.signer == self.core.operator and gone:
                staying = tuple(key for key in old.requesters if key not in gone)
                new = replace(old, requesters=staying, version=old.version + 1)
                self.log.write(tx, space.signer, new)
                self._stop_tasks(tx, old, new)
            elif space.signer in keys:
                # Its membership is seen to have ended only after this commit.
                reconsider = partial(self.log.reconsider, address=address)
                tx.after_commit(partial(self.core.db.write, reconsider))

    def _stop_tasks(self, tx: Transaction, old: wire.Space, new: wire.Space) -> None:
        """Make no more moves for the requesters whom a space has lost."""
        if lost := set(old.requesters) - set(new.requesters):
            for task in queries.column(tx, "SELECT DISTINCT task FROM work_handlings"):
                if queries.find_record(tx, task).signer in lost:
                    self.log.refresh(tx, task)

    def _info(self, db: Connection, address: str) -> api.SpaceInfo:
        space = self.terms(db, address)
        owner = owner_of(address)
        membership = self.access.membership(address)
        admitted = list(membership.modes) if membership else []
        asked_for = self._asked_for(db, address) if owner != self.core.operator else []
        return api.SpaceInfo(
            name=self.names.space_name(address),
            address=address,
            owner=owner,
            joined=owner == self.core.operator or bool(membership),
            space=space,
            names=self.names.of_all(db, [owner, *members_of(space), *asked_for, *admitted]),
            invited=[key for key in asked_for if key not in admitted],
            admitted=admitted,
        )

    def _asked_for(self, db: Connection, address: str) -> list[str]:
        """The keys of this box that a peer's space names, or that its tasks have named."""
        delegates = (d.body.delegate for d in queries.about(db, address, wire.Delegation))
        named = (*members_of(self.terms(db, address)), *delegates)
        keys = dict.fromkeys([*named, *invitations.invited(db, address)])
        return list(filter(self.keys.holds, keys))

    @api.ListSpaces.handler
    async def _list(self, caller: str, _: api.ListSpaces) -> list[api.SpaceInfo]:
        db = self.core.db.reader
        known = (space_address(s.signer, s.body.name) for s in queries.heads(db, wire.Space))
        return [
            self._info(db, address)
            for address in dict.fromkeys([self.access.default_space, *known])
            if self.peers.name_of(owner_of(address)) and self.access.can_read(db, caller, address)
        ]

    @api.SetSpace.handler
    async def _set(self, _: str, order: api.SetSpace) -> api.SpaceInfo:
        given = {field: value for field, value in asdict(order).items() if value is not None}
        address = space_address(self.core.operator, checked_name(given.pop("name"), "space"))
        if order.domain is not None:
            given["domain"] = checked_name(order.domain, "domain")
        for field in (field for field in reversed(_ROLES) if field in given):
            is_one = isinstance(given[field], str)
            typed = [given[field]] if is_one else given[field]
            if _ROLES[field]:
                await self.sender.learn_services(typed)
            keys = [self.names.key(self.core.db.reader, one, _ROLES[field]) for one in typed]
            given[field] = keys[0] if is_one else tuple(dict.fromkeys(keys))
        in_policy = {f: given.pop(f) for f in wire.Policy.__struct_fields__ if f in given}

        def change(tx: Transaction) -> api.SpaceInfo:
            old = self.terms(tx, address)
            new = replace(old, **given, policy=replace(old.policy, **in_policy))
            if not new.policy.matchers:
                raise Invalid("A space needs a matcher, such as trust-first.")
            known = queries.head(tx, wire.Space, address)
            if not known or new != old:
                version = old.version + 1 if known else 1
                known = self.log.write(tx, self.core.operator, replace(new, version=version))
            self._stop_tasks(tx, old, new)
            self.sender.offer(tx, known, members_of(new))
            return self._info(tx, address)

        return await self.core.db.write(change)

    @api.JoinSpace.handler
    async def _join(self, caller: str, order: api.JoinSpace) -> api.SpaceInfo:
        address = self._peers_space(caller, order.id)

        def join(tx: Transaction) -> None:
            chosen = [self.names.key(tx, typed) for typed in order.keys or ()]
            keys = chosen or self._asked_for(tx, address)
            if not (ours := tuple(dict.fromkeys(filter(self.keys.holds, keys)))):
                raise Invalid("That gives no key of this box a place. Name one with --as.")
            grant = Grant.starting_now(owner_of(address), Role.SPACE, address, modes=ours)
            self.core.grant(tx, caller, grant)

        await self.core.db.write(join)
        await self.core.db.write(lambda tx: self.log.reconsider(tx, address))
        await self.core.db.write(lambda tx: self.sender.ask_again(tx, address))
        with suppress(TimeoutError):  # A peer that is away leaves its services without names.
            async with asyncio.timeout(NAMES_SECONDS):
                await self.sender.learn_services([self.names.space_name(address)])
        return self._info(self.core.db.reader, address)

    @api.LeaveSpace.handler
    async def _leave(self, caller: str, order: api.LeaveSpace) -> api.SpaceInfo:
        core = self.core
        address = self._peers_space(caller, order.id)
        if not self.access.membership(address):
            raise Conflict(f"This box has not joined {order.id!r:.140}.")

        def leave(tx: Transaction) -> None:
            for listener in self.on_leaving:
                listener(tx, address)
            core.revoke(tx, caller, owner_of(address), Role.SPACE, address)

        await core.db.write(leave)
        await core.db.write(lambda tx: invitations.forget(tx, address))
        await core.db.write(lambda tx: self.log.reconsider(tx, address))
        return self._info(core.db.reader, address)

    def _peers_space(self, caller: str, typed: str) -> str:
        address = self.names.space(self.core.db.reader, caller, typed)
        if self.peers.of(owner_of(address)) is None:
            raise Invalid("Only a peer's space can be joined or left. Name it as PEER/NAME.")
        return address

    @api.ListParticipants.handler
    async def _participants(self, *_: object) -> list[api.ParticipantInfo]:
        db = self.core.db.reader
        known = (participant.signer for participant in queries.heads(db, wire.Participant))
        peers = (key for peer in self.peers.all() for key in peer.keys)
        return [self._participant(db, k) for k in dict.fromkeys([*self.keys.all(), *peers, *known])]

    def _participant(self, db: Connection, key: str) -> api.ParticipantInfo:
        known = queries.head(db, wire.Participant, key)
        peer = self.peers.of(key)
        return api.ParticipantInfo(
            key=key,
            name=self.names.of(db, key),
            roles=known.body.roles if known else self.keys.roles(key),
            capabilities=known.body.capabilities if known else {},
            operator=known.body.operator if known else (peer or self.core).operator,
            local=self.keys.holds(key),
        )

    @api.DeclareWorker.handler
    async def _declare(self, _: str, order: api.DeclareWorker) -> api.ParticipantInfo:
        db = self.core.db
        key = self.core.agent_key(order.id)
        domains = {
            checked_name(domain, "domain"): tuple(
                checked_name(one, "capability") for one in capabilities
            )
            for domain, capabilities in order.domains.items()
        }
        await db.write(lambda tx: self.log.participant(tx, key, domains))
        return self._participant(db.reader, key)

    @api.Delegate.handler
    async def _delegate(self, caller: str, order: api.Delegate) -> Step:
        def grant(tx: Transaction) -> Step:
            body = wire.Delegation(
                space=self.names.space(tx, caller, order.space),
                delegate=self.names.key(tx, order.to),
                permissions=order.permissions,
                domains=tuple(checked_name(domain, "domain") for domain in order.domains),
                risk=order.risk,
                until=int(time.time()) + order.seconds,
            )
            return self._announce(tx, body)

        await self.sender.learn_services([order.to] if "/" in order.to else [])
        return await self.core.db.write(grant)

    @api.RevokeDelegation.handler
    async def _revoke(self, _: str, order: api.RevokeDelegation) -> Step:
        def revoke(tx: Transaction) -> Step:
            record = queries.find_record(tx, order.id)
            granted = isinstance(record.body, wire.Delegation) and record.body.space
            if not granted or record not in self._in_force(tx, granted):
                raise NotFound(
                    "No delegation in force has that id. `agentbox space show` lists them."
                )
            if record.signer != self.core.operator:
                raise Conflict("Only its grantor can revoke a delegation.")
            # A delegate's clock may run ahead, and what has been admitted must stand.
            uses = queries.select(tx, "WHERE about = ?", record.id)
            until = max([int(time.time()), *(use.at for use in uses)])
            return self._announce(tx, replace(record.body, revokes=record.id, until=until))

        return await self.core.db.write(revoke)

    def _announce(self, tx: Transaction, body: wire.Delegation) -> Step:
        space = self.signed(tx, body.space)
        record = self.log.write(tx, self.core.operator, body, [space.id])
        self.sender.offer(tx, record, [body.delegate, *members_of(space.body)])
        return describe.step(record, partial(self.names.of, tx))

    @api.ListDelegations.handler
    async def _delegations(self, caller: str, wanted: api.ListDelegations) -> list[Step]:
        db = self.core.db.reader
        found = self._in_force(db, self.names.space(db, caller, wanted.space))
        return [describe.step(one, partial(self.names.of, db)) for one in found]

    def _in_force(self, db: Connection, address: str) -> list[Record[wire.Delegation]]:
        found = queries.about(db, address, wire.Delegation)
        revoked = {(one.signer, one.body.revokes) for one in found}
        live = (one for one in found if not one.body.revokes and time.time() < one.body.until)
        return [one for one in live if (one.signer, one.id) not in revoked]
