"""The stored grants, mirrored in memory so that every request can afford to check them."""

import time
from collections.abc import Callable, Collection

import msgspec

from agentbox.errors import Forbidden
from agentbox.identity.rights import Grant, Right, Role, decide
from agentbox.storage.database import Database, Transaction

REMEMBER_TOKENS_SECONDS = 7 * 86400
"""Each check walks a key's grants, and tokens pile up. An older ended one is simply unknown."""

_decode = msgspec.json.Decoder(Grant).decode


class Grants:
    def __init__(self, db: Database) -> None:
        self._by_key: dict[str, dict[tuple[Role, str], Grant]] = {}
        self._by_role: dict[Role, dict[tuple[str, str], Grant]] = {role: {} for role in Role}
        self.listeners: list[Callable[[Grant], None]] = []
        """Each hears of a grant that was given or revoked, before that is acknowledged."""
        long_ago = time.time() - REMEMBER_TOKENS_SECONDS
        for (record,) in db.reader.execute("SELECT record FROM grants"):
            grant = _decode(record)
            if grant.role is not Role.TOKEN or (grant.revoked_at or grant.ends_at) > long_ago:
                self._mirror(grant)

    def of(self, key: str) -> Collection[Grant]:
        """A key's grants, the ended ones too."""
        return self._by_key.get(key, {}).values()

    def ever(self, role: Role) -> Collection[Grant]:
        """The grants of a role, the ended ones too."""
        return self._by_role[role].values()

    def active(self, role: Role) -> list[Grant]:
        now = time.time()
        return [grant for grant in self.ever(role) if grant.active(now)]

    def find(self, key: str, role: Role, scope: str = "") -> Grant | None:
        """One grant, whether or not it has ended."""
        return self._by_role[role].get((key, scope))

    def holds(self, key: str, role: Role) -> bool:
        now = time.time()
        return any(grant.role is role and grant.active(now) for grant in self.of(key))

    def decide(self, key: str, right: Right) -> Grant | Forbidden:
        return decide(key, self.of(key), right, time.time())

    def allows(self, key: str, right: Right) -> bool:
        return isinstance(self.decide(key, right), Grant)

    def require(self, key: str, right: Right) -> Grant:
        if isinstance(decision := self.decide(key, right), Forbidden):
            raise decision
        return decision

    def put(self, tx: Transaction, grant: Grant) -> None:
        """Store a grant in place of the key's last one for that role and scope."""
        tx.execute(
            "INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?)",
            (grant.key, grant.role.value, grant.scope, msgspec.json.encode(grant)),
        )
        tx.after_commit(lambda: self._mirror(grant))

    def revoke(self, tx: Transaction, key: str, role: Role, scope: str = "") -> Grant | None:
        """End a grant now. Gives `None` if there is none, or if it was revoked before."""
        record = tx.execute(
            "SELECT record FROM grants WHERE (key, role, scope) = (?, ?, ?)",
            (key, role.value, scope),
        ).get
        if record is None or (grant := _decode(record)).revoked_at is not None:
            return None
        self.put(tx, revoked := msgspec.structs.replace(grant, revoked_at=int(time.time())))
        return revoked

    def _mirror(self, grant: Grant) -> None:
        self._by_key.setdefault(grant.key, {})[grant.role, grant.scope] = grant
        self._by_role[grant.role][grant.key, grant.scope] = grant
        for listener in self.listeners:
            listener(grant)
