"""One run of a check on a tree, in the sandbox. It needs no key, no database and no box."""

import asyncio
import os
import re
import shlex
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from agentbox.clip import Clip, clip
from agentbox.config.work import CheckSettings
from agentbox.core.workspaces import SIDE_HOME
from agentbox.sandbox.launcher import Policy, Sandbox
from agentbox.sandbox.supervisor.scratch import remove
from agentbox.work.checking import files, reports
from agentbox.work.checking.environment import HOOKS, equip
from agentbox.work.checking.reports import Report, Row

MAX_REPORT_BYTES = 64 << 20
"""For all the reports of a run together."""
MAX_PRINTED_BYTES = 16 << 20
"""cargo and go report in what they print."""
CANNOT_START = (126, 127)

# cargo names a binary on one stream and its tests on the other, so their order matters.
_ONE_STREAM = ("/bin/sh", "-c", 'exec "$@" 2>&1', "check")
_KNOWN_RUNNER = re.compile(
    r"(^|[ /])(pytest|jest|vitest|mocha|-m unittest|cargo test|go test|node( \S+)* --test)( |$)"
)
_NO_REPORTS_IN = {".git", "node_modules", SIDE_HOME}


class Run(Struct, frozen=True):
    exit_code: int
    report: Report | None = None
    """`None` if the command is no test runner that we know, and wrote no report."""
    stopped: str | None = None
    """Why the sandbox ended it, if it did."""
    output: str = ""
    """The start and the end."""
    seconds: float = 0
    repeat: bool = False
    """The tree held what an earlier run had left there."""

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0 and not self.stopped

    @property
    def tests(self) -> dict[str, reports.Outcome]:
        return self.report.tests if self.report else {}

    @property
    def errors(self) -> frozenset[str]:
        return self.report.errors if self.report else frozenset()

    @property
    def failures(self) -> set[str]:
        return {name for name, outcome in self.tests.items() if outcome == "failed"} | self.errors

    @property
    def ending(self) -> str:
        return f"stopped because {self.stopped}" if self.stopped else f"exit code {self.exit_code}"


async def run_check(sandbox: Sandbox, check: CheckSettings, tree: Path) -> Run:
    """The command has the tree to write to, a loopback of its own, and no other network."""
    tree = tree.resolve()
    equipment = await asyncio.to_thread(equip, tree, [check])
    folder = Path(tempfile.mkdtemp(prefix="reports-", dir=tree / SIDE_HOME))
    began = folder.stat().st_ctime_ns
    policy = Policy(tree, env=_asking_for_reports(tree, folder), memory_mb=check.memory_mb)
    policy = equipment.added_to(policy)
    if check.environment:  # The box's own packages are then no part of the check.
        policy = replace(policy, env={**policy.env, "PYTHONPATH": equipment.env["PYTHONPATH"]})
    started = time.monotonic()
    process = await sandbox.spawn([*_ONE_STREAM, *_running_every_test(check.command)], policy)
    ran = await process.finish(b"", timeout=check.timeout_s, stdout=Clip(MAX_PRINTED_BYTES))
    seconds = time.monotonic() - started
    report = await asyncio.to_thread(_report, tree, folder, began, ran.stdout)
    if report is None and _KNOWN_RUNNER.search(" ".join(check.command)):
        report = Report()
    output = clip(ran.stdout + ran.stderr).replace(f"{tree}/", "")
    return Run(ran.exit_code, report, ran.stopped, output, seconds)


def _asking_for_reports(tree: Path, folder: Path) -> dict[str, str]:
    """Variables reach a runner beneath any script, Makefile or package manager."""
    junit = shlex.quote(f"--junitxml={folder}/$AGENTBOX_PID.xml")
    return {
        "HOME": str(tree / SIDE_HOME),
        "CI": "true",  # No runner then watches for changes, or writes a snapshot that is missing.
        "AGENTBOX_REPORTS": str(folder),
        "PYTEST_ADDOPTS": f"{junit} -o junit_family=xunit1 --continue-on-collection-errors "
        "--maxfail=0",
        "NODE_OPTIONS": f'--require "{HOOKS}/preload.cjs"',
        "GOFLAGS": "-v -count=1",
    }


def _running_every_test(command: Sequence[str]) -> list[str]:
    """cargo has no variable for this. It stops at the first binary that fails."""
    if Path(command[0]).name != "cargo" or "test" not in command:
        return list(command)
    words = [word for word in command if word not in ("-q", "--quiet", "--no-fail-fast")]
    words.insert(words.index("test") + 1, "--no-fail-fast")
    return words


def _report(tree: Path, folder: Path, began: int, output: str) -> Report | None:
    found = []
    if files.is_direct(folder):
        found = list(_read(folder.glob("*")))
        remove(str(folder))
    if printed := reports.from_output(output):
        found.append(printed)
    found = found or list(_read(_new_xml_files(tree, began)))
    return reports.combined((row for rows in found for row in rows), str(tree)) if found else None


def _read(paths: Iterator[Path]) -> Iterator[list[Row]]:
    room = MAX_REPORT_BYTES
    for path in sorted(paths):
        data = files.read(path, room)
        rows = None if data is None else reports.from_file(path.suffix, data)
        if data is not None and rows is not None:
            room -= len(data)
            yield rows


def _new_xml_files(tree: Path, began: int) -> Iterator[Path]:
    """Any runner can write JUnit XML. One that the snapshot or patch brought is no report."""
    for folder, inner, names in os.walk(tree):
        inner[:] = [name for name in inner if name not in _NO_REPORTS_IN]
        paths = (Path(folder, name) for name in names if name.endswith(".xml"))
        yield from (path for path in paths if path.lstat().st_ctime_ns > began)
