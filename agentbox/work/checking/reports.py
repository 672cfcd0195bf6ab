"""One reader for each format in which test runners say how each test went. No I/O.

A test's name is its file or package, `::`, and then what its runner calls it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

Outcome = Literal["passed", "skipped", "failed"]
Row = tuple[str, Outcome | Literal["error"]]
"""An error is a failure outside any test, such as a file that does not load."""

_BEST_FIRST = ("passed", "skipped", "failed", "error")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m|\x1b\(B")
_PYTHON_CLASS = re.compile(r"(.+?)(\.[A-Z].*)")
_GO_TEST = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)")
_CARGO_BINARY = re.compile(r" +(?:Running (.+) \(.*/(.+)-[0-9a-f]+\)|Doc-tests \S+)$")
_CARGO_TEST = re.compile(r"test (.{1,2000}?)(?: - should panic)? \.\.\. (.*)")
_CARGO_DOCTEST = re.compile(r"(\S+) - (.*?) ?\(line \d+\).*")
_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("passed", "ok", "PASS"), "passed"),
    **dict.fromkeys(("failed", "FAILED", "FAIL"), "failed"),
}
"""Runners have many words for a test that did not run."""


class Report(Struct, frozen=True):
    tests: dict[str, Outcome] = {}
    errors: frozenset[str] = frozenset()


class _JestTest(Struct, rename="camel"):
    title: str
    status: str
    ancestor_titles: list[str] = []


class _JestFile(Struct, rename="camel"):
    name: str
    status: str
    assertion_results: list[_JestTest] = []


class _JestReport(Struct, rename="camel"):
    test_results: list[_JestFile]


class _GoEvent(Struct, rename="pascal"):
    action: str
    package: str = ""
    output: str = ""


def combined(rows: Iterable[Row], tree: str) -> Report:
    """Tests that share a name are numbered by outcome, since their order may vary."""
    tests: dict[str, Outcome] = {}
    errors = set()
    seen: Counter[str] = Counter()
    for written, outcome in sorted(rows, key=lambda row: _BEST_FIRST.index(row[1])):
        name = "".join(c if c.isprintable() else " " for c in written.replace(f"{tree}/", ""))
        if outcome == "error":
            errors.add(name)
        else:
            seen[name] += 1
            tests[name if seen[name] == 1 else f"{name} ({seen[name]})"] = outcome
    return Report(tests, frozenset(errors))


def from_file(suffix: str, data: bytes) -> list[Row] | None:
    """`None` for what is no report, or was cut short."""
    try:
        return list(_BY_SUFFIX[suffix](data))
    except (LookupError, ValueError, RecursionError, ElementTree.ParseError):
        return None


def from_output(output: str) -> list[Row]:
    lines = _COLOUR.sub("", output).splitlines()
    return [*cargo(lines), *go(lines), *go_json(lines)]


def junit(data: bytes) -> Iterator[Row]:
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise ValueError("entities can expand without end")
    root = ElementTree.fromstring(data)
    if root.tag not in ("testsuites", "testsuite"):
        raise ValueError("not JUnit's")
    worst: dict[str, Row] = {}  # pytest lists a test again if its teardown or a subtest fails.
    for case in root.iter("testcase"):
        row = _junit_case(case)
        worst[row[0]] = max(row, worst.get(row[0], row), key=lambda r: _BEST_FIRST.index(r[1]))
    yield from worst.values()


def _junit_case(case: ElementTree.Element) -> Row:
    file = case.get("file", "")
    group = case.get("classname", "")
    name = case.get("name", "")
    if case.find("error[@message='collection failure']") is not None:
        return file or name, "error"
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{group}.".startswith(f"{module}."):  # This gives back pytest's own name for it.
        group = file + group.removeprefix(module).replace(".", "::")
    elif file.endswith(".py") and (heir := _PYTHON_CLASS.fullmatch(group)):  # It is inherited.
        group = f"{heir[1].replace('.', '/')}.py{heir[2].replace('.', '::')}"
    parts = {part.tag for part in case}
    outcome: Outcome = "skipped" if "skipped" in parts else "passed"
    return f"{group or file}::{name}", "failed" if parts & {"failure", "error"} else outcome


def jest(data: bytes) -> Iterator[Row]:
    """vitest writes the same."""
    for file in msgspec.json.decode(data, type=_JestReport).test_results:
        for test in file.assertion_results:
            titles = filter(None, [*test.ancestor_titles, test.title])
            yield f"{file.name}::{' > '.join(titles)}", _WORDS.get(test.status, "skipped")
        if file.status == "failed" and all(t.status != "failed" for t in file.assertion_results):
            yield file.name, "error"


def lines_of_json(data: bytes) -> Iterator[Row]:
    """What hooks/ has unittest, mocha and Node's runner write."""
    yield from msgspec.json.Decoder(Row).decode_lines(data)


def cargo(lines: Iterable[str]) -> Iterator[Row]:
    binary = None
    waiting = None  # What a test prints can come between its name and its outcome.
    for line in lines:
        if found := _CARGO_BINARY.match(line):
            binary = f"{found[2]} {found[1]}" if found[1] else "doc"
            waiting = None
        elif binary and "process didn't exit successfully" in line:
            yield binary, "error"
        elif binary and (found := _CARGO_TEST.match(line)):
            # A doctest's line number moves with each edit above it.
            example = _CARGO_DOCTEST.match(found[1])
            waiting = f"{example[1]}::{example[2]}" if example else f"{binary}::{found[1]}"
            line = found[2].partition(",")[0]
        if waiting and line in ("ok", "FAILED", "ignored"):
            yield waiting, _WORDS.get(line, "skipped")
            waiting = None


def go(lines: Iterable[str]) -> Iterator[Row]:
    """A package is named after its tests. A panic ends it, with the rest not run."""
    tests: list[Row] = []
    panicked = False
    for line in lines:
        panicked = panicked or line.startswith("panic: ")
        if found := _GO_TEST.search(line):
            tests.append((found[2], _WORDS.get(found[1], "skipped")))
        elif found := _GO_PACKAGE.match(line):
            yield from ((f"{found[2]}::{name}", outcome) for name, outcome in tests)
            explained = not panicked and any(outcome == "failed" for _, outcome in tests)
            if found[1] == "FAIL" and not explained:
                yield found[2], "error"
            tests = []
            panicked = False


def go_json(lines: Iterable[str]) -> Iterator[Row]:
    """`go test -json` wraps the same text, and mixes the packages."""
    printed: dict[str, list[str]] = {}
    for line in (line for line in lines if line.startswith('{"Time"')):
        try:
            event = msgspec.json.decode(line, type=_GoEvent)
        except (ValueError, RecursionError):
            continue
        printed.setdefault(event.package, []).append(event.output)
    for pieces in printed.values():
        yield from go("".join(pieces).splitlines())


_BY_SUFFIX: dict[str, Callable[[bytes], Iterator[Row]]] = {
    ".xml": junit,
    ".json": jest,
    ".jsonl": lines_of_json,
}
