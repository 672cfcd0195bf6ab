"""Spaces: default policies, membership of peers' spaces, participants and delegation."""

import time
from collections.abc import Iterable
from functools import partial

from apsw import Connection
from msgspec.structs import asdict, replace

from agentbox.api import work_records as said
from agentbox.api import work_spaces as api
from agentbox.api.work import Step
from agentbox.core.core import Core, Part
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.identity.rights import Grant, Role
from agentbox.storage.database import Transaction
from agentbox.work.model import describe
from agentbox.work.model.records import Record, members_of, owner_of, space_address
from agentbox.work.names import Directory, tidy
from agentbox.work.signers import Ring
from agentbox.work.store import queries
from agentbox.work.store.writer import Log
from agentbox.work.sync.send import Exchange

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


class Spaces(Part):
    def __init__(
        self, core: Core, ring: Ring, log: Log, directory: Directory, exchange: Exchange
    ) -> None:
        self._core, self._ring, self._log = core, ring, log
        self._directory, self._exchange = directory, exchange
        directory.peers.on_removal.append(self._dismiss)

    def terms(self, db: Connection, address: str) -> said.Space:
        """The default space has these defaults before anything is signed."""
        if known := queries.head(db, said.Space, address):
            return known.body
        service = self._ring.service
        policy = said.Policy(
            coordinator=service("coordinator"),
            matchers=(service("trust-first"), service("speed-first")),
            attestors=(service("attestor"),),
            labelers=(service("labeler"),),
        )
        name = address.rpartition(":")[2]
        return said.Space(name=name, version=1, verifier=service("verifier"), policy=policy)

    def signed(self, tx: Transaction, address: str) -> Record[said.Space]:
        known = queries.head(tx, said.Space, address)
        return known or self._log.write(tx, self._ring.operator, self.terms(tx, address))

    def _dismiss(self, tx: Transaction, keys: list[str]) -> None:
        """A removed peer's keys post no more tasks here, and those that they did post stop."""
        for space in queries.heads(tx, said.Space):
            address, old = space_address(space.signer, space.body.name), space.body
            staying = tuple(
                key
                for key in old.requesters
                if {key, queries.operator_of(tx, key)}.isdisjoint(keys)
            )
            if space.signer == self._ring.operator and staying != old.requesters:
                new = replace(old, requesters=staying, version=old.version + 1)
                self._log.write(tx, space.signer, new)
                self._stop_tasks(tx, old, new)
            elif space.signer in keys:
                # Its membership is seen to have ended only after this commit.
                reconsider = partial(self._log.reconsider, address=address)
                tx.after_commit(partial(self._core.db.write, reconsider))

    def _stop_tasks(self, tx: Transaction, old: said.Space, new: said.Space) -> None:
        """Make no more moves for the requesters whom a space has lost."""
        if lost := set(old.requesters) - set(new.requesters):
            for task in queries.column(tx, "SELECT DISTINCT task FROM work_handlings"):
                if queries.find_record(tx, task).signer in lost:
                    self._log.refresh(tx, task)

    def _info(self, db: Connection, address: str) -> api.SpaceInfo:
        directory, space, owner = self._directory, self.terms(db, address), owner_of(address)
        return api.SpaceInfo(
            name=directory.space_name(address),
            address=address,
            owner=owner,
            joined=owner == self._ring.operator or bool(directory.membership(address)),
            space=space,
            names=directory.names(db, [owner, *members_of(space)]),
        )

    @api.ListSpaces.handler
    async def _list(self, caller: str, _: api.ListSpaces) -> list[api.SpaceInfo]:
        db, directory = self._core.db.reader, self._directory
        known = (space_address(s.signer, s.body.name) for s in queries.heads(db, said.Space))
        return [
            self._info(db, address)
            for address in dict.fromkeys([directory.default_space, *known])
            if directory.peers.name_of(owner_of(address)) and directory.sees(db, caller, address)
        ]

    @api.SetSpace.handler
    async def _set(self, _: str, order: api.SetSpace) -> api.SpaceInfo:
        def change(tx: Transaction) -> api.SpaceInfo:
            def keys(typed: str | Iterable[str], service: str | None) -> str | tuple[str, ...]:
                if isinstance(typed, str):
                    return self._directory.key(tx, typed, service)
                return tuple(dict.fromkeys(self._directory.key(tx, one, service) for one in typed))

            values = given | {f: keys(given[f], _ROLES[f]) for f in _ROLES.keys() & given.keys()}
            in_policy = {f: values.pop(f) for f in said.Policy.__struct_fields__ if f in values}
            old, known = self.terms(tx, address), queries.head(tx, said.Space, address)
            new = replace(old, **values, policy=replace(old.policy, **in_policy))
            if not new.policy.matchers:
                raise Invalid("A space needs a matcher, such as trust-first.")
            if not known or new != old:
                known = self._log.write(
                    tx, self._ring.operator, replace(new, version=old.version + bool(known))
                )
            self._stop_tasks(tx, old, new)
            self._exchange.offer(tx, known, members_of(new))
            return self._info(tx, address)

        given = {field: value for field, value in asdict(order).items() if value is not None}
        address = space_address(self._ring.operator, tidy(given.pop("name"), "space"))
        if order.domain is not None:
            given["domain"] = tidy(order.domain, "domain")
        named = (given.get(field, ()) for field, service in _ROLES.items() if service)
        await self._exchange.meet(w for v in named for w in ([v] if isinstance(v, str) else v))
        return await self._core.db.write(change)

    @api.JoinSpace.handler
    async def _join(self, caller: str, order: api.JoinSpace) -> api.SpaceInfo:
        def join(tx: Transaction) -> None:
            delegates = (d.body.delegate for d in queries.about(tx, address, said.Delegation))
            named = (*members_of(self.terms(tx, address)), *delegates)
            keys = [directory.key(tx, typed) for typed in order.keys or ()] or named
            if not (ours := tuple(dict.fromkeys(filter(self._ring.holds, keys)))):
                raise Invalid("That gives no key of this box a place. Name one with --as.")
            grant = Grant.starting_now(owner_of(address), Role.SPACE, address, modes=ours)
            self._core.grant(tx, caller, grant)

        directory, address = self._directory, self._peers_space(caller, order.id)
        await self._core.db.write(join)
        await self._core.db.write(lambda tx: self._log.reconsider(tx, address))
        await self._core.db.write(lambda tx: self._exchange.ask_again(tx, address))
        return self._info(self._core.db.reader, address)

    @api.LeaveSpace.handler
    async def _leave(self, caller: str, order: api.LeaveSpace) -> api.SpaceInfo:
        core, address = self._core, self._peers_space(caller, order.id)
        if not self._directory.membership(address):
            raise Conflict(f"This box has not joined {order.id!r:.140}.")
        owner = owner_of(address)
        await core.db.write(lambda tx: core.revoke(tx, caller, owner, Role.SPACE, address))
        await core.db.write(lambda tx: self._log.reconsider(tx, address))
        return self._info(core.db.reader, address)

    def _peers_space(self, caller: str, typed: str) -> str:
        address = self._directory.space(self._core.db.reader, caller, typed)
        if self._directory.peers.of(owner_of(address)) is None:
            raise Invalid("Only a peer's space can be joined or left. Name it as PEER/NAME.")
        return address

    @api.ListParticipants.handler
    async def _participants(self, *_: object) -> list[api.ParticipantInfo]:
        db = self._core.db.reader
        known = (participant.signer for participant in queries.heads(db, said.Participant))
        peers = (key for peer in self._directory.peers.all() for key in peer.keys)
        return [
            self._participant(db, k) for k in dict.fromkeys([*self._ring.all(), *peers, *known])
        ]

    def _participant(self, db: Connection, key: str) -> api.ParticipantInfo:
        known, peer = queries.head(db, said.Participant, key), self._directory.peers.of(key)
        return api.ParticipantInfo(
            key=key,
            name=self._directory.name(db, key),
            roles=known.body.roles if known else self._ring.roles(key),
            capabilities=known.body.capabilities if known else {},
            operator=known.body.operator if known else (peer or self._ring).operator,
            local=self._ring.holds(key),
        )

    @api.DeclareWorker.handler
    async def _declare(self, _: str, order: api.DeclareWorker) -> api.ParticipantInfo:
        db, key = self._core.db, self._core.agent_key(order.id)
        domains = {
            tidy(domain, "domain"): tuple(tidy(one, "capability") for one in capabilities)
            for domain, capabilities in order.domains.items()
        }
        await db.write(lambda tx: self._log.participant(tx, key, domains))
        return self._participant(db.reader, key)

    @api.Delegate.handler
    async def _delegate(self, caller: str, order: api.Delegate) -> Step:
        def grant(tx: Transaction) -> Step:
            body = said.Delegation(
                space=self._directory.space(tx, caller, order.space),
                delegate=self._directory.key(tx, order.to),
                permissions=order.permissions,
                domains=tuple(tidy(domain, "domain") for domain in order.domains),
                risk=order.risk,
                until=int(time.time()) + order.seconds,
            )
            return self._announce(tx, body)

        await self._exchange.meet([order.to] if "/" in order.to else [])
        return await self._core.db.write(grant)

    @api.RevokeDelegation.handler
    async def _revoke(self, _: str, order: api.RevokeDelegation) -> Step:
        def revoke(tx: Transaction) -> Step:
            record = queries.find_record(tx, order.id)
            granted = isinstance(record.body, said.Delegation) and record.body.space
            if not granted or record not in self._in_force(tx, granted):
                raise NotFound(
                    "No delegation in force has that id. `agentbox space show` lists them."
                )
            if record.signer != self._ring.operator:
                raise Conflict("Only its grantor can revoke a delegation.")
            # A delegate's clock may run ahead, and what has been admitted must stand.
            uses = queries.select(tx, "WHERE about = ?", record.id)
            until = max([int(time.time()), *(use.at for use in uses)])
            return self._announce(tx, replace(record.body, revokes=record.id, until=until))

        return await self._core.db.write(revoke)

    def _announce(self, tx: Transaction, body: said.Delegation) -> Step:
        space = self.signed(tx, body.space)
        record = self._log.write(tx, self._ring.operator, body, [space.id])
        self._exchange.offer(tx, record, [body.delegate, *members_of(space.body)])
        return describe.step(record, lambda key: self._directory.name(tx, key))

    @api.ListDelegations.handler
    async def _delegations(self, caller: str, wanted: api.ListDelegations) -> list[Step]:
        db = self._core.db.reader
        found = self._in_force(db, self._directory.space(db, caller, wanted.space))
        return [describe.step(one, lambda key: self._directory.name(db, key)) for one in found]

    def _in_force(self, db: Connection, address: str) -> list[Record[said.Delegation]]:
        found = queries.about(db, address, said.Delegation)
        revoked = {(one.signer, one.body.revokes) for one in found}
        live = (one for one in found if not one.body.revokes and time.time() < one.body.until)
        return [one for one in live if (one.signer, one.id) not in revoked]
