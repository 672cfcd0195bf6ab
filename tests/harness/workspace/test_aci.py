import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.api import harness as api
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound
from agentbox.harness.child.search import glob_pattern
from agentbox.harness.workspace.files import Workspace


def test_a_file_is_made_edited_and_viewed_a_page_at_a_time(agent):
    agent(api.AciEditFile("src/new/long.txt", 1, 0, "\n".join(map(str, range(1, 201)))))
    edit = agent(api.AciEditFile("src/new/long.txt", 2, 3, "two"))
    assert edit.diff.endswith("@@ -1,6 +1,5 @@\n 1\n-2\n-3\n+two\n 4\n 5\n 6\n")

    page = agent(api.AciViewFile("src/new/long.txt", max_lines=999))
    assert (len(page.content.splitlines()), page.total_lines, page.truncated) == (150, 199, True)
    assert agent(api.AciViewFile("src/new/long.txt", 199)) == api.FileView("200\n", 199, False)
    assert agent(api.AciEditFile("src/new/long.txt", 199, 200, "x")) == api.FileEdit("", "oob", 199)
    assert agent.value("open('src/new/long.txt').read(6)") == r"'1\ntwo\n'"


def test_an_edit_keeps_the_files_mode_mark_line_ends_and_other_bytes(agent):
    (file := agent.workspace / "windows.txt").write_bytes(b"\xef\xbb\xbfa\r\ncaf\xe9\r\nc")
    file.chmod(0o750)
    agent(api.AciEditFile("windows.txt", 1, 1, "x\ny\r\n"))
    assert file.read_bytes() == b"\xef\xbb\xbfx\r\ny\r\ncaf\xe9\r\nc"
    assert file.stat().st_mode & 0o777 == 0o750
    assert agent(api.AciViewFile("windows.txt", 1, 2)).content == "x\ny\n"


@settings(max_examples=40)
@given(st.lists(st.sampled_from("ab ")), st.lists(st.sampled_from("bc"), min_size=1), st.data())
def test_git_can_apply_the_diff_of_any_edit(tmp_path_factory, old, new, data):
    start = data.draw(st.integers(0, len(old)))
    end = data.draw(st.integers(start, len(old)))
    root, text = tmp_path_factory.mktemp("edit"), "".join(f"{line}\n" for line in old)
    (root / "f").write_text(text)
    edit = Workspace(root, root.parent / "home").edit(
        api.AciEditFile("f", start + 1, end, "\n".join(new))
    )
    assert (root / "f").read_text().splitlines() == old[:start] + new + old[end:]
    undo = ["git", "apply", "--reverse", "--unidiff-zero"]
    subprocess.run(undo, input=edit.diff.encode(), cwd=root, check=True)
    assert (root / "f").read_text() == text


def test_no_path_or_link_leads_out_of_the_workspace(agent):
    keys = agent.box.home.keys
    (agent.workspace / "keys").symlink_to(keys)
    (agent.workspace / "key").symlink_to(keys / "operator.nsec")
    (agent.workspace / "dangling").symlink_to(keys / "planted")
    before = {path: path.read_bytes() for path in keys.iterdir()}
    for path in ("key", "keys/operator.nsec", "keys/a/b", "dangling", "../../keys/x", f"{keys}/x"):
        for operation in (api.AciViewFile(path), api.AciEditFile(path, 1, 0, "x")):
            with pytest.raises(Forbidden, match="out of your workspace"):
                agent(operation)
    assert agent(api.AciSearchRepo("nsec1")).hits == []
    assert {path: path.read_bytes() for path in keys.iterdir()} == before


def test_a_workspace_that_is_a_project_holding_the_home_still_hides_it(new_agent, tmp_path):
    agent = new_agent()
    agent.workspace.rmdir()
    agent.workspace.symlink_to(tmp_path)
    (tmp_path / "README").write_text("hello")
    key = f"{agent.box.home.path.name}/keys/operator.nsec"
    assert agent(api.AciViewFile("README")).content == "hello"
    assert agent.value("open('README').read()") == "'hello'"
    assert agent.cell(f"open({key!r})").exception.type in ("PermissionError", "FileNotFoundError")
    with pytest.raises(Forbidden):
        agent(api.AciViewFile(key))
    assert agent(api.AciEditFile("README", 1, 1, "changed")).exit_kind == "ok"
    with pytest.raises(Forbidden, match="Use another folder"):
        agent(api.AciEditFile("aiohttp.py", 1, 0, "x"))


def test_what_is_not_a_text_file_is_refused_with_its_cause(agent):
    os.mkfifo(agent.workspace / "fifo")
    (agent.workspace / "binary").write_bytes(b"\0\1")
    (agent.workspace / "loop").symlink_to("loop")
    causes = {"fifo": "plain", ".": "plain", "binary": "binary", "loop": "links", "a\0": "NUL"}
    for path, cause in (causes | {"x" * 300: "too long", "binary/x": "Not a directory"}).items():
        for operation in (api.AciViewFile(path), api.AciEditFile(path, 1, 0, "x")):
            with pytest.raises(Invalid, match=cause):
                agent(operation)
    with pytest.raises(NotFound):
        agent(api.AciEditFile("absent", 1, 1, "x"))


def test_search_counts_every_match_and_returns_the_first(other):
    (other.workspace / "pkg").mkdir()
    (other.workspace / "pkg/a.py").write_bytes(b"def one():\r\n    pass\r\ndef two():\r\n")
    (other.workspace / "notes.md").write_text("def three():\n")
    found = other(api.AciSearchRepo(r"^def \w+\(\):$", "*.py", max_results=1))
    assert found == api.Hits([api.Hit("pkg/a.py", 1, "def one():")], 2, truncated=True)
    with pytest.raises(Invalid, match="no regular expression"):
        other(api.AciSearchRepo("("))


@pytest.mark.parametrize(
    ("glob", "matched"),
    [("**", "a.py s/a.py s/t/b.md"), ("*.py", "a.py s/a.py"), ("s/**/*.py", "s/a.py"),
     ("./*.py", "a.py"), ("s/", "s/a.py s/t/b.md"), ("t", "s/t/b.md")],
)  # fmt: skip
def test_a_glob_without_a_slash_matches_at_any_depth(glob, matched):
    paths = ["a.py", "s/a.py", "s/t/b.md"]
    assert list(filter(glob_pattern(glob).fullmatch, paths)) == matched.split()


def test_only_listed_test_commands_run_and_with_no_shell(other):
    test = "import unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(1, 2)"
    other(api.AciEditFile("test_it.py", 1, 0, test))
    run = other(api.AciRunTests("python -m unittest test_it ; touch shell"))
    assert run.exit_code == 1 and "1 != 2" in run.stderr
    assert not (other.workspace / "shell").exists()
    assert other(api.GetTrace(run.trace_urn)).outcome == "exception"
    assert other(api.AciRunTests("python -m unittest", timeout_s=0.001)).exit_code == -1
    with pytest.raises(Forbidden, match="must start with one of: pytest"):
        other(api.AciRunTests("python -c 1"))


def test_a_piece_of_work_is_submitted_once(agent, other):
    first = agent(api.AciSubmit("Fixed the parser."))
    assert agent(api.GetSubmission(first.receipt_urn)) == first
    with pytest.raises(NotFound):
        other(api.GetSubmission(first.receipt_urn))
    with pytest.raises(Conflict, match="already submitted"):
        agent(api.AciSubmit("Again."))
    agent(api.AciEditFile("more.txt", 1, 0, "x"))
    assert agent(api.AciSubmit("More.")).session_urn != first.session_urn
