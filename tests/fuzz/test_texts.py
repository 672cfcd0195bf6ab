"""Text that a person, a model or a program wrote, spoilt: each reader gives a result or refuses."""

import json
from contextlib import suppress
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import example, given

from agentbox.agents.chat.syntax import parse_command
from agentbox.agents.tools.toolbox import parse_arguments
from agentbox.config.command_line import program_words
from agentbox.console.rendering.markdown import render_all
from agentbox.documents import charsets, pages, urls
from agentbox.documents.preview import entries_in
from agentbox.pod.paths import locate
from agentbox.solid_apps.clients import read_metadata
from agentbox.times import seconds
from agentbox.triggers.meaning import parse_when, parse_zone
from agentbox.triggers.schedule import Timetable, plan
from agentbox.work.checking import reports
from agentbox.work.checking.definers import definers
from agentbox.work.checkout import patches
from agentbox.work.checkout.paths import Refused
from tests.fuzz.support import STRIDE, each_spoilt, examples, spliced
from tests.fuzz.test_parsers import NOW, answers
from tests.support.long import long

ZONE, BASE = ZoneInfo("Europe/Berlin"), "http://a.example"
SIGNS = [sign.encode() for sign in "*/-,#:.@%[]()<>|`'\\\n\t$=&;"]


def texts(*sound):
    """As they come out of JSON, so with no half of a surrogate pair."""
    return spliced(*map(str.encode, sound), pieces=[*SIGNS, b"0", b"99", b"9" * 20]).map(
        lambda data: data.decode(errors="replace")
    )


@examples(200)
@given(
    texts(
        *("30 7 * * mon-fri", "*/5 0-23/2 L 1,2 5#2", "0 0 29 2 *", "@daily", "in 2h 30m"),
        *("2040-03-25T02:30:00+01:00", "every 2 days at 7:30 pm", "25 March 2040 9am UTC"),
    )
)
@example("9" * 5000 + " 7 * * *")
def test_any_time_is_refused_or_can_be_planned(typed):
    if schedule := answers(parse_when, typed, ZONE, NOW):
        assert msgspec.json.encode(plan(schedule, Timetable(), ZONE, NOW))


LINES = {
    parse_zone: ["America/New_York"],
    seconds: ["1h 30m"],
    parse_command: ["/approve abc always"],
    parse_arguments: ['{"a": [1]}', '"{\\"a\\": 1}"'],
    urls.exact: ["https://a.example:8/b?c=%41#d", "a.example/b", "http://[::1]/"],
    (lambda line: program_words(line, None)): ["~/a './b c' \"d\" \\\n e"],
    (lambda url: locate(url, [BASE])): [f"{BASE}/pods/{'ab' * 32}/a%20b/c.acl?d#e"],
}


@pytest.mark.parametrize("read", LINES, ids=lambda read: LINES[read][0][:20])
def test_any_line_is_read_or_refused(read):
    @examples(60)
    @given(texts(*LINES[read]))
    def check(line):
        answers(read, line)

    assert all(map(read, LINES[read]))
    check()


def test_a_tools_arguments_that_could_not_be_sent_back_are_refused():
    assert answers(parse_arguments, {"a": "\ud800"}) is None


MARKDOWN = (
    "# a\n\n1. *b* `c` [d](https://a.example/e 'f') ![g](h)\n   - [x] <i>j</i>\n\n> k\n\n"
    "| l | m |\n|:-|-:|\n| n | &#38; |\n\n```python\nprint(1)\n```\n\n[o]: <p>\n"
)
PAGE = (
    '<html><head><meta charset="latin-1"><base href="/a/"><title>a</title></head><body><nav>b</nav>'
    '<h1>c</h1><ol start="2"><li><a href="d?e#f">g</a></li></ol><pre><code>h</code></pre>'
    '<table><tr><th colspan="2">i</th></tr><tr><td><img src="k" alt="l"></td></tr></table>'
)


@examples(60)
@given(texts(MARKDOWN))
def test_any_markdown_is_rendered(text):
    assert msgspec.json.encode(render_all([text]))


@long
@examples(100)
@given(spliced(PAGE.encode(), pieces=[*SIGNS, b"<table>", b"<div>" * 3000, b"http://[", b"utf-7"]))
def test_any_page_gives_text_that_can_be_sent(body):
    if (source := charsets.decode(body, "text/html")) is not None:
        assert msgspec.json.encode(answers(pages.as_markdown, source, BASE))


NOTE = {"type": "Note", "content": "a", "attributedTo": "b", "published": "c"}
CLIENT = {"client_id": BASE, "client_name": "a", "redirect_uris": [BASE]}
JEST = {"name": "a", "status": "failed", "assertionResults": [{"title": "b", "status": "passed"}]}
DOCUMENTS = {
    entries_in: [{"orderedItems": [NOTE]}, {"type": "Create", "object": NOTE}],
    read_metadata: [CLIENT],
    (lambda data: reports.from_file(".json", data)): [{"testResults": [JEST]}],
    (lambda data: reports.from_file(".jsonl", data)): [["a", "passed"]],
}


@pytest.mark.parametrize("read", DOCUMENTS, ids=lambda read: str(DOCUMENTS[read])[:20])
def test_any_json_document_is_read_or_refused(read):
    assert all(read(json.dumps(sound).encode()) for sound in DOCUMENTS[read])
    for document in each_spoilt(*DOCUMENTS[read], stride=STRIDE):
        assert msgspec.json.encode(answers(read, json.dumps(document).encode()))


@examples(60)
@given(
    texts(
        "--- FAIL: TestA (0.1s)\nFAIL\ta/b\t0.1s\n",
        '{"Time": 1, "Action": "output", "Package": "a", "Output": "--- PASS: B (1s)\\nok  \\ta"}',
        "     Running src/lib.rs (a/b-12ab)\ntest c::d ... ok\ntest e.rs - f (line 1) ... ",
    )
)
def test_any_output_of_a_runner_gives_tests_with_names_of_one_line(output):
    report = reports.combined(reports.from_output(output), "/tree")
    assert all(name.isprintable() for name in (*report.tests, *report.errors))


@examples(60)
@given(
    texts("include a.mk\ntest: b\n\t$(MAKE) -f c && npm run d\nb:\n\t@sh './e f'\n"),
    texts('{"scripts": {"d": "A=1 node g.js | npm test", "pretest": "make b"}}'),
)
def test_any_makefile_and_package_json_count_as_defining_a_check(tmp_path_factory, make, package):
    tree = tmp_path_factory.mktemp("tree")
    (tree / "Makefile").write_text(make)
    (tree / "package.json").write_text(package)
    assert "Makefile" in definers(["make", "test"], tree)


PATCH = (
    b"diff --git a/a b/b/c\nold mode 100644\nnew mode 100755\nrename from a\nrename to b/c\n"
    b"--- a/a\n+++ b/b/c\n@@ -1 +1 @@\n-one\n+two\n"
    b"diff --git a/d b/d\nnew file mode 120000\n--- /dev/null\n+++ b/d\n@@ -0,0 +1 @@\n+b\n"
)


@long
@examples(40)
@given(spliced(PATCH, pieces=[*SIGNS, b"../", b".git/", b'"', b"n" * 300]))
def test_any_patch_is_applied_or_refused_and_writes_only_in_its_tree(tmp_path_factory, patch):
    (tree := tmp_path_factory.mktemp("around") / "tree").mkdir()
    (tree / "a").write_text("one\n")
    with suppress(Refused):
        patches.apply(tree, patch)
    assert list(tree.parent.iterdir()) == [tree] and not (tree / ".git").exists()
