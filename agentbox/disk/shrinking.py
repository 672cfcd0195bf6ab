"""Giving the database's free space back to the file system, a little in each write."""

import asyncio

from agentbox.core.core import Core
from agentbox.core.kept import bytes_on_disk
from agentbox.storage.database import Database, Transaction

_PAGES_AT_ONCE = 256
_TRIES_AT_THE_LOG = 5
_SEARCH_INDEXES = "SELECT name FROM pragma_table_list WHERE type = 'virtual'"


def database_bytes(core: Core) -> int:
    return sum(
        bytes_on_disk(file.resolve()) for file in (core.home.database, core.home.database_log)
    )


def spare_bytes(core: Core) -> int:
    reader = core.db.reader
    free: int = reader.pragma("freelist_count") * reader.pragma("page_size")
    return free + bytes_on_disk(core.home.database_log)


async def merge_search_indexes(db: Database) -> None:
    """A search index keeps a deleted text's words until its segments are merged."""
    for (index,) in await db.query(_SEARCH_INDEXES):
        # A negative size begins a merge of all segments, and a positive one goes on with it.
        # https://sqlite.org/fts5.html#the_merge_command
        pages = -_PAGES_AT_ONCE
        while await _merge(db, index, pages):
            pages = _PAGES_AT_ONCE


async def _merge(db: Database, index: str, pages: int) -> bool:
    def merge(tx: Transaction) -> bool:
        before = tx.total_changes()
        tx.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', ?)", (pages,))
        return tx.total_changes() - before >= 2

    return await db.write(merge, heavy=True)


async def give_back(core: Core) -> bool:
    """Whether the log was emptied too, which a long read such as a backup's prevents."""

    def cut_free_pages(tx: Transaction) -> bool:
        before = tx.pragma("freelist_count")
        tx.execute(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})").fetchall()
        return bool(0 < tx.pragma("freelist_count") < before)

    while await core.db.write(cut_free_pages, heavy=True):
        await asyncio.sleep(0.005)  # Others get the writer too.
    for _ in range(_TRIES_AT_THE_LOG):
        if await core.db.empty_log():
            return True
        await asyncio.sleep(0.2)
    return False
