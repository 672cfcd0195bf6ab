"""What memory and its index keep."""

from functools import partial

from apsw import Connection

from agentbox.core.core import Core
from agentbox.core.kept import Kept, Pruning
from agentbox.identity.rights import Role
from agentbox.recall import tables
from agentbox.recall.index import Index
from agentbox.recall.origins import Reader

_CATCH_UP_SECONDS = 60
_SHELVES = f"SELECT id FROM memory_namespaces WHERE owner = '{tables.OWNER}'"


def kept(index: Index) -> list[Kept]:
    return [
        Kept(
            name="recall",
            worth="working",
            holds="The search index of memories, notes and conversations",
            tables=("recall_sources", "recall_passages", "memory_index", "memory_vectors"),
            shares={"memory_entries": f"namespace IN ({_SHELVES})"},
            free=partial(_free_shelves, index),
            days=0,
            takes_an_age=False,
            advice="Shrinks with those, and goes with its agent or guest",
        ),
        Kept(
            name="memories",
            worth="stored",
            holds="What agents remember",
            tables=("memory_namespaces", "memory_entries"),
            advice="`agentbox memory rm`",
        ),
    ]


async def _free_shelves(index: Index, pruning: Pruning) -> None:
    """Each source goes whole, so a shelf whose reader comes back only lists again."""
    core = pruning.core

    def remove_passages(tx: Connection, source: int) -> None:
        theirs = "FROM memory_entries WHERE id IN (SELECT id FROM recall_passages WHERE source = ?)"
        size = f"SELECT total(octet_length(terms) + octet_length(value)) {theirs}"
        pruning.row_bytes += int(tx.execute(size, (source,)).get)
        pruning.change(tx, f"DELETE {theirs}", (source,))

    for name, shelf_id in tables.shelves(core.db.reader).items():
        reader = Reader(*name.split(" "))
        shelf = index.open_shelf(reader)
        if _has_left(core, reader):
            await pruning.rows("recall_sources", "shelf = :shelf", remove_passages, shelf=shelf_id)
            if shelf:
                shelf.note_new_rights()
        elif shelf and shelf.is_behind and not pruning.dry_run:
            await shelf.catch_up(_CATCH_UP_SECONDS)  # It may hold words that were just deleted.


def _has_left(core: Core, reader: Reader) -> bool:
    if reader.key != core.operator and core.agent_name(reader.key) is None:
        return True
    if not reader.guest:
        return False
    start = reader.guest.split(":")[1]
    theirs = [one for role in Role for one in core.grants.ever(role) if one.key.startswith(start)]
    return core.grants.have_ended(theirs)
