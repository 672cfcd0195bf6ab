"""How many bytes of the home each kind takes. All of this blocks."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from apsw import Connection

from agentbox.core.kept import Kept, bytes_on_disk, row_bytes
from agentbox.disk.own import SPARE
from agentbox.home import Home

OTHER = "other"
"""What no kind claims."""
_PAGES = """
    SELECT coalesce(tbl_name, d.name), sum(pgsize)
    FROM dbstat d LEFT JOIN sqlite_schema USING (name) WHERE aggregate = true GROUP BY 1
"""


def tables_of(db: Connection) -> dict[str, str]:
    """Each table's name as a kind lists it. A search index has tables of its own behind it."""
    tables = db.execute("SELECT name, type FROM pragma_table_list WHERE schema = 'main'")
    return {
        str(name): str(name).rpartition("_")[0] if kind == "shadow" else str(name)
        for name, kind in tables
    }


def in_database(db: Connection, kinds: Sequence[Kept], operator: str) -> Counter[str]:
    owners = {table: kind.name for kind in kinds for table in kind.tables}
    listed_as = tables_of(db)
    taken = Counter[str]()
    for table, size in db.execute(_PAGES).fetchall():
        taken[owners.get(listed_as[str(table)], OTHER)] += int(str(size))
    taken[SPARE] += db.pragma("page_count") * db.pragma("page_size") - taken.total()
    for kind in kinds:
        for table, where in kind.shares.items():
            query = f"SELECT total({row_bytes(db, table)}) FROM {table} WHERE {where}"
            share = min(int(db.execute(query, {"operator": operator}).get), taken[owners[table]])
            taken[owners[table]] -= share
            taken[kind.name] += share
    return taken


def in_blobs(db: Connection, kinds: Sequence[Kept], home: Home, operator: str) -> Counter[str]:
    sizes = {path.name: bytes_on_disk(path) for path in home.blobs.glob("*")}
    taken = Counter[str]()
    for kind in kinds:
        for (digest,) in db.execute(kind.blobs, {"operator": operator}):
            taken[kind.name] += sizes.pop(str(digest), 0)
    taken[OTHER] += sum(sizes.values())
    return taken


def in_files(kinds: Sequence[Kept], home: Home) -> Counter[str]:
    """A link at the top of the home is followed, since the operator has moved that folder."""
    patterns = [(tuple(path.split("/")), kind.name) for kind in kinds for path in kind.paths]
    taken = Counter[str]()

    def add(path: Path, names: tuple[str, ...], owner: str) -> None:
        fitting = [one for one in patterns if all(map(fnmatchcase, names, one[0]))]
        owner = next((kind for pattern, kind in fitting if len(pattern) == len(names)), owner)
        has_others_inside = any(len(pattern) > len(names) for pattern, _ in fitting)
        if has_others_inside and not path.is_symlink() and path.is_dir():
            with suppress(OSError):
                taken[owner] += path.lstat().st_blocks * 512
                for inside in path.iterdir():
                    add(inside, (*names, inside.name), owner)
        else:
            taken[owner] += bytes_on_disk(path)

    for path in set(home.path.iterdir()) - {home.database, home.blobs}:
        is_ours = any(pattern[0] == path.name for pattern, _ in patterns)
        add(path.resolve() if is_ours else path, (path.name,), OTHER)
    return taken
