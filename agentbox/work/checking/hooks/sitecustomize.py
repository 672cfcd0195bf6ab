"""Python imports this as it starts in a task's tree. It has unittest write a report for a check.

It runs on the project's Python, which may be old. It imports unittest only if the project does.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REPORTS = "AGENTBOX_REPORTS"


class WaitForUnittest:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_watch(module: Any) -> None:
                load(module)
                watch(module.TextTestRunner, module.result.TestResult)

            spec.loader.exec_module = load_and_watch
        return spec


def watch(runner_class: Any, result_class: Any) -> None:
    run = runner_class.run
    start_test = result_class.startTest

    def start_and_note(result: Any, test: Any) -> None:
        vars(result).setdefault("_started", []).append(test)
        start_test(result, test)

    def run_and_report(runner: Any, suite: Any) -> Any:
        folder = os.environ.pop(REPORTS, None)  # A run that a test starts is no part of the suite.
        result = run(runner, suite)
        if folder:
            os.environ[REPORTS] = folder
            report(result, folder)
        return result

    result_class.startTest = start_and_note
    runner_class.run = run_and_report


def report(result: Any, folder: str) -> None:
    import json
    from pathlib import Path

    by_outcome = {
        "passed": getattr(result, "_started", []),
        "skipped": [test for test, _ in result.skipped + result.expectedFailures],
        "failed": [test for test, _ in result.failures + result.errors],
    }
    by_outcome["failed"] += result.unexpectedSuccesses
    rows = {}
    for outcome, tests in by_outcome.items():
        for part in tests:
            test = getattr(part, "test_case", part)  # A subtest counts for its test.
            if type(test).__module__ not in ("unittest.loader", "unittest.suite"):
                rows[name_of(test)] = outcome
            elif outcome == "failed":
                rows[test.id().replace("unittest.loader._FailedTest.", "")] = "error"
    with Path(folder, f"{os.getpid()}.jsonl").open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows.items())


def name_of(test: Any) -> str:
    module = type(test).__module__
    example = getattr(test, "_dt_test", None)
    file = example.filename if example else getattr(sys.modules.get(module), "__file__", module)
    return f"{file}::{test.id().replace(module + '.', '', 1)}"


def put_the_tree_after_the_standard_library() -> None:
    """As an installed project is. On PYTHONPATH, its own types.py would break Python."""
    tree = os.environ.get("AGENTBOX_TREE")
    ours = [path for path in sys.path if tree and f"{path}/".startswith(f"{tree}/")]
    rest = [path for path in sys.path if path not in ours]
    library = [at for at, path in enumerate(rest) if path.endswith("/lib-dynload")]
    if library:
        sys.path[:] = [*rest[: library[0] + 1], *ours, *rest[library[0] + 1 :]]


def run_the_one_that_this_hides() -> None:
    here = __file__.rpartition("/")[0]
    spec: Any = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != here])
    if spec and spec.origin:
        exec(spec.loader.get_code(spec.name), {"__name__": spec.name, "__file__": spec.origin})


# It is in the name of pytest's report, so that each of several runs writes its own.
os.environ["AGENTBOX_PID"] = str(os.getpid())
if REPORTS in os.environ:
    sys.meta_path.insert(0, WaitForUnittest())
put_the_tree_after_the_standard_library()
run_the_one_that_this_hides()
