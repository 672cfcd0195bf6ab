"""Markdown and code, as the box renders them for the console."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.api.rendering import Code, HighlightCode, Node, RenderMarkdown, Span
from agentbox.console.rendering import markdown
from agentbox.core.offload import worker
from tests.support.long import long


def blocks(text):
    return markdown.render_all([text])[0].blocks


def walk(nodes):
    for node in nodes:
        yield node
        yield from walk(node.children if isinstance(node, Node) else ())


def links(text):
    return [node.href for node in walk(blocks(text)) if isinstance(node, Node) and node.href]


def test_a_device_gets_markdown_as_a_tree_whatever_its_line_ends(box):
    text = "# Plan\n\n3. **now**\n\n| a |\n|--:|\n| 1<br>2 |\n\n```py x\nprint(1)\n```\n"
    clean, windows = box.call(
        RenderMarkdown([text, "\ufeff" + text.replace("\n", "\r\n")]), box.device()
    )
    heading, steps, table, code = clean.blocks
    assert heading == Node("h1", ["Plan"])
    assert steps == Node("ol", [Node("li", [Node("strong", ["now"])])], start=3)
    assert Node("td", ["1", Node("br"), "2"], align="right") in walk([table])
    assert code == Node("pre", ["print(1)"], language="py")
    assert windows == clean


def test_html_stays_text_and_an_image_becomes_a_link():
    assert blocks("<img src=x onerror=a()>") == [Node("p", ["<img src=x onerror=a()>"])]
    shown = Node("a", ["[Image: cat]"], href="https://a.example/c.png")
    assert blocks("![cat](https://a.example/c.png)") == [Node("p", [shown])]


@pytest.mark.parametrize(
    "href", ["javascript:a()", " JaVa&#9;Script:a()", "data:image/png;base64,AA", "/pods/", "//a.b"]
)
def test_only_a_web_or_mail_address_becomes_a_link(href):
    assert links(f"[a]({href}) ![b]({href}) <{href}>") == []


def test_a_bare_address_is_a_link_without_the_punctuation_after_it():
    text = "(See https://a.example/x_y_z.) Or https://b.example/A_(b), `https://c.example`."
    assert links(text) == ["https://a.example/x_y_z", "https://b.example/A_(b)"]


def test_a_text_that_is_too_deep_long_or_slow_comes_back_whole_as_it_was_written(monkeypatch):
    for text in (">" * 200 + " deep", "*a " * 200 + "b" + "* c" * 200, "a" * 500_001):
        assert blocks(text) == [Node("p", [text])]
    monkeypatch.setattr(markdown, "MAX_SECONDS", -1)
    assert blocks("**a**") == [Node("p", ["**a**"])]


PIECES = ["- a", "2. b", "2", "", "", "```", "    c", "> d", "# e", "===", "|f|", "|-|", "g 👩‍💻"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=14), st.integers(1, 5))
def test_settled_blocks_and_the_rest_add_up_to_the_whole_however_the_text_arrives(lines, step):
    text, settled, tail = "\n".join(lines), [], ""
    for at in range(0, len(text), step):
        tail += text[at : at + step]
        (tree,) = markdown.render_all([tail])
        settled += tree.blocks[: tree.settled_blocks]
        tail = tail.split("\n", tree.settled_lines)[-1]
    assert settled + blocks(tail) == blocks(text)


@long
def test_code_is_coloured_by_its_language_or_its_files_name_and_never_changed(box, monkeypatch):
    text = "\nif a:\r\n\tb('سلام')  # 👩‍💻"
    names = ["Python", "src/a.py", "py", "no such language"]
    *known, unknown = box.call(HighlightCode([Code(text, name) for name in names]))
    coloured = {Span("if", "keyword"), Span("'سلام'", "string"), Span("# 👩‍💻", "comment")}
    for spans in known:
        assert coloured <= set(spans)
        assert "".join(span.text for span in spans) == text
    assert unknown == [Span(text)]

    monkeypatch.setattr(worker, "TIME_LIMIT_SECONDS", 1)
    slow = Code("a " * 99_000, "java")
    assert "".join(span.text for span in box.call(HighlightCode([slow]))[0]) == slow.text
