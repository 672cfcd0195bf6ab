import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.agents.files.naming import identify, safe_name
from agentbox.pod import paths
from tests.agents.files.support import picture

M4A = b"\0\0\0\x18ftypmp42\0\0\0\0isommp42" + bytes(100)
WEBM = b"\x1aE\xdf\xa3\x9fB\x82\x84webm" + bytes(20)
PIECES = st.sampled_from(["..", "/", "\\", ".acl", ".meta", "-", ".", "\u202e", "\0", "é" * 70])


@given(st.lists(PIECES | st.text(max_size=8), max_size=8).map("".join))
def test_any_name_becomes_one_plain_name_that_stays_as_it_is(given):
    name = safe_name(given)
    assert name[0] not in ".-"
    assert name.isprintable()
    assert "/" not in name
    assert len(name.encode()) <= 125
    assert shlex.split(name) == [name]
    assert not paths.is_auxiliary(paths.canonical(f"/{name}"))
    assert safe_name(name) == name


@pytest.mark.parametrize(
    ("name", "claimed", "head", "expected"),
    [
        ("", "image/png", picture(kind="JPEG"), ("file.jpg", "image/jpeg")),
        ("", "audio/mp3", M4A, ("file.m4a", "audio/mp4")),
        ("Memo 1.M4A", "", M4A, ("Memo_1.M4A", "audio/mp4")),
        ("clip.mp4", "", M4A, ("clip.mp4", "video/mp4")),
        ("C:\\Users\\me\\Größen.CSV", "", b"a,b\r\n", ("Größen.CSV", "text/csv")),
        ("", "text/comma-separated-values", b"a,b\r\n", ("file.csv", "text/csv")),
        ("", "application/vnd.ms-excel", b"a,b\r\n", ("file.csv", "text/csv")),
        ("note.webm", "", WEBM + b"\x86\x86A_OPUS", ("note.webm", "audio/webm")),
        ("clip.webm", "", WEBM + b"\x86\x86A_OPUS\x86\x85V_VP8", ("clip.webm", "video/webm")),
        ("cars.txt", "", b"BMW, Audi", ("cars.txt", "text/plain")),
        ("notes", "no type", b"hello", ("notes", "text/plain")),
        ("Makefile", "", b"all:", ("Makefile", "text/plain")),
        ("page.jpg", "image/jpeg", b"<html>Not found", ("page.jpg", "text/plain")),
        ("scan", "application/octet-stream", b"%PDF-1.4\n", ("scan.pdf", "application/pdf")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_bytes_decide_what_a_picture_or_a_sound_is(name, claimed, head, expected):
    assert identify(name, claimed, head) == expected
