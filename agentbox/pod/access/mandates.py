"""Giving and revoking mandates for the operator's pod. `Access` enforces them."""

import time
from pathlib import PurePosixPath

from msgspec.structs import replace

from agentbox.api import pod as api
from agentbox.core.core import Core, Part
from agentbox.errors import Forbidden, Invalid, NotFound
from agentbox.identity import mandate
from agentbox.identity.did import parse_key, pubkey_of
from agentbox.identity.mandate import Mandate
from agentbox.identity.rights import Grant, Role, Terms
from agentbox.identity.urn import Urn
from agentbox.nostr import event
from agentbox.pod import paths
from agentbox.pod.paths import Location
from agentbox.pod.store import Store
from agentbox.pod.writer import Writer
from agentbox.storage.database import Transaction


class Mandates(Part):
    def __init__(self, core: Core, store: Store, writer: Writer) -> None:
        self._core, self._store, self._writer = core, store, writer
        self._root = Location(core.addresses.public, core.operator, "/")

    def resolve_urn(self, urn: Urn) -> str | None:
        return "/v1/mandate" if urn.kind == "mandate" and self._named(str(urn)) else None

    @api.CreateMandate.handler
    async def create(self, caller: str, asked: api.CreateMandate) -> api.IssuedMandate:
        if asked.issuer is not None and parse_key(asked.issuer) != caller:
            raise Forbidden("A mandate's issuer is whoever asks for it. Leave `issuer` out.")
        agent = parse_key(asked.agent)
        where = self.resolve(asked.container)
        now = int(time.time())
        record = Mandate.issue(caller, agent, where.path, asked.modes, now, asked.expires_at)
        signed = await self._core.db.write(lambda tx: self.give(tx, record))
        return api.IssuedMandate(record.urn, record, True, signed, record.as_acl())

    def give(self, tx: Transaction, record: Mandate, sources: Terms = ()) -> event.Event:
        path = record.container
        # The agent can then POST to its container at once.
        self._writer.provide(tx, self._root.at(path[: path.rfind("/") + 1]))
        return self._sign_and_store(tx, record, "grant", sources)

    @api.RevokeMandate.handler
    async def revoke(self, _: str, asked: api.RevokeMandate) -> api.SignedMandate:
        if asked.urn is not None:
            grant = self._named(asked.urn.strip())
        elif asked.agent is not None and asked.container is not None:
            grant = self._held(parse_key(asked.agent), self.resolve(asked.container).path)
        else:
            raise Invalid("Name the mandate by `urn`, or by `agent` and `container`.")
        if grant is None:
            raise NotFound(
                "No such mandate is in force. `agentbox pod grants` lists those that are."
            )
        record = replace(Mandate.behind(grant), revoked=True)
        signed = await self._core.db.write(lambda tx: self._sign_and_store(tx, record, "revoke"))
        return api.SignedMandate(record.urn, record, True, signed)

    @api.ListMandates.handler
    async def _list(self, *_: object) -> list[Mandate]:
        return [Mandate.behind(grant) for grant in self._core.grants.active(Role.MANDATE)]

    def _sign_and_store(
        self, tx: Transaction, record: Mandate, verb: str, sources: Terms = ()
    ) -> event.Event:
        core = self._core
        now = int(time.time())
        scope = mandate.scope(core.operator, record.container)
        last = core.grants.find(pubkey_of(record.agent), Role.MANDATE, scope)
        # Peers honour the newest event, so a revocation must not tie with what it revokes.
        created_at = max(now, event.decode(last.proof).created_at + 1) if last else now
        signed = record.signed(core.signers.operator, created_at)
        core.grants.put(tx, replace(record.as_grant(signed, now), sources=sources))
        core.activity.record(
            tx, core.operator, verb, record.agent, role=Role.MANDATE, scope=scope, urn=record.urn
        )
        return signed

    def resolve(self, typed: str) -> Location:
        """Without a final slash, a path means what is there, or else what its ending suggests."""
        if paths.is_url(typed.strip()):
            typed = self._path_at(typed.strip())
        if not typed.strip():
            raise Invalid("A mandate needs a path. Give / for the whole pod.")
        where = self._root.at(paths.canonical(typed.strip()))
        if paths.is_auxiliary(where.path):
            raise Invalid("A mandate never covers an ACL or a description. Name their resource.")
        container = where.at(paths.as_container(where.path))
        if self._store.get(container):
            return container
        return where if self._store.get(where) or PurePosixPath(where.path).suffix else container

    def _path_at(self, url: str) -> str:
        where = paths.locate(url, self._core.addresses.bases)
        if where is None or where.pod != self._core.operator:
            raise Invalid("That URL is not in the operator's pod. Only its own box can share it.")
        return where.path

    def _named(self, urn: str) -> Grant | None:
        grants = self._core.grants.active(Role.MANDATE)
        return next((grant for grant in grants if Mandate.behind(grant).urn == urn), None)

    def _held(self, agent: str, path: str) -> Grant | None:
        for spelling in (path, paths.twin(path)):
            scope = mandate.scope(self._core.operator, spelling)
            grant = self._core.grants.find(agent, Role.MANDATE, scope)
            if grant and grant.active(time.time()):
                return grant
        return None
