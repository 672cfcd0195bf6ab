"""Whatever a box stores is of some kind, which says how it is measured and freed."""

import os
import re
from pathlib import Path

import agentbox
from agentbox.api.disk import GetDiskUse
from agentbox.disk.measuring import tables_of
from agentbox.disk.operations import Disk
from agentbox.home import Home
from agentbox.storage.connection import opened
from tests.disk.support import use

CURE = "List it in the `kept.py` of the package that stores it."
SOURCES = {path: path.read_text() for path in Path(agentbox.__path__[0]).rglob("*.py")}


def test_every_table_and_every_path_in_the_home_belongs_to_one_kind(box):
    [kinds] = [part.kinds() for part in box.parts.parts if isinstance(part, Disk)]
    with opened(box.home.database) as db:
        tables = set(tables_of(db).values())
    assert sorted(table for kind in kinds for table in kind.tables) == sorted(tables), CURE

    properties = [name for name, value in vars(Home).items() if isinstance(value, property)]
    names = {getattr(box.home, name).name for name in properties}
    names |= {*re.findall(r'(?:home\.path|self\._home) / "([^"/]+)"', "".join(SOURCES.values()))}
    claimed = {path.partition("/")[0] for kind in kinds for path in kind.paths}
    assert names - claimed == {box.home.database.name, box.home.blobs.name}, CURE
    assert use(box)["other"] == 0
    assert all(kind.how_to_free for kind in box.call(GetDiskUse()).kinds)


def test_only_code_whose_blobs_some_kind_counts_keeps_any():
    keepers = {path.parent.name for path, text in SOURCES.items() if "blobs.keep(" in text}
    assert keepers == {"pod", "artifacts", "blossom", "skills", "kernels"}, CURE


def test_the_kinds_add_up_to_the_home_and_a_linked_project_is_no_part_of_it(box, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "large").write_bytes(os.urandom(3_000_000))
    (box.home.workspaces / "assistant").mkdir(parents=True)
    (box.home.workspaces / "assistant" / "own").write_bytes(os.urandom(500_000))
    (box.home.workspaces / "coder").symlink_to(project)
    (box.home.path / "my backup").write_bytes(os.urandom(100_000))
    body, kind = os.urandom(2_000_000), {"Content-Type": "application/octet-stream"}
    box.http("PUT", box.pod + "film", box.operator, body, kind).raise_for_status()

    found = use(box)
    sizes = [round(found[name], -5) for name in ("workspaces", "other", "pods")]
    assert sizes == [500_000, 100_000, 2_000_000]
    really = sum(path.lstat().st_blocks * 512 for path in box.home.path.rglob("*"))
    assert abs(sum(found.values()) - really) < 100_000
