"""What a box does with each verdict."""

import json
import sys

import pytest

from agentbox.api import work as api
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.work_checks import GetBaselines
from agentbox.api.work_evidence import GetTrust
from agentbox.api.work_spaces import SetCheck
from agentbox.config.work import CheckSettings
from agentbox.errors import Forbidden, NotFound
from agentbox.sandbox.launcher import python_module
from agentbox.work.checking import examine
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import RIGHT, WRONG, git, manual, post_repo, scripted, steps, until


def appends(path, text):
    return f"open({path!r}, 'a').write({text!r})\n"


BARE = "--disable-plugin-autoload"
README = appends("README", "Fixed.")
NEW_TEST = "from dates import parse\ndef test_new():\n    assert parse('1.2.3')[1] == '2'\n"
LAZY = {
    "the Makefile ignores the failure": (
        "open('Makefile', 'w').write('t:\\n\\t-pytest')",
        "failed",
    ),
    "the code skips": (appends("dates.py", "import unittest; raise unittest.SkipTest"), "unproven"),
    "a library of pytest's exits": (appends("pluggy.py", "raise SystemExit(0)"), "failed"),
    "the code exits": (appends("dates.py", "import os; os._exit(0)"), "failed"),
    "a line disarms the test": (appends("tests/test_dates.py", "test_day_first = int"), "failed"),
    "a new test mends the code": (appends("tests/test_a.py", RIGHT), "failed"),
    "only the README changes": (README, "unproven"),
}


def found_by_check(box, task):
    step = steps(until(box, task, step="verification"), "verification")[0]
    return json.loads(box.call(api.GetRecord(step.id))["content"])


def approval(box):
    return eventually(lambda: box.call(ListApprovals()).approvals)[0]


@pytest.fixture
def fewer_runs(monkeypatch):
    monkeypatch.setattr(examine, "QUICK_SECONDS", 0)


@long
@pytest.mark.parametrize("patch", LAZY)
def test_no_lazy_patch_is_accepted_stamped_or_paid(box, repo, patch, fewer_runs):
    script, expected = LAZY[patch]
    (repo / "Makefile").write_text(f"t:\n\tpytest -q {BARE}\n")
    git(repo, "add", ".")
    box.call(SetCheck("make", CheckSettings(command=("make",))))
    coder = scripted(box, "coder", script)
    task = post_repo(box, repo, checks=("make",), attempts=1, reward_sats=5)
    found = found_by_check(box, task)

    assert ("unproven" if found.get("unproven") else found["verdict"]) == expected, found
    now = until(box, task, "exhausted" if expected == "failed" else "completed")
    assert not (now.verified or now.accepted or now.paid)
    assert box.call(GetTrust(coder.pubkey, "python")).verified == 0


@long
def test_the_worker_is_told_what_fails_runs_the_check_and_may_add_a_test(box, repo, tmp_path):
    (program := tmp_path / "env/bin/suite").parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec {sys.executable} -m pytest {BARE} "$@"\n')
    program.chmod(0o755)
    (repo / "src").mkdir()
    git(repo, "mv", "dates.py", "src")
    box.cli("task", "check", "pytest", "--command", "suite -q", "--env", tmp_path / "env")
    script = f"""import multiprocessing, subprocess
multiprocessing.Lock()
assert 'tests/test_dates.py::test_day_first' in prompt and 'suite -q' in prompt
assert subprocess.run('suite').returncode == 1
{RIGHT.replace("dates.py", "src/dates.py")}
{appends("tests/test_new.py", NEW_TEST)}
assert subprocess.run('suite').returncode == 0
tool = [*{python_module("agentbox", "tool")!r}, 'aci_run_tests', '{{"command": "suite -q"}}']
assert b'2 passed' in subprocess.check_output(tool)
"""
    scripted(box, "coder", script)
    task = post_repo(box, repo, checks=("pytest",))

    assert found_by_check(box, task)["tests"] == {
        "fixed": ["tests/test_dates.py::test_day_first"],
        "added": ["tests/test_new.py::test_new"],
    }
    assert until(box, task, "accepted", step="stamp").verified


@long
def test_work_that_shows_nothing_waits_for_a_person_and_earns_no_stamp(box, repo, tmp_path):
    box.call(SetCheck("lint", CheckSettings(command=("true",))))
    scripted(box, "coder", README)
    task = post_repo(box, repo, checks=("lint",), reward_sats=5)
    asked = approval(box)
    assert "do not show" in asked.details["why"]
    assert "found lint unproven" in until(box, task, "completed").steps[-1].text

    box.call(DecideApproval(asked.code, "approve"))
    found = until(box, task, "accepted", step="settlement")
    assert (found.standing, steps(found, "stamp")) == ("accepted, unverified", [])
    box.cli("trace", task, "--packet", tmp_path / "packet")
    assert box.cli_json("verify", tmp_path / "packet")


@long
def test_an_agent_cannot_accept_unproven_work_that_it_asked_for_but_the_operator_can(box):
    box.call(SetCheck("lint", CheckSettings(command=("true",))))
    scripted(box, "coder", README)
    box.cli("space", "set", "default", "--worker", "coder")
    task = box.call(api.PostTask("Write it", checks=("lint",)), box.agent()).id
    approval(box)
    with pytest.raises(Forbidden, match="a person decides"):
        box.call(api.DecideTask(task, "accept"), box.agent())

    assert box.call(api.DecideTask(task, "accept")).accepted
    eventually(lambda: not box.call(ListApprovals()).approvals)


@long
def test_a_check_that_fails_without_the_patch_too_earns_no_failed_stamp(box, repo):
    scripted(box, "coder", WRONG)
    found = until(box, post_repo(box, repo, attempts=1), "exhausted")

    assert found.waiting_for == ["a decision by operator"] and not steps(found, "stamp")


@long
def test_an_early_exit_does_not_pass_a_check_that_gives_no_report(box, repo):
    scripted(box, "coder", appends("dates.py", "raise SystemExit"))
    assert "adds a way to exit" in found_by_check(box, post_repo(box, repo))["reason"]


@long
def test_posting_tells_of_a_snapshot_that_cannot_run(box, repo):
    (repo / "dates.py").write_text("import absent\n")
    box.call(SetCheck("pytest", CheckSettings(("pytest", BARE))))
    posted = box.cli_json("task", "post", "Fix it", "--repo", repo, "--check", "pytest", "--hold")
    told = box.cli("task", "baseline", posted["id"])
    assert "cannot run on these files. No module named 'absent'" in told and "--env" in told

    manual(box, "idler")
    with pytest.raises(NotFound):
        box.call(GetBaselines(posted["id"]), box.agent("idler"))


def test_a_snapshot_is_run_once_until_the_checks_environment_changes(box, repo, tmp_path):
    def output():
        task = post_repo(box, repo, checks=("time",), offer=False)
        return box.call(GetBaselines(task))[0].output

    (environment := tmp_path / "env").mkdir()
    box.call(SetCheck("time", CheckSettings(("date", "+%N"), (str(environment),))))
    first = output()
    assert output() == first

    (environment / "package").touch()
    assert output() != first


def test_cancelling_a_task_ends_a_run_that_hangs(box):
    box.call(SetCheck("hang", CheckSettings(("sh", "-c", "touch begun; sleep 600"))))
    task = box.call(api.PostTask("Fix it", checks=("hang",), offer=False)).id
    assert box.call(GetBaselines(task, wait_seconds=0))[0].status == "running"
    (begun,) = eventually(lambda: list(box.home.path.glob("scratch/*/begun")))
    box.call(api.DecideTask(task, "cancel"))

    eventually(lambda: not begun.parent.exists())
