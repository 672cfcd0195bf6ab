"""Searching, previewing, downloading and deleting, as the console does them."""

import asyncio
import json
import zipfile
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.api.console import EndSession, StartSession
from agentbox.api.pod_browser import (
    CreateDownloadLink,
    DeleteTree,
    PreviewDocument,
    SearchContainer,
)
from agentbox.api.pod_tools import PodRead
from agentbox.api.previews import MAX_PREVIEW_BYTES, Entry
from agentbox.documents import word
from agentbox.errors import Forbidden, Invalid, NotFound
from agentbox.pod import paging, paths
from tests.documents.support import pdf
from tests.pod.support import JSON_LD, acl, agent, rule
from tests.support.long import long

BYTES = "application/octet-stream"
WORD_BODY = """<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<w:body><w:p><w:pPr><w:tabs><w:tab w:val="left"/></w:tabs></w:pPr><w:r><w:t>Rent is </w:t></w:r>
<w:del><w:r><w:delText>900</w:delText></w:r></w:del><w:ins><w:r><w:t>950 €</w:t></w:r></w:ins></w:p>
<w:tbl><w:tr><w:tc><w:p><w:r><w:t>May</w:t></w:r></w:p></w:tc>
<w:tc><w:p><w:r><w:t>paid</w:t></w:r></w:p></w:tc></w:tr></w:tbl></w:body></w:document>"""


def docx(body=WORD_BODY):
    with zipfile.ZipFile(packed := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", body)
    return packed.getvalue()


def names(page):
    return [member.path.removeprefix(paths.parent(member.path)) for member in page.members]


def test_containers_come_first_and_names_sort_and_match_as_a_person_expects(shared, folder):
    for name in ("photo-10.png", "Photo-9.png", "zoo/a", "R%C3%A9sum%C3%A9%20final.md", "c++.txt"):
        shared.store(folder + name, "x", "text/plain")
    shared.share(f"{folder}c++.txt")
    résumé = "R%C3%A9sum%C3%A9%20final.md"

    def found(query):
        return names(shared.box.call(SearchContainer(folder, query)))

    assert found("") == ["zoo/", "c++.txt", "Photo-9.png", "photo-10.png", résumé]
    assert found(" FINAL  resume") == found("re\u0301sumé") == found(".md") == [résumé]
    assert found("c++") == ["c++.txt"]
    assert found("%20") == []


@settings(max_examples=40)
@given(
    st.sets(st.text("aAé01 9/", min_size=1, max_size=4), max_size=25),
    st.sampled_from(["", "a", "e 1"]),
    st.integers(1, 6),
)
def test_pages_hold_each_match_once_whatever_their_size(typed, query, limit):
    rows = {(paths.escape(name) + "/" * name.endswith("/"), "a/b", 0, 0) for name in typed}

    async def no_text(_):
        return ""

    async def page(after, size):
        async def batches():
            for start in range(0, len(rows), 7):
                yield sorted(rows)[start : start + 7]

        return await paging.page(batches(), no_text, "/c/", query, after, size)

    async def walk():
        whole = await page("", 1000)
        seen, after = [], ""
        while after is not None:
            found = await page(after, limit)
            assert found.total == len(whole.members)
            seen, after = seen + found.members, found.next
        assert seen == whole.members

    asyncio.run(walk())


def test_a_note_reads_as_a_note_and_other_json_as_it_is(shared, folder):
    note = {"type": "Note", "content": "Buy\n**milk**", "attributedTo": "did:x", "published": "t"}
    records = {"note": note, "talk": {"orderedItems": [note, note]}, "other": {"content": 1}}
    for name, record in records.items():
        shared.store(folder + name, json.dumps(record), JSON_LD)
    shown = {name: shared.box.call(PreviewDocument(folder + name)) for name in records}

    assert shown["note"].entries == [Entry("Buy\n**milk**", "did:x", "t")]
    assert len(shown["talk"].entries) == 2
    assert (shown["other"].kind, shown["other"].text) == ("text", '{"content": 1}')
    listed = shared.box.call(SearchContainer(folder)).members
    assert [member.excerpt for member in listed] == [
        "Buy **milk**",
        "",
        "Buy **milk** Buy **milk**",
    ]
    assert names(shared.box.call(SearchContainer(folder, "MILK"))) == ["note", "talk"]


def test_a_long_text_is_cut_between_characters_and_says_so(shared, folder):
    shared.store(f"{folder}a.log", "\ufeffa\r\nb" + "é" * MAX_PREVIEW_BYTES, BYTES)
    shown = shared.box.call(PreviewDocument(f"{folder}a.log"))
    assert (shown.kind, shown.is_cut) == ("text", True)
    assert shown.text.rstrip("é") == "a\nb"


def test_a_word_file_gives_its_text_as_last_edited():
    assert word.as_text(docx()).text == "Rent is 950 €\nMay | paid"
    for damaged in (docx()[:-30], docx("<w:document")):
        with pytest.raises(Invalid, match="damaged"):
            word.as_text(damaged)


@long
@pytest.mark.parametrize(
    ("name", "body", "kind", "text"),
    [
        ("a.docx", docx(), "extract", "Rent is 950 €"),
        ("a.pdf", None, "extract", "Dear tenant"),
        ("broken.pdf", b"%PDF-1.4", "none", "damaged"),
        ("a.txt", "Grüße\r\n".encode("utf-16"), "text", "Grüße\n"),
        ("a.bin", bytes(range(256)), "none", "cannot be shown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_document_is_shown_as_text_or_says_why_not(shared, folder, name, body, kind, text):
    shared.store(folder + name, body or pdf(text), BYTES)
    shown = shared.box.call(PreviewDocument(folder + name))
    assert shown.kind == kind
    assert text in shown.text


@long
def test_an_agent_reads_a_word_file_as_text(shared, folder):
    shared.store(f"{folder}lease.docx", docx(), BYTES)
    assert shared.box.call(PodRead(f"{folder}lease.docx")).text.startswith("Rent is 950")


def test_a_link_gives_the_file_as_a_download_that_cannot_run(shared, folder):
    shared.store(f"{folder}%C3%A9%22.js", "alert(1)", "text/javascript")
    link = shared.box.call(CreateDownloadLink(f'{folder}é".js'))
    answer = shared.box.http("GET", link.path)

    assert answer.text == "alert(1)"
    assert answer.headers["Content-Type"] == BYTES
    assert answer.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%A9%22.js"
    assert answer.headers["Content-Security-Policy"].startswith("sandbox;")
    with pytest.raises(NotFound):
        shared.box.call(CreateDownloadLink(f"{folder}absent"))


def test_a_link_ends_with_its_session_its_access_and_its_minute(pod, bob, skip_ahead):
    box = pod.box
    token = box.call(StartSession()).token
    for name in "ab":
        pod.store(f"/{name}", "secret", "text/plain")
    by_session = box.call(CreateDownloadLink("/a"), token)
    by_key, shut_out = (box.call(CreateDownloadLink(path)) for path in ("/a", "/b"))

    box.call(EndSession(token), token)
    pod.store("/b.acl", acl("<./b>", rule(agent(bob), "R")))
    statuses = [box.http("GET", link.path).status_code for link in (by_session, shut_out, by_key)]
    assert statuses == [404, 403, 200]
    skip_ahead(61)
    assert box.http("GET", by_key.path).status_code == 404


def test_a_container_is_deleted_with_all_in_it_as_far_as_its_acls_allow(shared, folder, bob):
    for name in ("a/1", "a/b/2", "a/b/3", "ab", "kept/4"):
        shared.store(folder + name, "x", "text/plain")
    shared.share(f"{folder}a/b/")
    shared.store(f"{folder}kept/4.acl", acl("<./4>", rule(agent(bob), "R")))

    assert shared.box.call(DeleteTree(f"{folder}a/")) == 5
    with pytest.raises(Forbidden):
        shared.box.call(DeleteTree(f"{folder}kept/"))
    with pytest.raises(Invalid, match="root"):
        shared.box.call(DeleteTree("/"))
    assert shared.members(folder) == {f"{folder}ab", f"{folder}kept/"}
