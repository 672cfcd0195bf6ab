"""The real test runners, in the sandbox, each on a small project with one bug."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentbox.work.checking import reports
from agentbox.work.checking.causes import cannot_run
from tests.support.long import long
from tests.support.outside import missing
from tests.work.checking.support import Project, outcome, write

PYTHON = {
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    "sums.py": "def one():\n    return 0\n\n\ndef two():\n    return 2\n",
    "tests/__init__.py": "",
    "tests/test_sums.py": """import unittest, sums
class Sums(unittest.TestCase):
    def test_one(self):
        for _ in "ab":
            with self.subTest():
                assert sums.one() == 1
    def test_two(self):
        assert sums.two() == 2
    @unittest.skip("later")
    def test_later(self):
        pass
""",
    "tests/test_absent.py": "import absent\n",
}
NODE_TESTS = """const assert = require("assert"), sums = require("../sums.js");
describe("sums", () => {
  it("one", () => assert.equal(sums.one(), 1));
  it("two", () => assert.equal(sums.two(), 2));
  it.skip("later", () => {});
});
"""
RUST = {
    "Cargo.toml": '[package]\nname = "sums"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": """pub fn one() -> u8 { return 0 }
/// ```
/// assert_eq!(sums::two(), 2);
/// ```
pub fn two() -> u8 { return 2 }

#[cfg(test)]
mod tests {
    #[test]
    fn one() { assert_eq!(super::one(), 1) }
    #[test]
    #[ignore = "why"]
    fn later() {}
}
""",
}
GO = {
    "go.mod": "module sums\n\ngo 1.18\n",
    "sums.go": "package sums\n\nfunc One() int { return 0 }\nfunc Two() int { return 2 }\n",
    "sums_test.go": """package sums
import "testing"
func TestOne(t *testing.T) { print("no end of line"); if One() != 1 { t.Fail() } }
func TestTwo(t *testing.T) { if Two() != 2 { t.Fail() } }
func TestLater(t *testing.T) { t.Skip() }
""",
}


def node_project(script, lead=""):
    return {
        "package.json": json.dumps({"scripts": {"test": script}}),
        "sums.js": "exports.one = () => { return 0 };\nexports.two = () => { return 2 };\n",
        "test/sums.test.js": lead + NODE_TESTS,
    }


OWN_RUNNER = 'const { describe, it } = require("node:test");\n'
IN_NODE = "test/sums.test.js::sums > one"
RUNNERS = {
    "pytest": (PYTHON, "pytest", "tests/test_sums.py::Sums::test_one"),
    "pytest by make": (
        PYTHON | {"Makefile": "test:\n\tPYTHONPATH=. pytest -q\n"},
        "make test",
        "tests/test_sums.py::Sums::test_one",
    ),
    "its own report": (PYTHON, "pytest --junitxml=out/r.xml", "tests/test_sums.py::Sums::test_one"),
    "unittest": (PYTHON, "python -m unittest", "tests/test_sums.py::Sums.test_one"),
    "node": (node_project("node --test --test-reporter=dot", OWN_RUNNER), "npm test", IN_NODE),
    "jest": (node_project("jest"), "npm test", IN_NODE),
    "vitest": (node_project("vitest --globals"), "npm test", IN_NODE),
    "mocha": (node_project("mocha -R dot"), "npm test", "test/sums.test.js::sums one"),
    "cargo": (RUST, "cargo test -q", "sums unittests src/lib.rs::tests::one"),
    "go": (GO, "go test ./...", "sums::TestOne"),
}


def environment(runner):
    if runner in ("jest", "vitest", "mocha"):
        modules = Path(os.environ.get("AGENTBOX_NODE", ""), "node_modules")
        if not (modules / runner).exists():
            missing("set AGENTBOX_NODE to a folder where .ci/package.json is installed")
        return [modules]
    if runner in ("node", "cargo", "go") and not shutil.which(runner):
        missing(f"needs {runner}")
    ask = {"cargo": ["rustc", "--print", "sysroot"], "go": ["go", "env", "GOROOT"]}.get(runner)
    return [subprocess.check_output(ask, text=True).strip()] if ask else []


@long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("runner", RUNNERS)
async def test_a_runner_needs_no_set_up_to_show_a_fix(sandbox, runner, monkeypatch):
    monkeypatch.setattr("agentbox.work.checking.examine.QUICK_SECONDS", 0)
    files, command, failing = RUNNERS[runner]
    source = next(name for name in files if "return 0" in files[name])
    project = Project(sandbox, files, command.split(), *environment(runner))
    before = (await project.before())[0]
    assert sorted(before.tests.values()) == ["failed", "passed", "skipped"], before.output

    # A line is added, since a Rust doctest has its line in its name.
    found = await project.judge({source: "\n" + files[source].replace("return 0", "return 1")})
    assert (found.verdict, found.changes.fixed) == ("passed", {failing}), found.log


@long
async def test_a_rust_test_that_is_added_beside_the_code_shows_the_fix(sandbox):
    buggy = RUST["src/lib.rs"].replace("super::one(), 1", "1, 1")
    test = "mod tests {\n    #[test]\n    fn new() { assert_eq!(super::one(), 1) }\n"
    patched = buggy.replace("return 0", "return 1").replace("mod tests {\n", test)
    files = RUST | {"src/lib.rs": buggy}
    project = Project(sandbox, files, ["cargo", "test", "--lib"], *environment("cargo"))
    found = await project.judge({"src/lib.rs": patched})

    assert (found.verdict, found.changes.added) == (
        "passed",
        {"sums unittests src/lib.rs::tests::new"},
    )


@long
async def test_an_es_module_finds_its_dependencies_and_the_trees_own_workspaces(sandbox, tmp_path):
    environment("node")
    files = {
        "package.json": '{"type": "module"}',
        "packages/own/index.js": "export default 0",
        "a.test.js": "import test from 'node:test'; import assert from 'assert';"
        "import own from '@us/own/index.js'; import one from 'dep/index.mjs';"
        "test('own', () => assert.equal(own, one))",
    }
    write(tmp_path / "repo", files | {"node_modules/dep/index.mjs": "export default 1"})
    (tmp_path / "repo/node_modules/@us").mkdir()
    (tmp_path / "repo/node_modules/@us/own").symlink_to("../../packages/own")
    project = Project(sandbox, files, ["node", "--test"], tmp_path / "repo/node_modules")
    found = await project.judge({"packages/own/index.js": "export default 1"})

    assert (found.verdict, found.changes.fixed) == ("passed", {"a.test.js::own"}), found.log


async def test_the_trees_code_comes_between_the_library_and_an_editable_install(sandbox, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    write(tmp_path / "repo", {"python/sums.py": "one = 'installed'"})
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "sums.pth").write_text(f"{tmp_path}/repo/python\n")
    command = ["python", "-Pc", "import json, sums; print(sums.one)"]
    files = {"python/sums.py": "one = 'tree'", "src/json.py": "print('not the library')"}
    project = Project(sandbox, files, command, tmp_path / "env")

    assert (await project.before())[0].output == "tree\n"


async def test_a_check_gets_cargos_downloads_and_not_its_token(sandbox, tmp_path):
    write(tmp_path / ".cargo", {"registry/cache/crate": "crate", "credentials.toml": "token"})
    command = ["sh", "-c", f"cat ~/.cargo/registry/cache/crate; ! cat {tmp_path}/.cargo/cred*.toml"]
    (run,) = await Project(sandbox, {}, command, tmp_path / ".cargo").before()

    assert run.succeeded and run.output.startswith("crate") and "token" not in run.output


@long
async def test_a_test_may_serve_on_loopback_and_use_a_lock(sandbox):
    test = """import multiprocessing, socket, unittest
class Local(unittest.TestCase):
    def test_it(self):
        with multiprocessing.Lock(), socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
"""
    (run,) = await Project(sandbox, {"test_a.py": test}, ["python", "-m", "unittest"]).before()
    assert run.tests == {"test_a.py::Local.test_it": "passed"}, run.output


@long
async def test_a_test_that_flakes_neither_earns_a_pass_nor_costs_one(sandbox, tmp_path):
    """The flaky test fails while a file of ours exists, and we change that before each run."""
    (signs := tmp_path / "signs").mkdir()
    flaky = f"    def test_flaky(self):\n        assert not __import__('os').listdir('{signs}')\n"
    files = PYTHON | {"tests/test_sums.py": PYTHON["tests/test_sums.py"] + flaky}
    spawn = sandbox.spawn

    def flip(*given):
        (signs / "a").unlink() if any(signs.iterdir()) else (signs / "a").touch()
        return spawn(*given)

    sandbox.spawn = flip
    for _ in ("fails first", "passes first"):
        project = Project(sandbox, files, ["python", "-m", "unittest"], signs)
        fix = {"sums.py": files["sums.py"].replace("return 0", "return 1")}
        assert outcome(await project.judge(fix)) == "passed"
        assert outcome(await project.judge({"README": "Fixed"})) == "unproven"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run-suite", "run-suite: not found. Install it"),
        ("python -m unittest tests.test_absent", "No module named 'absent'. If it is a dependency"),
    ],
)
async def test_a_snapshot_that_cannot_run_has_its_cause_named(sandbox, command, cause):
    run = (await Project(sandbox, PYTHON, command.split()).before())[0]
    assert cause in cannot_run(run, "suite")


def test_an_inherited_test_has_the_name_that_pytest_takes():
    case = b'<testsuite><testcase classname="t.b.B" name="one" file="t/a.py"/></testsuite>'
    assert reports.from_file(".xml", case) == [("t/b.py::B::one", "passed")]


def test_go_tests_json_gives_the_same_as_its_text():
    text = "--- FAIL: TestA (0.00s)\npanic: oops\nFAIL\tp\t0.1s\nFAIL\tq [build failed]\n"
    events = [{"Time": "", "Action": "output", "Output": line} for line in text.splitlines(True)]
    expected = [("p::TestA", "failed"), ("p", "error"), ("q", "error")]

    assert reports.from_output(text) == expected
    assert reports.from_output("\n".join(map(json.dumps, events))) == expected


def test_a_damaged_report_is_read_or_is_no_report_and_never_a_crash():
    jest = {"name": "a", "status": "", "assertionResults": [{"title": "b", "status": "passed"}]}
    whole = {
        ".xml": b'<?xml version="1.0" encoding="utf-8"?><testsuite>'
        b'<testcase classname="a" name="b"/></testsuite>',
        ".json": json.dumps({"testResults": [jest]}).encode(),
        ".jsonl": b'["a::b", "passed"]\n',
    }
    rng = random.Random(1)
    for suffix, data in whole.items():
        assert reports.from_file(suffix, data) == [("a::b", "passed")]
        assert reports.from_file(suffix, data[:-3]) is None
        for _ in range(500):
            at = rng.randrange(len(data))
            rows = reports.from_file(suffix, data[:at] + rng.randbytes(1) + data[at + 1 :])
            assert len(reports.combined(rows or [], "/tree").tests) <= 1
