"""The stored grants, mirrored in memory so that every request can afford to check them."""

import secrets
import time
from collections.abc import Callable, Collection, Iterator

import apsw
import msgspec
from msgspec.structs import replace

from agentbox.errors import Forbidden
from agentbox.identity.rights import BROWSER, Grant, Right, Role, Terms, decide
from agentbox.storage.database import Database, Transaction

REMEMBER_TOKENS_SECONDS = 7 * 86400
"""Each check walks a key's grants, and tokens pile up. An older ended one is simply unknown."""

SOMEONE_ELSE = "someone else"
"""A source that never ends. It marks work that is not the operator's, where no grant shows that."""

_decode = msgspec.json.Decoder(Grant).decode


class Grants:
    def __init__(self, db: Database) -> None:
        self._by_key: dict[str, dict[tuple[Role, str], Grant]] = {}
        self._by_role: dict[Role, dict[tuple[str, str], Grant]] = {role: {} for role in Role}
        self._by_term = {
            SOMEONE_ELSE: Grant(key=SOMEONE_ELSE, role=Role.CALLER, issued_at=0, term=SOMEONE_ELSE)
        }
        self._tokens: dict[str, Grant] = {}
        self.agents: dict[str, str] = {}
        """Each agent's hex key, by name. It is replaced, not changed, so a reader may keep it."""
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
        return [
            grant for grant in self.ever(role) if grant.active(now) and self.stand(grant.sources)
        ]

    def phone_apps(self) -> list[Grant]:
        """The paired devices that read mail."""
        return [device for device in self.active(Role.DEVICE) if BROWSER not in device.modes]

    def find(self, key: str, role: Role, scope: str = "") -> Grant | None:
        """One grant, whether or not it has ended."""
        return self._by_role[role].get((key, scope))

    def token(self, token_id: str) -> Grant | None:
        """A bearer token's grant, whether or not it has ended."""
        return self._tokens.get(token_id)

    def in_force(self, key: str, role: Role, scope: str = "") -> Grant | None:
        grant = self.find(key, role, scope)
        return grant if grant and self.stand((grant.term,)) else None

    def stand(self, terms: Terms) -> bool:
        """Whether all of these grants, and all that they came from, have never ended."""
        now = time.time()
        return all(grant is not None and grant.active(now) for grant in self.lineage(terms))

    def lineage(self, terms: Terms) -> Iterator[Grant | None]:
        """These grants and those that they came from. `None` is one that has been replaced."""
        waiting = list(terms)
        while waiting:
            grant = self._by_term.get(waiting.pop())
            yield grant
            waiting += grant.sources if grant else ()

    def held(self, key: str, role: Role) -> Grant | None:
        """An active grant of this role, whatever its scope."""
        now = time.time()
        return next((one for one in self.of(key) if one.role is role and one.active(now)), None)

    def holds(self, key: str, role: Role) -> bool:
        return self.held(key, role) is not None

    def decide(self, key: str, right: Right) -> Grant | Forbidden:
        return decide(key, self.of(key), right, time.time())

    def allows(self, key: str, right: Right) -> bool:
        return isinstance(self.decide(key, right), Grant)

    def require(self, key: str, right: Right) -> Grant:
        if isinstance(decision := self.decide(key, right), Forbidden):
            raise decision
        return decision

    def put(self, tx: Transaction, grant: Grant) -> Grant:
        """Store a grant in place of the key's last one for that role and scope."""
        if grant.role is Role.BANNED:
            self._break_terms(tx, grant.key)
        last = self.stored(tx, grant.key, grant.role, grant.scope)
        term = last.term if last and last.active(time.time()) else _new_term()
        return self._write(tx, replace(grant, term=term))

    def stored(self, db: apsw.Connection, key: str, role: Role, scope: str) -> Grant | None:
        """The mirror does not yet show what earlier writes of the same batch have done."""
        wanted = "SELECT record FROM grants WHERE (key, role, scope) = (?, ?, ?)"
        record = db.execute(wanted, (key, role.value, scope)).get
        return None if record is None else _decode(record)

    def is_unchanged(self, tx: Transaction, grant: Grant) -> bool:
        return self.stored(tx, grant.key, grant.role, grant.scope) == grant

    def revoke(self, tx: Transaction, key: str, role: Role, scope: str = "") -> Grant | None:
        """End a grant now. Gives `None` if there is none, or if it was revoked before."""
        grant = self.stored(tx, key, role, scope)
        if grant is None or grant.revoked_at is not None:
            return None
        return self._write(tx, replace(grant, revoked_at=int(time.time())))

    def have_ended(self, grants: Collection[Grant]) -> bool:
        """Whether there are some, and none of them gives anything now."""
        ended = [one.role is Role.BANNED or not self.stand((one.term,)) for one in grants]
        return bool(ended) and all(ended)

    def forget_token(self, token_id: str) -> None:
        """Once the row of an ended token is gone."""
        if grant := self._tokens.pop(token_id, None):
            del self._by_term[grant.term]
            del self._by_key[grant.key][Role.TOKEN, token_id]
            del self._by_role[Role.TOKEN][grant.key, token_id]

    def _break_terms(self, tx: Transaction, key: str) -> None:
        """Lifting a ban gives a key its roles back, but nothing that came from them."""
        others = "SELECT record FROM grants WHERE key = ? AND role != ?"
        held = [_decode(record) for (record,) in tx.execute(others, (key, Role.TOKEN.value))]
        for grant in held:
            self._write(tx, replace(grant, term=_new_term()))

    def _write(self, tx: Transaction, grant: Grant) -> Grant:
        tx.execute(
            "INSERT OR REPLACE INTO grants (key, role, scope, record) VALUES (?, ?, ?, ?)",
            (grant.key, grant.role.value, grant.scope, msgspec.json.encode(grant)),
        )
        tx.after_commit(lambda: self._mirror(grant))
        return grant

    def _mirror(self, grant: Grant) -> None:
        if last := self.find(grant.key, grant.role, grant.scope):
            del self._by_term[last.term]
        self._by_term[grant.term] = grant
        self._by_key.setdefault(grant.key, {})[grant.role, grant.scope] = grant
        self._by_role[grant.role][grant.key, grant.scope] = grant
        if grant.role is Role.TOKEN:
            self._tokens[grant.scope] = grant
        elif grant.role is Role.AGENT:
            self._index_agent(grant)
        for listener in self.listeners:
            listener(grant)

    def _index_agent(self, grant: Grant) -> None:
        """An agent's grant has no expiry and no source, so only a revocation ends it."""
        self.agents = dict(self.agents)
        if grant.revoked_at is None:
            self.agents[grant.scope] = grant.key
        elif self.agents.get(grant.scope) == grant.key:
            del self.agents[grant.scope]


def _new_term() -> str:
    return secrets.token_hex(8)
