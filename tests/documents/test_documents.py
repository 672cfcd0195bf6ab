import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.documents import charsets, pages, readable, urls
from agentbox.documents.reader import Documents
from agentbox.errors import Invalid, Unprocessable, UnsupportedMediaType
from tests.documents.support import pdf
from tests.support.long import long

BASE = "https://site.test/dir/page"
RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. Это обычный русский текст."
GERMAN = "Zwölf Boxkämpfer jagen Viktor quer über den großen Sylter Deich, für 5 € am Tag."


def markdown(source):
    return pages.as_markdown(source, BASE).text


def test_a_page_keeps_all_its_text_and_links_with_the_menus_last():
    text = markdown(
        '<?xml version="1.0" encoding="latin-1"?><base href="/v2/"><script>code()</script>'
        '<nav><a href="../">Home</a></nav><p>Beside</p><main><h1>Über<a href="#x">#</a></h1>'
        '<pre>if a:\n    b</pre><a href="a b"><img src="x.png" alt="Next"></a></main></html>After'
    )
    assert text.split("\n\n") == [
        "# Über#",
        "```\nif a:\n    b\n```",
        "[Next](https://site.test/v2/a%20b)",
        "Beside",
        "After",
        "[Home](https://site.test/)",
    ]


def test_a_table_of_data_stays_one_and_a_forums_layout_does_not():
    data = "<table><tr><th>Day</th><th>Tide</th></tr><tr><td>Mon</td><td>6:10</td></tr></table>"
    text = markdown(f"<table><tr><td>Ann wrote</td><td><p>See</p>{data}</td></tr></table>")
    assert text == "Ann wrote\n\nSee\n\n| Day | Tide |\n| --- | --- |\n| Mon | 6:10 |"


@pytest.mark.parametrize("path", ["/T_(film)", "/a)b", "/a(b", "/a.", "/a_b_*c*", "/é?a[]=1|2&b"])
def test_a_link_is_found_as_the_model_is_shown_it(path):
    for source in ('<a href="{}">it</a>.', '<table><tr><td><a href="{}">it</a></table>'):
        text = markdown(source.format(path))
        shown = text.partition("](")[2].rpartition(")")[0]
        assert list(urls.find(text)) == [str(urls.exact(shown))]


@pytest.mark.parametrize(
    "text",
    ["{}.", "({})", "[a]({}), b", "<{}>", '"{}"', "'{}'", "**{}**", "见{}。好", "{}\r\nb", "`{}`?"],
)
def test_a_url_is_found_in_a_sentence(text):
    assert list(urls.find(text.format("https://a.test/b_(c)?d=e"))) == ["https://a.test/b_(c)?d=e"]


@given(st.text(alphabet="aA%2fF/.?#&=+ é[]:@\\", max_size=20))
def test_the_exact_spelling_of_a_url_is_its_own(rest):
    with suppress(Invalid):
        url = urls.exact(f"https://a.test{rest}")
        assert str(urls.exact(str(url))) == str(url)


@pytest.mark.parametrize(
    ("text", "codec", "content_type"),
    [
        (RUSSIAN, "koi8-r", 'text/plain; Charset="KOI8-R"'),
        (RUSSIAN, "cp1251", "text/plain"),
        (RUSSIAN, "utf-16", "text/plain; charset=utf-8"),
        (RUSSIAN, "utf-8", "text/html; charset=iso-8859-1"),
        (GERMAN, "cp1252", "text/html; charset=iso-8859-1"),
        (GERMAN, "cp1252", "text/html; charset=nonsense"),
        ('<meta charset="Shift_JIS">①日本語', "cp932", "text/html"),
        ("<meta content='text/html; charset=gb2312'>中文喆", "gbk", "text/html"),
        ("日本語", "iso2022_jp", "text/plain; charset=iso-2022-jp"),
    ],
)
def test_text_is_read_in_its_character_set(text, codec, content_type):
    assert charsets.decode(text.encode(codec), content_type) == text


@settings(max_examples=30)
@given(st.text(alphabet='a \n"é語\\', min_size=1, max_size=9), st.integers(0, 6000))
def test_the_parts_of_a_text_add_up_to_it_and_each_fits_a_result(piece, times):
    text = piece * times
    parts = [readable.part_of(text, n + 1)[0] for n in range(readable.part_of(text, 1)[1])]
    assert "".join(parts) == text
    longest = max(len(json.dumps(part, ensure_ascii=False).encode()) for part in parts)
    assert longest <= readable.PART_BYTES + 2


def test_each_kind_of_document_is_read_or_refused_with_the_cause(box):
    documents = next(part for part in box.parts.parts if isinstance(part, Documents))

    def read(body, content_type=""):
        return box.inside(documents.read(body, content_type, BASE))

    report = read(pdf("See https://a.test/b", ""), "application/octet-stream")
    assert (report.title, report.links) == ("Report", ("https://a.test/b",))
    assert "[Page 2]\n(This page has no text" in report.text
    assert read(rb'{"a": "https:\/\/a.test\/"}', "application/json").links == ("https://a.test/",)
    assert read(b"<b>a</b>\r\n\x1b", "text/plain").text == "<b>a</b>\n"
    assert read(b"<!DOCTYPE html><b>a</b>").text == "**a**"
    assert read(b"", "text/html").text == ""
    assert "deep" in read(b"<div>" * 300 + b"deep", "text/html").text
    moved = read(b"<meta http-equiv=Refresh content='0; URL=new'>", "text/html")
    assert moved.links == ("https://site.test/dir/new",)
    with pytest.raises(UnsupportedMediaType, match="image/png"):
        read(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png")
    with pytest.raises(Unprocessable, match="damaged"):
        read(b"%PDF-1.7 and no more")


@long
def test_the_box_itself_loads_no_parser():
    code = "import sys, agentbox.box; print({'lxml', 'pypdfium2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
