import subprocess

from agentbox.api.disk import GetDiskUse, Prune
from agentbox.storage.checks import known_blobs
from agentbox.storage.connection import opened

DAY = 86400


def prune(box, *kinds, **options):
    """How many items of each kind went, or would."""
    pruned = box.call(Prune(kinds=kinds, confirm=True, **options))
    assert not [kind.error for kind in pruned.kinds if kind.error]
    return {kind.name: kind.items for kind in pruned.kinds if kind.items}


def prune_all(box, **options):
    """All that may go, from the least age that is allowed."""
    working = ("file-copies", "runs", "guest-workspaces", "uploads", "traces", "approvals")
    return prune(box, *working, stored=True, evidence=True, older_than=3600, **options)


def later(box, skip_ahead, days):
    """The daily pruning then leaves the box to the test."""
    box.stop()
    skip_ahead(days * DAY)
    box.start()


def use(box):
    return {kind.name: kind.bytes for kind in box.call(GetDiskUse()).kinds}


def count(box, rows):
    with opened(box.home.database) as db:
        return db.execute(f"SELECT count(*) FROM {rows}").get


def blobs(box):
    with opened(box.home.database) as db:
        return known_blobs(db)


def files_with(box, words):
    """Any that holds these bytes, be it in a free page or in the database's log."""
    files = [path for path in box.home.path.rglob("*") if path.is_file()]
    return [path.name for path in files if words in _read(path)]


def _read(path):
    """By another process, since closing the database's file would drop a threaded box's locks."""
    return subprocess.run(["cat", path], capture_output=True).stdout
