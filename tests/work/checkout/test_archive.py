"""A snapshot is an ordinary tar.gz, and any tar.gz is unpacked with care."""

import gzip
import io
import random
import subprocess
import tarfile

import pytest

from agentbox.work.checkout import archive, workspace
from agentbox.work.checkout.paths import Refused, files_in
from agentbox.work.checkout.unpacking import unpack
from tests.work.checkout.random_trees import grow, picture
from tests.work.checkout.support import entries, write
from tests.work.support import git, packed


def by_tarfile(*members, form=tarfile.PAX_FORMAT):
    """Each is a name with bytes for a program, or with text for a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", format=form) as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                tar.addfile(member)
            else:
                member.size, member.mode = len(content), 0o6777
                tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def into(tmp_path):
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


@pytest.mark.parametrize("seed", range(2))
def test_tar_and_tarfile_read_a_snapshot_and_git_finds_its_check_out_sound(tmp_path, into, seed):
    repo = grow(tmp_path / "repo", seed)
    snapshot = packed(repo)
    subprocess.run(["tar", "xz"], input=snapshot, cwd=into, check=True)
    assert picture(into) == picture(repo)
    with tarfile.open(fileobj=io.BytesIO(snapshot), mode="r|gz") as tar:
        assert {member.name for member in tar} == picture(repo).keys()

    (folder := tmp_path / "workspace").mkdir()
    workspace.check_out(folder, entries(snapshot), b"")
    assert git(folder, "diff-index", "HEAD") == git(folder, "status", "--short") == ""
    git(folder, "fsck", "--full")
    git(folder, "verify-pack", ".git/objects/pack/pack-input.idx")


@pytest.mark.parametrize("form", ["gnu", "posix"])
def test_what_tar_packed_is_unpacked_alike(tmp_path, into, form):
    repo = grow(tmp_path / "repo", 5)
    command = ["tar", "cz", f"--format={form}", "."]
    unpack(entries(subprocess.run(command, cwd=repo, capture_output=True).stdout), into)
    assert picture(into) == picture(repo)
    assert not (into / ".git").exists()


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.PAX_FORMAT])
def test_a_snapshot_keeps_links_and_the_right_to_run_and_no_other_mode(into, form):
    name = "é" * 40 + "/" + "run" * 20
    unpack(entries(by_tarfile((f"./{name}", b"x"), ("link", "a/b"), form=form)), into)
    assert picture(into) == {name: ("program", b"x"), "link": ("link", "a/b")}
    assert (into / name).stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("name", ["../out", "a/../../out", "up/out", "up/new/out", "{tmp}/out"])
def test_a_snapshot_writes_nothing_outside_its_tree(tmp_path, into, name):
    with pytest.raises(Refused):
        unpack(entries(by_tarfile(("up", ".."), (name.format(tmp=tmp_path), b"x"))), into)
    assert list(tmp_path.iterdir()) == [into]


def test_a_file_replaces_a_link_of_its_name_and_does_not_follow_it(tmp_path, into):
    unpack(entries(by_tarfile(("a", "../out"), ("a", b"x"))), into)
    assert (into / "a").read_bytes() == b"x"
    assert not (tmp_path / "out").exists()


def test_a_damaged_tar_is_read_or_refused_and_nothing_else():
    rng = random.Random(1)
    whole = gzip.decompress(by_tarfile(("é" * 99, b"text"), ("link", "t" * 150)))
    refused = 0
    for _ in range(500):
        data = bytearray(whole[: rng.randrange(1, 8000)])
        data[rng.randrange(min(len(data), 4000))] = rng.randrange(256)
        zipped = gzip.compress(data, 1)
        try:
            for entry in entries(zipped[: rng.choice([None, None, rng.randrange(len(zipped))])]):
                assert len(b"".join(entry.content)) == entry.size
        except Refused:
            refused += 1
    assert 100 < refused < 500


def test_a_snapshot_that_claims_too_much_is_refused_before_anything_is_written(into):
    member = tarfile.TarInfo("huge")
    member.size = 3 << 30
    with pytest.raises(Refused, match="2 GiB"):
        unpack(entries(gzip.compress(member.tobuf())), into)
    assert not list(into.iterdir())


@pytest.mark.parametrize("name", ["small/50", "large", "new"])
def test_an_edit_changes_a_few_pieces_wherever_it_is(into, name):
    def pieces():
        return set(archive.pack(into, sorted(files_in(into))))

    rng = random.Random(2)
    write(into, {f"small/{n}": rng.randbytes(30_000) for n in range(150)})
    write(into, {"large": rng.randbytes(10_000_000)})
    before = pieces()
    old = (into / name).read_bytes() if name != "new" else b""
    write(into, {name: old[:999] + b"One more line.\n" + old[999:]})

    assert sum(map(len, pieces() - before)) < 3 * archive.LARGEST_CUT
