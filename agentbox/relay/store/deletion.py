"""Carrying out deletion requests (NIP-09) and requests to vanish (NIP-62), on the writer."""

from apsw import Connection

from agentbox.nostr.event import Event, decode
from agentbox.nostr.keys import HEX_32
from agentbox.nostr.kinds import GIFT_WRAP, deleters
from agentbox.relay.store.index_terms import Terms, last_sort_key

BY_ID = "substr(id, 27) = substr(?1, 27) AND id = ?1"
_ALWAYS = last_sort_key(2**63)
_ADD_TOMBSTONE = """
    INSERT INTO relay_tombstones (target, requester, last_place) VALUES (?, ?, ?)
    ON CONFLICT DO UPDATE SET last_place = max(last_place, excluded.last_place)
"""
_EVENTS_WITH_TERM = "SELECT seq FROM relay_terms WHERE term = ?1 AND place <= ?2"


def delete(sql: Connection, hashes: Terms, request: Event) -> None:
    """Targets may still be on their way, so each leaves a tombstone whether it is here or not."""
    requester = hashes.author(request.pubkey)
    until = last_sort_key(request.created_at)
    for id in map(bytes.fromhex, filter(HEX_32.fullmatch, request.values("e"))):
        sql.execute(_ADD_TOMBSTONE, (id, requester, _ALWAYS))
        body = sql.execute(f"SELECT body FROM relay_events WHERE {BY_ID}", (id,)).get
        if body is not None and request.pubkey in deleters(decode(body)):
            sql.execute(f"DELETE FROM relay_events WHERE {BY_ID}", (id,))
    for value in request.values("a"):
        kind, _, rest = value.partition(":")
        pubkey, _, name = rest.partition(":")
        if pubkey == request.pubkey:
            address = hashes.address(f"{kind}:{pubkey}:{name}")
            sql.execute(_ADD_TOMBSTONE, (address, requester, until))
            sql.execute(
                "DELETE FROM relay_events WHERE address = ? AND place <= ?", (address, until)
            )


def vanish(sql: Connection, hashes: Terms, request: Event, seq: int) -> None:
    """Needs the index to be complete. The request itself stays, as the record of what happened."""
    author = hashes.author(request.pubkey)
    until = last_sort_key(request.created_at)
    sql.execute(_ADD_TOMBSTONE, (author, author, until))
    sql.execute(
        f"DELETE FROM relay_events WHERE seq IN ({_EVENTS_WITH_TERM}) AND seq != ?3",
        (author, until, seq),
    )
    # Wraps are backdated, so a tombstone by date would also turn away the next two days' mail.
    wraps = f"FROM relay_events WHERE seq IN ({_EVENTS_WITH_TERM} AND kind = {GIFT_WRAP})"
    addressed = hashes.tag("p", request.pubkey)
    sql.execute(
        "INSERT OR IGNORE INTO relay_tombstones (target, requester, last_place) "
        f"SELECT id, ?3, {_ALWAYS} {wraps}",
        (addressed, until, author),
    )
    sql.execute(f"DELETE {wraps}", (addressed, until))
