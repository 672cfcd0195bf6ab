"""Writing a batch of events. It runs on the writer thread, in as few statements as it can.

Between statements the thread must win the GIL back from the event loop, so nothing here is done
row by row.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
from apsw import Connection

from agentbox.errors import AgentboxError
from agentbox.nostr import kinds
from agentbox.nostr.event import Event
from agentbox.relay.connection.reasons import Outcome
from agentbox.relay.store import deletion
from agentbox.relay.store.filter_sql import as_json
from agentbox.relay.store.index_terms import Terms

Done = Callable[[Event, Outcome | AgentboxError], object]

_COLUMNS = (
    "seq, id, place, kind, author, audience, expires_at, address, arrived_at, delivered_at, "
    "terms, body"
)
_MOST_ROWS = 256
_ID, _SORT_KEY, _ADDRESS = "unhex(value ->> 0)", "value ->> 1", "value ->> 2"
_AUTHOR, _DELETERS = "value ->> 3", "value -> 4"
_CONFLICTS = f"""
    SELECT json_group_array(CASE
        WHEN EXISTS (
            SELECT 1 FROM relay_events WHERE substr(id, 27) = substr({_ID}, 27) AND id = {_ID}
        ) THEN 'DUPLICATE'
        WHEN EXISTS (SELECT 1 FROM relay_tombstones) AND (
            EXISTS (
                SELECT 1 FROM relay_tombstones WHERE target = {_ID} AND requester IN (
                    SELECT deleter.value FROM json_each(offered.{_DELETERS}) deleter)
            ) OR EXISTS (
                SELECT 1 FROM relay_tombstones
                WHERE target IN ({_ADDRESS}, {_AUTHOR}) AND last_place >= {_SORT_KEY}
            )
        ) THEN 'DELETED'
        WHEN EXISTS (
            SELECT 1 FROM relay_events
            WHERE address = {_ADDRESS} AND (place, {_ID}) > ({_SORT_KEY}, id)
        ) THEN 'SUPERSEDED'
    END) FROM (SELECT value FROM jsonb_each(?) ORDER BY key) offered
"""
_INDEX = """
    INSERT OR IGNORE INTO relay_terms (term, place, seq, kind, author, audience, expires_at)
    SELECT value, place, seq, kind, author, audience, expires_at
    FROM relay_events, json_each(terms) WHERE seq > (SELECT indexed FROM relay_state);
    UPDATE relay_state SET indexed = max(indexed, coalesce((SELECT max(seq) FROM relay_events), 0))
"""


class Entry(msgspec.Struct, gc=False):
    """An event on its way to the disk."""

    event: Event
    body: bytes
    seq: int
    address: int | None
    claims: tuple[str, int, int | None, int, list[int]]
    """What `_CONFLICTS` reads."""
    row: tuple[Any, ...]
    """The values of `_COLUMNS`."""
    done: Done
    vanishes: bool = False
    outcome: Outcome = Outcome.STORED


def write(sql: Connection, entries: Sequence[Entry], hashes: Terms) -> None:
    """Store what may be stored, as if one at a time, and give each entry its outcome."""
    for run in _independent_runs(entries):
        conflicts = sql.execute(_CONFLICTS, (as_json([entry.claims for entry in run]),)).get
        fresh = []
        for entry, conflict in zip(run, msgspec.json.decode(conflicts), strict=True):
            if conflict is None:
                fresh.append(entry)
            else:
                entry.outcome = Outcome[conflict]
        _insert(sql, fresh)
        if (last := run[-1]).outcome is not Outcome.STORED:
            continue
        if last.event.kind == kinds.DELETION:
            deletion.delete(sql, hashes, last.event)
        elif last.vanishes:
            index(sql)
            deletion.vanish(sql, hashes, last.event, last.seq)


def index(sql: Connection) -> None:
    """Bring relay_terms up to date."""
    sql.execute(_INDEX)


def _independent_runs(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Within a run no event can affect another, apart from the last one's deletions."""
    run: list[Entry] = []
    seen: set[int | str] = set()
    for entry in entries:
        identity = entry.event.id if entry.address is None else entry.address
        if identity in seen:
            yield run
            run = []
            seen = set()
        run.append(entry)
        seen.add(identity)
        if entry.vanishes or entry.event.kind == kinds.DELETION:
            yield run
            run = []
            seen = set()
    if run:
        yield run


def _insert(sql: Connection, entries: list[Entry]) -> None:
    if addresses := [entry.address for entry in entries if entry.address is not None]:
        sql.execute(
            "DELETE FROM relay_events WHERE address IN (SELECT value FROM json_each(?))",
            (as_json(addresses),),
        )
    while entries:
        # Powers of two, so that a few prepared statements serve every size of batch.
        count = min(1 << len(entries).bit_length() - 1, _MOST_ROWS)
        values: list[Any] = []
        for entry in entries[:count]:
            values += entry.row
        sql.execute(_insert_sql(count), values)
        entries = entries[count:]


@cache
def _insert_sql(rows: int) -> str:
    row = f"({','.join('?' for _ in _COLUMNS.split(','))})"
    return f"INSERT OR FAIL INTO relay_events ({_COLUMNS}) VALUES {','.join([row] * rows)}"
