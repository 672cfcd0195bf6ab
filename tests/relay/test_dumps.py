"""`relay import` reads events in the forms in which other tools write them."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.cli import dumps
from agentbox.errors import Invalid
from agentbox.nostr.keys import SecretKey
from tests.relay.client import make

KEY = SecretKey.generate()
NOTE = make(KEY, 1, 'é 😀 \u2028 {"a": [\\\n', [["t", "}{"]])
EVENTS = [NOTE, make(KEY, 6, json.dumps(make(KEY))), make(KEY, 0, '{"name":"A"}')]


def lines(values):
    return "".join(f"{json.dumps(value, ensure_ascii=False)}\n" for value in values)


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("backup/events.json", data)
        archive.writestr("__MACOSX/backup/._events.json", b"\0\5")
        archive.writestr("avatar.png", b"\x89PNG")
    return packed.getvalue()


FORMS = [
    lines,
    json.dumps,
    lambda events: json.dumps(events, indent=2),
    lambda events: "".join(json.dumps(event, indent=2) for event in events),
    lambda events: "[\n" + ",\n".join(map(json.dumps, events)) + "\n]",
    lambda events: json.dumps({"pubkey": KEY.pubkey, "counts": {"1": 2}, "events": events}),
    lambda events: f"const data = {json.dumps(events, indent=2)};",
    lambda events: lines([*(["EVENT", "sub", event] for event in events), ["EOSE", "sub"]]),
    lambda events: lines(["EVENT", event] for event in events),
    lambda events: lines([events[0], ["EVENT", events[1]], *events[2:]]),
    lambda events: lines({"relay": "wss://a.example", "event": event} for event in events),
    lambda events: json.dumps([{"content": json.dumps(event)} for event in events]),
    lambda events: json.dumps([json.dumps(event) for event in events]),
]
PACKINGS = [bytes, gzip.compress, bz2.compress, lzma.compress, dumps.zstd.compress, zipped]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "dump"


def read(path):
    return [json.loads(line) for batch in dumps.batches(path) for line in batch.lines.split("\n")]


@given(
    st.sampled_from(FORMS),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(PACKINGS),
)
def test_every_form_gives_the_same_events_however_it_is_saved(file, form, end, encoding, pack):
    file.write_bytes(pack(form(EVENTS).replace("\n", end).encode(encoding)))
    assert read(file) == EVENTS


@pytest.mark.parametrize("form", FORMS)
def test_a_dump_of_many_batches_loses_nothing_at_their_edges(file, monkeypatch, form):
    monkeypatch.setattr(dumps, "_BATCH_CHARACTERS", 2000)
    events = [NOTE | {"content": "x" * size} for size in range(0, 900, 7)]
    file.write_text(form(events), "utf-8")
    assert read(file) == events


def test_a_folder_and_its_tar_give_the_events_of_each_file(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    for number, event in enumerate(EVENTS):
        (folder / f"{number}.json").write_text(json.dumps(event, indent=2))
    packed = shutil.make_archive(tmp_path / "notes", "gztar", folder)
    assert read(folder) == read(tmp_path / packed) == EVENTS


def test_the_database_of_nostr_rs_relay_is_read_without_its_deleted_events(file):
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("CREATE TABLE event (id INTEGER PRIMARY KEY, hidden INTEGER, content TEXT)")
        rows = zip((0, 1, None), map(json.dumps, EVENTS), strict=True)
        db.executemany("INSERT INTO event (hidden, content) VALUES (?, ?)", rows)
    assert read(file) == [EVENTS[0], EVENTS[2]]


@pytest.mark.parametrize("pack", PACKINGS[1:])
def test_a_packed_file_that_is_cut_short_is_an_error(file, pack):
    file.write_bytes(pack(lines(EVENTS).encode())[:-30])
    with pytest.raises(Invalid, match="cut short"):
        read(file)


def test_endless_nesting_is_refused(file):
    file.write_text('{"pubkey":' * 5000)
    with pytest.raises(Invalid, match="not JSON"):
        list(dumps.batches(file))


def test_a_bad_event_in_an_array_is_named_and_costs_no_other(box):
    forged, unsigned = NOTE | {"content": "changed"}, NOTE | {"sig": None}
    text = json.dumps([EVENTS[0], forged, EVENTS[1], unsigned, EVENTS[2], NOTE], indent=1)
    tally = box.cli_json("relay", "import", stdin=text[:-40])
    assert tally["stored"] == 3
    assert [each["first"] for each in tally["rejected"].values()] == [
        "event 2",
        "event 4",
        "event 6",
    ]
