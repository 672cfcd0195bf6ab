import asyncio

import apsw
import pytest

from agentbox.errors import Conflict, StorageFull, Unavailable
from agentbox.storage.connection import check_pages, opened
from agentbox.storage.database import Database
from agentbox.storage.migrate import FORMAT_VERSION, migrate


@pytest.fixture
async def db(tmp_path):
    db = Database(tmp_path / "test.db")
    await db.write(lambda tx: tx.execute("CREATE TABLE t (x)"))
    yield db
    await db.close()


def insert(value, effects=None):
    def write(tx):
        tx.execute("INSERT INTO t VALUES (?)", (value,))
        if effects is not None:
            tx.after_commit(lambda: effects.append(value))
        if value == "bad":
            raise KeyError(value)

    return write


@pytest.mark.parametrize("heavy", [False, True])
async def test_a_write_that_fails_loses_its_own_changes_and_effects_only(db, heavy):
    effects = []
    writes = [db.write(insert(value, effects), heavy=heavy) for value in ("a", "bad", "b")]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(result) for result in results] == [type(None), KeyError, type(None)]
    assert await db.query("SELECT x FROM t") == [("a",), ("b",)]
    assert effects == ["a", "b"]


async def test_a_write_happens_even_if_its_caller_gives_up(db):
    db.write(insert("kept")).cancel()
    await db.write(insert("next"))
    assert await db.query("SELECT x FROM t") == [("kept",), ("next",)]


async def test_a_full_disk_is_named_and_writing_resumes_once_there_is_room(db):
    await db.write(lambda tx: tx.pragma("max_page_count", 1))
    with pytest.raises(StorageFull):
        await db.write(insert(bytes(1 << 20)))
    await db.write(lambda tx: tx.pragma("max_page_count", 1 << 20))
    await db.write(insert("after"))
    assert await db.query("SELECT x FROM t") == [("after",)]


async def test_a_long_query_leaves_the_event_loop_free(db):
    count = (
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 500000) SELECT count() FROM n"
    )
    query = asyncio.create_task(db.query(count))
    await asyncio.sleep(0)
    assert not query.done()
    assert await query == [(500000,)]


async def test_a_newer_storage_format_is_refused_and_left_alone(tmp_path):
    with apsw.Connection(str(path := tmp_path / "newer.db")) as newer:
        newer.pragma("user_version", FORMAT_VERSION + 1)
    before = path.read_bytes()
    with pytest.raises(Conflict, match="Upgrade agentbox"):
        Database(path)
    assert path.read_bytes() == before


async def test_a_file_that_is_no_database_is_named(tmp_path):
    (path := tmp_path / "broken.db").write_text("not a database, but long enough to look like one")
    with pytest.raises(Unavailable, match="backup"):
        Database(path)


async def test_a_large_database_with_no_log_gets_a_right_checksum_on_every_page(tmp_path):
    """A restored backup of storage format 1 is such a database."""
    path = tmp_path / "agentbox.db"
    path.touch()
    with opened(path) as old:
        migrate(old, to=1)
        old.execute("CREATE TABLE filler (text TEXT)")
        with old:
            old.executemany("INSERT INTO filler (text) VALUES (?)", [("x" * 3000,)] * 3000)
    await Database(path).close()
    with opened(path) as upgraded:
        check_pages(upgraded)
        assert upgraded.pragma("checksum_verification") == "1"
