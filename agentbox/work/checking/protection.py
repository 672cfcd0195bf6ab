"""What a patch may do to the tests, and which of its changes are to them. No I/O.

It may add tests, in new files or old. It may not change one, nor what configures their runner.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from agentbox.core.workspaces import SIDE_HOME

TEST_FILES = (
    *("tests", "test", "test_*.py", "*_test.py", "test.py", "tests.py", "*_test.go", "testdata"),
    *("__tests__", "__mocks__", "__snapshots__", "*.test.*", "*.spec.*", "test.*js", "tests.rs"),
    *("__fixtures__", "*.snap", "*.golden"),
)
RUNNER_FILES = (
    *("conftest.py", "pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py"),
    # These would stand in for a runner, or be loaded by it.
    *("pytest", "_pytest", "pytest.*", ".pytest.*", "unittest", "unittest.py"),
    *("*customize.py", "*.dist-info", "*.egg-info", "node_modules"),
    *("package.json", ".npmrc", ".mocharc*", ".babelrc*", "babel.config.*", "vite.config.*"),
    *("jest.config.*", "jest.setup.*", "vitest.config.*", "vitest.setup.*", "vitest.workspace.*"),
    *("Cargo.toml", ".cargo", "go.mod", "go.work"),
    *("[Mm]akefile", "GNUmakefile", "[Jj]ustfile"),
)
PROTECTED = (*TEST_FILES, *RUNNER_FILES)

# A new test often needs one more name imported.
_IMPORT = re.compile(r"\s*(import\b|from \S+ import\b|use |(const|let|var) .*= require\()")
_RUST_TESTS = re.compile(
    r"^#\[(?:cfg\(test\)|test)\]\s*\n(?:(?:#\[|//).*\n)*+"
    r"(?:.*[;}][ \t\r]*$|(?s:.*?)(?:^[}\]][);]*[ \t\r]*$|^\);|\Z)).*\n?",
    re.MULTILINE,
)
_PYTHON_EXAMPLE = re.compile(r"^[ \t]*>>> .*\n(?:[ \t]*(?!\"\"\"|''')\S.*\n)*", re.MULTILINE)
_RUST_COMMENT = re.compile(r"^[ \t]*//[/!](.*\n)", re.MULTILINE)
_SOURCE = re.compile(r".*\.(py|[cm]?[jt]sx?|rs|go)")
_COMMENT = re.compile(r"\s*(#\s|//|/?\*|>>> )")
# Code that notices its runner or tampers with it, in the ways that take no thought.
_AWARE_OF_TESTS = re.compile(
    r"\b(?:import|from) +(?:_?pytest|unittest)\b|['\"](?:_?pytest|unittest|node:test|vitest)['\"]"
    r"|\b(?:PYTEST_|JEST_WORKER_ID|VITEST\b|NODE_TEST_CONTEXT|AGENTBOX_REPORT)"
    r"|\bcfg!?\((?:not\()?test\)|\btesting\.Testing\(|macro_rules! *assert"
    r"|\b(?:assert|expect)['\")]*\.\w+ *=[^=]|\.expect *=[^=]"
)
_EXIT = re.compile(r"\b(_?[eE]xit|quit|exec[lv]\w*)\s*\(|SystemExit|^\s*exit\b")


class Edit(NamedTuple):
    path: str
    before: str | None
    """`None` for a new file."""
    after: str | None


@dataclass
class Review:
    refused: list[str] = field(default_factory=list)
    code: dict[str, str | None] = field(default_factory=dict)
    """The patch less its tests. A path has text if the patch's version of it will not do."""
    tests: dict[str, str | None] = field(default_factory=dict)
    """Its tests alone, likewise."""
    rewritten: set[str] = field(default_factory=set)
    """Files that are not protected, and whose tests, if they hold any, may have changed."""
    doubt: str = ""
    """Why an exit code of 0 would prove nothing."""
    aware: list[str] = field(default_factory=list)
    """Source files that have begun to refer to a test runner."""


def protects(patterns: Iterable[str], path: str) -> bool:
    """A pattern with a slash inside starts at the top; any other matches a name at any depth."""
    parts = PurePosixPath(path).parts
    leads = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    for pattern in (pattern.rstrip("/") for pattern in patterns):
        names = leads if "/" in pattern else parts
        bare = pattern.removeprefix("./").lstrip("/")
        if any(name == bare or fnmatchcase(name, bare) for name in names):
            return True
    return False


def sorted_out(protected: Iterable[str]) -> tuple[list[str], list[str]]:
    """A task's patterns: those of tests, to which a patch may add, and the others."""
    patterns = list(protected)
    tests = [pattern for pattern in patterns if pattern.rstrip("/") in TEST_FILES]
    return tests, [pattern for pattern in patterns if pattern not in tests]


def review(protected: Iterable[str], edits: Iterable[Edit]) -> Review:
    growing, frozen = sorted_out(protected)
    found = Review()
    for edit in edits:
        path = edit.path
        if protects([*frozen, f"/{SIDE_HOME}"], path):
            found.refused.append(path)
        elif protects(growing, path):
            found.tests[path] = None
            if edit.after is None or not _only_adds(edit.before or "", edit.after):
                found.refused.append(path)
        elif protects(TEST_FILES, path):  # The requester has left these tests open to change.
            found.code[path] = None
        else:
            _review_code(found, edit, guards_tests=bool(growing))
    return found


def _review_code(found: Review, edit: Edit, *, guards_tests: bool) -> None:
    """Source files hold tests too: Rust's test modules, and the examples in documentation."""
    path = edit.path
    before = edit.before or ""
    after = edit.after or ""
    found.code[path] = None
    if any(_EXIT.search(line) for line in set(after.splitlines()) - set(before.splitlines())):
        found.doubt = f"the patch adds a way to exit to {path}"
    if not guards_tests:
        return
    if _SOURCE.fullmatch(path) and _mentions(path, after) - _mentions(path, before):
        found.aware.append(path)
    examples = _examples(path, before)
    if not examples or not _is_within(examples, _examples(path, after)):
        found.rewritten.add(path)
        if examples:
            found.doubt = f"the patch changes the examples in {path}"
    if path.endswith(".rs"):
        old_code, old_tests = _rust_parts(before)
        new_code, new_tests = _rust_parts(after)
        if not _only_adds(old_tests, new_tests):
            found.refused.append(path)
        elif old_tests.split() != new_tests.split():
            found.code[path] = new_code + old_tests
            if edit.before is not None:
                found.tests[path] = old_code + new_tests


def _mentions(path: str, source: str) -> set[str]:
    code = _rust_parts(source)[0] if path.endswith(".rs") else source
    lines = (line for line in code.splitlines() if not _COMMENT.match(line))
    return {mention for line in lines for mention in _AWARE_OF_TESTS.findall(line)}


def _rust_parts(source: str) -> tuple[str, str]:
    """Its code, and its top-level tests. rustfmt ends each with a bracket in the first column."""
    return _RUST_TESTS.sub("", source) + "\n", "\n".join(_RUST_TESTS.findall(source))


def _examples(path: str, text: str) -> list[str]:
    """Each is whole, so that a line which is added within one changes it."""
    if path.endswith(".rs"):
        return "".join(_RUST_COMMENT.findall(text)).split("```")[1::2]
    return [" ".join(example.split()) for example in _PYTHON_EXAMPLE.findall(text)]


def _only_adds(before: str, after: str) -> bool:
    return _is_within(list(_statements(before)), _statements(after))


def _statements(text: str) -> Iterator[str]:
    """A comma comes with the next entry of a list."""
    lines = (line.rstrip().removesuffix(",") for line in text.splitlines())
    return (line for line in lines if line and not _IMPORT.match(line))


def _is_within(part: Sequence[str], whole: Iterable[str]) -> bool:
    rest = iter(whole)
    return all(item in rest for item in part)
