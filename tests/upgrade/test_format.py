"""The storage format only moves forward, and a migration is whole or not begun."""

import shutil
import signal
import sys
from contextlib import ExitStack, closing
from hashlib import sha256

import apsw
import pytest

from tests.relay.client import Peer
from tests.soak import clock
from tests.support.box import eventually
from tests.support.long import long
from tests.upgrade import crashes
from tests.upgrade.boxes import CURRENT, RELEASE, ROOT, Box, git, reserve_port
from tests.upgrade.checks import assert_whole

KILLS = 12

pytestmark = pytest.mark.timeout(600)


def database(box):
    """The box's code has been imported, so this connection keeps the pages' checksums right."""
    return closing(apsw.Connection(str(box.path / "agentbox.db")))


def shape(box):
    """The format, the schema and the size of each table. Rows may hold the time of migration."""
    with database(box) as db:
        assert db.pragma("integrity_check") == "ok"
        schema = db.execute("SELECT name, type, sql FROM sqlite_schema ORDER BY name").fetchall()
        tables = [name for name, kind, _ in schema if kind == "table"]
        sizes = {name: db.execute(f'SELECT count(*) FROM "{name}"').get for name in tables}
        return db.pragma("user_version"), db.reserve_bytes(), schema, sizes


def files(box):
    paths = [path for path in box.path.rglob("*") if path.is_file()]
    return {str(path.relative_to(box.path)): sha256(path.read_bytes()).digest() for path in paths}


def test_the_released_migration_is_unchanged():
    """A home of format 1 never runs it again, so a change would part old homes from new ones."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs the repository's history")
    folder = f"{RELEASE}:agentbox/storage/migrations/0001"
    names = git(ROOT, "ls-tree", "--name-only", folder).decode().split()
    released = {name: git(ROOT, "show", f"{folder}/{name}") for name in names}
    current = {path.name: path.read_bytes() for path in ROOT.glob("agentbox/**/migrations/0001/*")}
    assert current == released


@pytest.mark.parametrize("log", ["live", "checkpointed"])
@long
def test_a_migration_that_is_killed_at_any_point_loses_nothing(old, tmp_path, log):
    before = old.alice.copied(CURRENT, tmp_path / "before")
    if log == "checkpointed":  # As a clean stop leaves it.
        with database(before) as db:
            db.pragma("wal_checkpoint", "truncate")
    undisturbed = before.copied(CURRENT, tmp_path / "undisturbed")
    points, expected = crashes.migrate(undisturbed), shape(undisturbed)

    kills = []
    for point in crashes.choose(points, KILLS, log):
        alice = before.copied(CURRENT, tmp_path / "alice")
        kills.append(crashes.kill_migration(alice, point))
        alice.cli("init")
        assert shape(alice) == expected, point
        try:
            assert_whole(alice.start(), old)
        finally:
            alice.stop()
        shutil.rmtree(alice.path)
    # Commits are batched, so a run may end a write or two before the last point.
    assert sum(kills) > len(kills) / 2


@long
def test_each_old_conversation_ends_with_one_summary_after_a_days_silence(
    old, tmp_path, skip_ahead
):
    def summaries():
        events = Peer(alice.relay, alice.operator).query({"kinds": [30840]})
        text = "".join(event["content"] for event in events)
        return [text.count(f"It began: {words}") for words in ("apples", "pears")]

    later = clock.Clock(tmp_path / "clock")
    later.jump(25 * 3600)
    skip_ahead(25 * 3600)
    command = [sys.executable, "-P", clock.__file__, later.path]
    alice = old.alice.copied(command, tmp_path / "alice")
    try:
        alice.start()
        eventually(lambda: summaries() == [1, 1])
        pages = "".join(alice.read(path).text for path in alice.documents("/sessions/listener/"))
        assert "Heard apples" in pages
        assert "Heard pears" in pages
    finally:
        alice.stop()


@pytest.mark.parametrize("lost", ["agentbox.db-wal", "agentbox.db-*"])
@long
def test_the_first_upgrade_refuses_a_database_that_has_lost_its_log(release, tmp_path, lost):
    with ExitStack() as stack:
        box = Box.new(release, tmp_path / "box", reserve_port(stack))
        stack.callback(box.stop, signal.SIGKILL)
        box.start().restart()
        # Without the log's index, only a blob shows the loss.
        box.put("/file", b"a" * (9 if lost.endswith("wal") else 500_000), "text/plain")
    for file in box.path.glob(lost):
        file.unlink()
    box.command = CURRENT
    for _ in range(2):
        assert "its log is lost" in box.cli("init", fails=True)
    box.cli("repair")
    box.cli("init")


@long
def test_the_release_refuses_a_newer_home_and_its_backup_and_changes_nothing(
    old, release, tmp_path
):
    alice = old.alice.copied(CURRENT, tmp_path / "alice")
    alice.cli("init")
    alice.cli("backup", backup := tmp_path / "newer.backup")
    with database(alice) as db:  # Closing it also removes the empty log, as any opener would.
        assert db.pragma("user_version") > 1
    before, alice.command = files(alice), release

    assert "Upgrade agentbox" in alice.cli("up", "--port", alice.port, fails=True)
    assert files(alice) == before
    elsewhere = alice.moved(release, tmp_path / "elsewhere")
    assert elsewhere.cli("restore", backup, fails=True)
    assert set(files(elsewhere)) <= {"agentbox.lock"}
