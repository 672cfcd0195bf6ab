"""What a requester types, and is told, from setting a check up to applying the patch."""

import shutil
import subprocess

import pytest

from agentbox.api.governance import ListApprovals
from agentbox.api.work_spaces import SetCheck
from agentbox.cli.work import check_command, snapshot
from agentbox.config.work import CheckSettings
from agentbox.errors import Invalid
from agentbox.work.checking.reports import Report
from agentbox.work.checking.run import Run
from agentbox.work.checking.verdict import Evidence, held_to, judge
from tests.support.box import eventually
from tests.support.long import long
from tests.work.checkout.support import commit
from tests.work.support import RIGHT, git, post_repo, scripted, until

CASES = "t.py::test_ordinal[13]", "t.py::test_ordinal[113]"


def run_of(tests):
    return Run(1, Report(tests=tests))


def after_fixing_one_case(request, failing=CASES[1]):
    before = run_of({CASES[0]: "failed", failing: "failed"})
    after = run_of({CASES[0]: "passed", failing: "failed"})
    return held_to(request, judge(Evidence([before], [after])))


@pytest.mark.parametrize(
    ("request_", "failing", "is_required"),
    [
        ("Make `test_ordinal` pass.", CASES[1], True),
        ("FAILED t.py::test_ordinal[113] - AssertionError", CASES[1], True),
        ("FAILED t.py::test_ordinal[13] - AssertionError", CASES[1], False),
        ("Make test_ordinalize pass", CASES[1], False),
        ("Fix the ordinals in t.py", CASES[1], False),
        ("TestParse fails", "example.org/dates::TestParse", True),
        ("Read a plus as a space", "a.test.js::plus", False),
        ("See a.test.js::plus.", "a.test.js::plus", True),
        ("See a.test.js::plusses", "a.test.js::plus", False),
    ],
)
def test_a_patch_is_unproven_while_a_test_that_the_task_names_fails(request_, failing, is_required):
    found = after_fixing_one_case(request_, failing)
    expected = ("inconclusive", True) if is_required else ("passed", False)
    assert (found.verdict, found.unproven) == expected


def test_a_pass_says_first_how_many_tests_still_fail():
    assert after_fixing_one_case("Fix it").reason.startswith("1 still fails")


@pytest.mark.parametrize(
    "line", ["echo a && echo b", "echo a;echo b", "A=b printenv A", "cd / && pwd", "echo a | wc -c"]
)
def test_a_command_for_a_shell_does_what_it_does_in_one(line):
    typed = subprocess.check_output(["sh", "-c", line])
    assert subprocess.check_output(check_command.words(line)) == typed


def test_a_plain_command_gets_no_shell():
    line = "go test -run 'A|B$' -skip \"C|D\" --x=1 a\\;b\n"
    assert check_command.words(line) == (
        "go",
        "test",
        "-run",
        "A|B$",
        "-skip",
        "C|D",
        "--x=1",
        "a;b",
    )


def test_gits_own_advice_is_not_followed_by_a_wrong_one(repo, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(Invalid, match=r"safe\.directory \S+$"):
        snapshot.contents(repo)


@long
def test_a_patch_goes_only_to_the_folder_that_it_was_posted_from(box, repo, tmp_path, monkeypatch):
    commit(repo, {"app/main.py": ""})
    other = commit(tmp_path / "other", {"app/main.py": ""})
    scripted(box, "coder", "open('new.py', 'w').write('1')")
    task = post_repo(box, repo / "app", checks=())
    until(box, task, "completed")
    assert f"task accept {task[:12]}" in box.cli("task", "apply", task, fails=True)

    monkeypatch.chdir(other)
    assert "another project" in box.cli("task", "apply", task, "--anyway", fails=True)
    assert git(other, "status", "--short") == ""

    monkeypatch.chdir(repo)
    assert "added: new.py" in box.cli("task", "apply", task, "--anyway")
    assert git(repo, "status", "--short") == "?? app/new.py\n"

    moved = shutil.copytree(repo, tmp_path / "moved")
    git(moved, "config", "user.name", "T")
    git(moved, "config", "user.email", "t@example.org")
    box.cli("task", "apply", task, "--anyway", "--repo", moved / "app", "--branch", "try")
    assert "The unaccepted result" in git(moved, "log", "-1", "try")


@long
def test_waiting_ends_with_the_verdict_and_unproven_work_can_be_checked_again(box, repo):
    box.call(SetCheck("fixed", CheckSettings(("true",))))
    scripted(box, "coder", RIGHT)
    task = post_repo(box, repo, checks=("fixed",))
    eventually(lambda: box.call(ListApprovals()).approvals)
    told = box.cli("task", "wait", task)
    assert "found fixed unproven" in told and f"task retry {task[:12]}" in told

    box.cli("task", "check", "fixed", "--command", "true && grep -q 'day, month, year =' dates.py")
    box.cli("task", "retry", task)
    until(box, task, "accepted")
    told = box.cli("task", "wait", task)
    assert "found fixed passed" in told and "unproven" not in told


@long
def test_a_fix_for_another_test_is_accepted_only_if_the_task_names_none(box, repo):
    commit(repo, {"tests/test_year.py": "def test_leap_year():\n    assert False\n"})
    box.call(SetCheck("pytest", CheckSettings(("pytest", "--disable-plugin-autoload"))))
    scripted(box, "coder", RIGHT)
    named = post_repo(box, repo, checks=("pytest",), description="Make test_leap_year pass.")
    told = until(box, named, "completed", step="verification").steps[-1].text
    assert "unproven" in told and "the task names still fail: tests/test_year.py" in told

    task = post_repo(box, repo, checks=("pytest",))
    until(box, task, "accepted")
    assert "1 still fails" in box.cli("task", "apply", task, "--repo", repo)
