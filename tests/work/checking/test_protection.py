import json

import pytest

from agentbox.work.checking.definers import definers
from agentbox.work.checking.protection import PROTECTED, Edit, protects, review
from tests.work.checking.support import write

TEST = "from dates import parse\n\n\ndef test_a():\n    assert parse()\n"
RUST = "fn one() -> u8 { 2 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() { x() }\n}\n"
EXAMPLE = 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 2\n'


@pytest.mark.parametrize(
    ("path", "protected"),
    [
        *[(path, True) for path in ("tests/a.py", "a/tests/b/c", "conftest.py", "a/test_b.py")],
        *[(path, True) for path in ("pytest.py", "src/sitecustomize.py", "docs/api/x.md")],
        *[(path, False) for path in ("dates.py", "contests/a.py", "a/docs/api/x.md")],
    ],
)
def test_a_pattern_protects_a_name_at_any_depth_and_a_path_from_the_top(path, protected):
    assert protects((*PROTECTED, "./docs/api/"), path) is protected


@pytest.mark.parametrize(
    ("edit", "allowed"),
    [
        (Edit("tests/test_new.py", None, TEST), True),
        (Edit("tests/test_a.py", TEST, TEST.replace("parse\n", "parse, b\n") + "b()\n"), True),
        (Edit("tests/test_a.py", TEST.replace("\n", "\r\n"), TEST + "b()\n"), True),
        (
            Edit("src/lib.rs", RUST, RUST.replace("2", "1").replace("()\x20}\n", "() }\n// b\n")),
            True,
        ),
        (Edit("tests/test_a.py", TEST, TEST.replace("parse()", "parse() or True")), False),
        (Edit("tests/test_a.py", TEST, None), False),
        (Edit("tests/conftest.py", None, ""), False),
        (Edit("Makefile", "test:\n\tpytest\n", "test:\n\tpytest\n.IGNORE:\n"), False),
        (Edit("docs/api/new.md", None, ""), False),
        (Edit(".agentbox/.npmrc2", None, ""), False),
        (Edit("src/lib.rs", RUST, RUST.replace("x()", "")), False),
        (Edit("src/lib.rs", RUST, None), False),
    ],
)
def test_a_patch_may_add_tests_but_not_change_one_or_their_runner(edit, allowed):
    assert review((*PROTECTED, "docs/api"), [edit]).refused == ([] if allowed else [edit.path])


@pytest.mark.parametrize(
    ("path", "line", "aware"),
    [
        ("a.py", "if 'pytest' in sys.modules: return 1", True),
        ("a.py", "import unittest; unittest.TestCase.assertEqual = print", True),
        ("a.js", "require('assert').equal = () => {}", True),
        ("a.rs", "macro_rules! assert_eq { () => {} }", True),
        ("a.py", "# import pytest is not needed here", False),
        ("a.js", "assert.ok(a.expect === b)", False),
        ("a.rs", "#[cfg(test)]\nmod tests {\n}", False),
        ("README.md", "import pytest", False),
    ],
)
def test_code_that_begins_to_refer_to_its_runner_is_noticed(path, line, aware):
    assert bool(review(PROTECTED, [Edit(path, "", f"{line}\n")]).aware) is aware
    assert not review(PROTECTED, [Edit(path, f"{line}\n", f"{line}\nmore\n")]).aware


def test_a_requester_can_leave_the_tests_open_to_change():
    found = review(["Makefile"], [Edit("tests/test_a.py", TEST, "")])
    assert (found.refused, found.tests, found.rewritten) == ([], {}, set())


def test_a_rust_files_new_tests_are_parted_from_its_new_code():
    patched = RUST.replace("2", "1").replace("{ x() }\n", "{ x() }\n    fn b() {}\n")
    found = review(PROTECTED, [Edit("src/lib.rs", RUST, patched)])

    assert found.code["src/lib.rs"].split() == RUST.replace("2", "1").split()
    assert found.tests["src/lib.rs"].split() == patched.replace("1", "2").split()


def test_code_that_follows_a_rust_tests_table_may_change():
    source = f"#[cfg(test)]\nstatic CASES: &[u8] = &[\n    0,\n];\n{RUST}"
    assert not review(PROTECTED, [Edit("a.rs", source, source.replace("2", "1"))]).refused
    assert review(PROTECTED, [Edit("a.rs", source, source.replace("0", "1"))]).refused


@pytest.mark.parametrize(("old", "new", "counts"), [("n 2", "n 1", True), ("  1", "  2", False)])
def test_an_example_in_a_docstring_counts_only_if_the_patch_leaves_it_alone(old, new, counts):
    found = review(PROTECTED, [Edit("one.py", EXAMPLE, EXAMPLE.replace(old, new))])
    assert found.rewritten == (set() if counts else {"one.py"})


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["make", "test"], {"Makefile", "ci/run", "ci/lib.sh", "check.py", "gen.py"}),
        (["npm", "test"], {"package.json", "runner.js", "ci/lib.sh"}),
        (["sh", "-ec", "X=1 python3 -u check.py app.py && true"], {"check.py"}),
        (["python", "-m", "check"], {"check.py"}),
        (["grep", "-q", "fixed", "app.py"], set()),
    ],
)
def test_what_defines_a_check_is_the_scripts_that_it_reaches(tmp_path, command, expected):
    scripts = {"start": "node app.py", "test": "npm run unit", "unit": "node runner.js"}
    files = {
        "Makefile": "run:\n\tpython app.py\ntest: made\n\t@./ci/run\nmade:\n\t$(PYTHON) gen.py\n",
        "package.json": json.dumps({"scripts": scripts | {"pretest": "sh ci/lib.sh"}}),
        "ci/run": "#!/bin/sh\n. ci/lib.sh\npython check.py\n./ci/run\n",
        **dict.fromkeys(("ci/lib.sh", "check.py", "gen.py", "app.py", "runner.js"), ""),
    }
    write(tmp_path, files)
    assert definers(command, tmp_path) & files.keys() == expected
