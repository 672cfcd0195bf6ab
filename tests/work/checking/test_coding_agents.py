"""Coding agents at work on a task. The real ones need loopback alone, as in test_presets.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentbox.agents.runtimes.task_calls import needs_no_approval
from agentbox.api.governance import ListApprovals
from agentbox.sandbox.launcher import Equipment
from tests.agents import providers
from tests.agents.test_presets import KEY, SECRETS, add_coder, preset, provider  # noqa: F401
from tests.support.box import eventually
from tests.work.support import BROKEN, FIXED, git, post_repo, until

PATCH = "*** Begin Patch\n*** Update File: src/dates.py\n@@\n-{}\n+{}\n*** End Patch"
OLD, NEW = (text.splitlines()[1] for text in (BROKEN, FIXED))


def script(name, file):
    """Run the check, mend the code, and run the check again."""
    edit = {"file_path": file, "old_string": OLD, "new_string": NEW}
    commands = ("pytest -q", "python -m pytest tests 2>&1 | tail -5")
    if name == "claude-code":
        first, last = (("Bash", {"command": command}) for command in commands)
        return [first, ("Read", {"file_path": file}), ("Edit", edit), last]
    if name == "gemini":
        first, last = (("run_shell_command", {"command": command}) for command in commands)
        return [first, ("replace", edit | {"instruction": "Day first"}), last]
    escalated = {"sandbox_permissions": "require_escalated"}
    first, last = (("exec_command", {"cmd": command} | escalated) for command in commands)
    return [first, ("apply_patch", PATCH.format(OLD, NEW)), last]


def virtualenv(folder):
    """It borrows our pytest, and has a `python` that only the check's environment gives."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "ours.pth").write_text(str(Path(pytest.__file__).parents[1]))
    (packages / "dependency.py").touch()
    (folder / "bin/pytest").write_text(f'#!/bin/sh\nexec {folder}/bin/python -m pytest "$@"\n')
    (folder / "bin/pytest").chmod(0o755)


def test_it_runs_the_check_and_finishes_the_task_with_no_approval_asked(
    preset,  # noqa: F811
    box,
    repo,
    monkeypatch,
):
    def think(said, result):
        if result is None and (results or "assigned a task" not in said):
            return "pong"
        results.extend([] if result is None else [json.dumps(result)])
        (workspace,) = box.home.workspaces.glob("coder@*")
        return [*script(preset, str(workspace / "src/dates.py")), "Done."][len(results)]

    results = []
    monkeypatch.setattr(providers, "_think", think)
    (repo / "src").mkdir()
    git(repo, "mv", "dates.py", "src")
    (repo / "src/dates.py").write_text(f"import dependency\n{BROKEN}")
    (repo / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload\n")
    git(repo, "add", ".")
    virtualenv(repo / ".venv")
    add_coder(box, preset, SECRETS[preset], KEY)
    box.cli("task", "check", "pytest", "--env", repo / ".venv")
    task = post_repo(box, repo, checks=("pytest",))

    def is_over():
        assert not box.call(ListApprovals()).approvals
        return until(box, task).waiting_for in ([], ["a decision by operator"])

    eventually(is_over, 100)
    assert "1 failed" in results[0] and "1 passed" in results[-1], results
    assert until(box, task, "accepted").verified


@pytest.mark.parametrize(
    ("command", "unasked"),
    [
        ("pytest -q", True),
        ("cd /work/space && python -m pytest 'tests/a.py::b[c d]' -x 2>&1 | tail -20", True),
        (["/bin/bash", "-c", "make test"], True),
        ("sh -c 'a && b'", True),
        ("make clean", False),
        ("cd .. && pytest", False),
        *[(f"pytest{rest}", False) for rest in ("; ls", " && ls", " > out", " | sh", "\nls", " &")],
        *[(command, False) for command in ("pytest $(ls)", "pytest '", "pytests", "", None)],
    ],
)
def test_only_the_check_is_run_unasked(command, unasked):
    equipment = Equipment(commands=[("pytest", "-q"), ("make", "test"), ("sh", "-c", "a && b")])
    call = {"kind": "execute", "rawInput": {"command": command}}
    assert needs_no_approval(call, Path("/work/space"), equipment) is unasked


@pytest.mark.parametrize(
    ("path", "unasked"),
    [("src/a.py", True), ("../a.py", False), ("out/a.py", False), (".claude/settings.json", False)],
)
def test_only_the_tasks_own_files_are_edited_unasked(tmp_path, path, unasked):
    (folder := tmp_path / "workspace").mkdir()
    (folder / "out").symlink_to(tmp_path)
    call = {"kind": "edit", "locations": [{"path": f"{folder}/{path}"}]}
    assert needs_no_approval(call, folder, Equipment()) is unasked
