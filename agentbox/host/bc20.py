"""The BC20 bridge: the only code that knows how the host names things."""

import logging
import re
from typing import Literal

import apsw
from prometheus_client import CollectorRegistry, Counter

from agentbox.api.host import GetUrnMapping, UrnMapping
from agentbox.core.core import Part
from agentbox.errors import Conflict, Invalid, NotFound, Unprocessable
from agentbox.identity.did import did
from agentbox.identity.urn import Urn, content_address
from agentbox.storage.database import Transaction

Reason = Literal[
    "non-canonical",
    "unmapped-kind",
    "missing-scope",
    "malformed-local",
    "missing-args",
    "store-miss",
]

_COLUMNS = "agentbox_urn, visionclaw_urn"
_PREFIX = "urn:visionclaw:"
_KEY, _ADDRESS, _SLUG = "[0-9a-f]{64}", "sha256-12-[0-9a-f]{12}", "[a-z0-9._-]+"
_BEAD = re.compile(f"{_PREFIX}bead:({_KEY}):({_ADDRESS})")
_AGENT = re.compile(f"did:nostr:({_KEY})")
_STORED = re.compile(
    f"{_PREFIX}(execution:{_ADDRESS}|kg:{_KEY}:{_ADDRESS}|concept:{_SLUG}:{_SLUG})"
)

log = logging.getLogger(__name__)


class Dropped(Unprocessable):
    """The map is closed, and this name is outside it."""

    def __init__(self, reason: Reason, name: str) -> None:
        super().__init__(f"{name!r:.200} has no name on the other side of the bridge ({reason}).")
        self.reason = reason


def slugify(text: str) -> str:
    return re.sub(r"[^a-z0-9._-]+", "-", text.strip().lower()).strip("-")


def concept(domain: str, term: str) -> str:
    """A class in the shared ontology."""
    if not (slugify(domain) and slugify(term)):
        raise Unprocessable(
            "The host names a concept by the ASCII letters and digits of its domain and term, "
            f"and {domain!r} or {term!r} has none. Add a spelling that has."
        )
    return f"{_PREFIX}concept:{slugify(domain)}:{slugify(term)}"


def is_hosts(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_STORED, _BEAD, _AGENT))


def to_host(name: str, domain: str = "", slug: str = "") -> str:
    """The host's name for one of our URNs. Only a memory needs a domain and a slug."""
    try:
        urn = Urn.parse(name)
    except Invalid:
        unaddressed = re.fullmatch(f"urn:agentbox:bead:{_KEY}:[^:]+", name)
        raise Dropped("malformed-local" if unaddressed else "non-canonical", name) from None
    address = content_address(str(urn).encode())
    match urn.kind:
        case "activity":
            return f"{_PREFIX}execution:{address}"
        case "thing" if urn.scope:
            return f"{_PREFIX}kg:{urn.scope}:{address}"
        case "bead":
            return f"{_PREFIX}bead:{urn.scope}:{urn.local}"
        case "agent" if urn.scope:
            return did(urn.scope)
        case "memory" if slugify(domain) and slugify(slug):
            return concept(domain, slug)
        case "memory":
            raise Dropped("missing-args", name)
        case "thing" | "agent":
            raise Dropped("missing-scope", name)
    raise Dropped("unmapped-kind", name)


class Bridge(Part):
    def __init__(self, reader: apsw.Connection, metrics: CollectorRegistry) -> None:
        self._reader = reader
        self._drops = Counter(
            "agentbox_bc20_dropped",
            "Names that could not cross to or from the host.",
            ["reason"],
            registry=metrics,
        )

    def cross(self, tx: Transaction, name: str, domain: str = "", slug: str = "") -> str:
        """Give the host's name and keep the way back. Either name may stand for one thing only."""
        theirs = to_host(name, domain, slug)
        ours = str(Urn.parse(name))
        tx.execute(f"INSERT OR IGNORE INTO urn_mappings ({_COLUMNS}) VALUES (?, ?)", (ours, theirs))
        if not tx.changes() and _stored(tx, theirs) != ours:
            raise Conflict(
                f"{ours} cannot cross as {theirs}: one of them already names something else. "
                "Give it another name."
            )
        return theirs

    def outward(self, tx: Transaction, name: str) -> str | None:
        """As `cross`, for a name that can be left out."""
        try:
            return self.cross(tx, name)
        except (Dropped, Conflict) as error:
            self._drop(error)
            return None

    def inward(self, name: str) -> str | None:
        """Our name for one of the host's."""
        if ours := _stored(self._reader, name):
            return ours
        if bead := _BEAD.fullmatch(name):
            return str(Urn("bead", bead[1], bead[2]))
        if agent := _AGENT.fullmatch(name):
            return str(Urn("agent", agent[1], "_"))
        known = name.startswith(_PREFIX)
        reason: Reason = "unmapped-kind" if known else "non-canonical"
        self._drop(Dropped("store-miss" if _STORED.fullmatch(name) else reason, name))
        return None

    @GetUrnMapping.handler
    async def _show(self, _: str, wanted: GetUrnMapping) -> UrnMapping:
        return self.mapping(wanted.urn)

    def mapping(self, name: str) -> UrnMapping:
        sql = f"SELECT {_COLUMNS} FROM urn_mappings WHERE agentbox_urn = ?1 OR visionclaw_urn = ?1"
        if (row := self._reader.execute(sql, (name.strip(),)).fetchone()) is None:
            raise NotFound("Nothing has crossed to the host under that name.")
        scope = Urn.parse(row[0]).scope
        return UrnMapping(row[0], row[1], scope and did(scope))

    def _drop(self, error: Dropped | Conflict) -> None:
        self._drops.labels(error.reason if isinstance(error, Dropped) else "collision").inc()
        log.info("%s", error)


def _stored(db: apsw.Connection, theirs: str) -> str | None:
    sql = "SELECT agentbox_urn FROM urn_mappings WHERE visionclaw_urn = ?"
    ours: str | None = db.execute(sql, (theirs,)).get
    return ours
