"""`task apply` merges three ways or makes a branch, and changes nothing if it cannot finish."""

import subprocess

import pytest

from agentbox.cli.work import applying
from agentbox.errors import Conflict, Invalid
from agentbox.work.checkout import patches, paths
from agentbox.work.checkout.paths import Change, Refused
from tests.support.long import long
from tests.work.checkout.random_trees import picture
from tests.work.checkout.support import commit, worked_on, write
from tests.work.support import git

LINES = "".join(f"{n}\n" for n in range(1, 10))


@pytest.fixture
def repo(tmp_path):
    return commit(tmp_path / "repo", {"a": LINES, "docs/b": "b\n"})


@long
def test_two_patches_to_nearby_lines_of_one_file_are_merged(repo):
    first = worked_on(repo, "sed -i s/3/three/ a")
    second = worked_on(repo, "sed -i s/5/five/ a; chmod +x a")
    (repo / "a").chmod(0o600)

    assert applying.apply(repo, first) == applying.apply(repo, second) == [("a", "changed")]
    assert (repo / "a").read_text() == LINES.replace("3", "three").replace("5", "five")
    assert (repo / "a").stat().st_mode & 0o777 == 0o700


@long
def test_the_users_edit_follows_a_file_that_the_patch_renames(repo):
    result = worked_on(repo, "mv a docs/c")
    write(repo, {"a": LINES + "mine\n"})
    applying.apply(repo, result)

    assert picture(repo) == {
        "docs/b": ("file", b"b\n"),
        "docs/c": ("file", f"{LINES}mine\n".encode()),
    }
    assert applying.apply(repo, result) == []


@long
def test_a_check_out_with_other_line_ends_keeps_them(repo):
    result = worked_on(repo, "sed -i s/3/three/ a")
    write(repo, {"a": LINES.replace("\n", "\r\n")})
    applying.apply(repo, result)
    assert (repo / "a").read_bytes() == LINES.replace("3", "three").replace("\n", "\r\n").encode()


@long
def test_a_conflict_changes_nothing_and_a_branch_lets_git_merge_it(repo):
    result = worked_on(repo, "sed -i s/3/three/ a; rm docs/b; touch new")
    commit(repo, {"a": LINES.replace("3", "drei")})
    write(repo, {"staged": ""})
    git(repo, "add", "staged")
    before = picture(repo), git(repo, "status", "--short")
    with pytest.raises(
        Conflict, match=r"(?s)nothing was changed: both sides changed a\..*--branch"
    ):
        applying.apply(repo, result)
    git(repo, "config", "user.name", "T")
    git(repo, "config", "user.email", "t@example.org")

    applying.apply(repo, result, branch="task")
    assert (picture(repo), git(repo, "status", "--short")) == before
    git(repo, "commit", "-qm", "Staged")
    with pytest.raises(subprocess.CalledProcessError):
        git(repo, "merge", "task")
    assert git(repo, "status", "--short") == "UU a\nD  docs/b\nA  new\n"


@long
def test_a_file_that_the_user_renamed_is_called_so_and_a_branch_brings_the_patch_to_it(repo):
    result = worked_on(repo, "sed -i s/3/three/ a")
    git(repo, "mv", "a", "moved")
    with pytest.raises(Conflict, match="changes a, which your side has renamed or removed"):
        applying.apply(repo, result)
    git(repo, "config", "user.name", "T")
    git(repo, "config", "user.email", "t@example.org")
    git(repo, "commit", "-qm", "Move")

    applying.apply(repo, result, branch="task")
    git(repo, "merge", "--no-edit", "task")
    assert (repo / "moved").read_text() == LINES.replace("3", "three")


@long
def test_each_conflict_is_named_with_its_own_cause(repo):
    result = worked_on(repo, "rm a; echo theirs > new")
    write(repo, {"a": "mine\n", "new": "mine\n"})
    with pytest.raises(
        Conflict, match="removes a, which your side has changed; both sides added new"
    ):
        applying.apply(repo, result)


@long
def test_a_branch_stores_files_as_git_add_would_and_keeps_the_users_edits_apart(repo):
    commit(repo, {".gitattributes": "docs/* text eol=crlf"})
    git(repo, "config", "user.name", "T")
    git(repo, "config", "user.email", "t@example.org")
    write(repo, {"docs/b": "b\r\nuncommitted\r\n"})
    result = worked_on(repo / "docs", "printf 'work\\r\\n' >> b")
    applying.apply(repo / "docs", result, branch="task")

    assert git(repo, "show", "--format=%s", "--numstat", "task") == "The work\n\n1\t0\tdocs/b\n"
    assert git(repo, "cat-file", "-s", "task:docs/b") == f"{len('b uncommitted work ')}\n"
    with pytest.raises(Conflict, match="exists"):
        applying.apply(repo / "docs", result, branch="task")
    with pytest.raises(Invalid, match="valid branch name"):
        applying.apply(repo / "docs", result, branch="--force")


def test_a_link_out_of_the_tree_is_shown_and_not_applied_unasked(repo):
    inside = "ln -s ../a docs/near; ln -s . here; ln -s loop loop"
    outside = "ln -s /nowhere abs; ln -s ../.. docs/up; ln -s here/.. sly; ln -s .git/config cfg"
    result = worked_on(repo, f"{inside}; {outside}")
    shown = (
        r"files: abs -> /nowhere, cfg -> \.git/config, docs/up -> \.\./\.\., sly -> here/\.\.\.\n"
    )
    with pytest.raises(Conflict, match=shown):
        applying.apply(repo, result)
    assert git(repo, "status", "--short") == ""


@long
def test_files_links_and_folders_may_swap_places_but_an_untracked_file_is_spared(repo):
    result = worked_on(repo, "mv docs x; mv a docs; mv x a")
    write(repo, {"docs/untracked": "mine"})
    with pytest.raises(Conflict, match="docs/untracked is in the way"):
        applying.apply(repo, result)
    (repo / "docs/untracked").unlink()
    assert git(repo, "status", "--short") == ""

    applying.apply(repo, result)
    assert picture(repo).keys() == {"docs", "a/b"}


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", "../out", "up/out", "GIT~1/config"])
def test_a_patch_writes_nothing_into_git_out_of_the_tree_or_through_a_link(repo, tmp_path, name):
    (repo / "up").symlink_to(tmp_path)
    with pytest.raises(Refused):
        patches.apply(repo, f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+x\n".encode())
    assert not (repo / name).exists()


def test_a_patch_that_holds_only_the_commit_of_a_nested_repository_is_refused(repo):
    commit(repo / "nested", {"file": ""})
    git(repo, "add", "nested")
    with pytest.raises(Refused, match="nested repository"):
        patches.apply(repo, git(repo, "diff", "--cached").encode())


def test_a_folder_may_take_the_place_of_a_link_that_leads_to_itself(repo):
    (repo / "loop").symlink_to("loop")
    git(repo, "add", "loop")
    (patch,) = worked_on(repo, "rm loop; mv docs loop").patches
    patches.apply(repo, patch)
    assert picture(repo).keys() == {"a", "loop/b"}


def test_some_files_of_a_patch_can_be_applied_alone(repo):
    (patch,) = worked_on(repo, "rm a; touch 'new *' 'new 2'").patches
    changes = patches.apply(repo, patch, only={"new *"})

    assert changes == [("a", "removed"), ("new *", "added"), ("new 2", "added")]
    assert picture(repo).keys() == {"a", "docs/b", "new *"}


def test_a_failure_at_any_step_of_writing_leaves_the_files_as_they_were(
    repo, tmp_path, monkeypatch
):
    def rename(source, target):
        if next(countdown) == 0:
            raise KeyboardInterrupt
        return really(source, target)

    new = tmp_path / "new"
    write(new, {"a/inside": "1", "docs": "2", "deep/er/c": "3"})
    changes = [Change(name, "removed") for name in picture(repo)]
    changes += [Change(name, "added") for name in picture(new)]
    before = picture(repo), sorted(repo.iterdir())
    really = type(repo).rename
    monkeypatch.setattr(type(repo), "rename", rename)
    for step in range(len(changes)):
        countdown = iter(range(-step, 99))
        with pytest.raises(KeyboardInterrupt):
            paths.install(repo, changes, new)
        assert (picture(repo), sorted(repo.iterdir())) == before

    paths.install(repo, changes, new)
    assert picture(repo) == picture(new)
