import io
import tarfile

import pytest

from agentbox.work.checkout import git


def snapshot(*entries):
    """Each entry is a name with bytes for a program, or with text for a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in entries:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size, member.mode = len(content), 0o6777
                archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def test_a_snapshot_keeps_links_and_the_right_to_run_and_no_other_mode(tmp_path):
    git.unpack(snapshot(("./bin/run", b"x"), ("link", "bin/run")), tmp_path)
    assert (tmp_path / "bin/run").stat().st_mode & 0o7777 == 0o755
    assert str((tmp_path / "link").readlink()) == "bin/run"
    assert (tmp_path / "link").read_bytes() == b"x"


@pytest.mark.parametrize("name", ["../out", "a/../../out", "up/out", "up/new/out", "{tmp}/out"])
def test_a_snapshot_writes_nothing_outside_its_tree(tmp_path, name):
    (into := tmp_path / "tree").mkdir()
    with pytest.raises(git.Refused):
        git.unpack(snapshot(("up", ".."), (name.format(tmp=tmp_path), b"x")), into)
    assert list(tmp_path.iterdir()) == [into]


def test_a_file_replaces_a_link_of_its_name_and_does_not_follow_it(tmp_path):
    (into := tmp_path / "tree").mkdir()
    git.unpack(snapshot(("a", "../out"), ("a", b"x")), into)
    assert (into / "a").read_bytes() == b"x"
    assert not (tmp_path / "out").exists()
