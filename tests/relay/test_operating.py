"""Import, export, query, retention and NIP-86."""

import gzip
import json
import time
from hashlib import sha256

import pytest

from agentbox.api.access import ListGrants
from agentbox.api.disk import Prune
from agentbox.api.relay import ExportEvents, ImportEvents, QueryEvents
from agentbox.errors import Forbidden, Invalid
from agentbox.identity.rights import Role
from agentbox.nostr import nip98
from agentbox.nostr.keys import SecretKey
from agentbox.relay import operations, server
from tests.relay.client import make, wrap_for
from tests.support.box import eventually

NOTES, DAY = {"kinds": [1]}, 86400
RPC = {"Content-Type": "application/nostr+json+rpc"}


def parsed(lines):
    return [json.loads(line) for line in lines.split("\n") if line]


def test_an_export_imports_into_another_box_with_its_private_events(
    start_box, connect, monkeypatch
):
    monkeypatch.setattr(operations, "_PAGE_EVENTS", 2)
    old, new = start_box(), start_box()
    alice = old.member()
    events = [
        make(alice, 1, "line\u2028separator \x85 \u202e", at=5),
        make(alice, 1, tags=[["-"]], at=9),
        wrap_for(alice.pubkey, at=2),
        make(alice, 4, at=7),
    ]
    connect(old, alice).publish(*events)

    exported = old.cli("relay", "export", "--filter", '{"until":10}')
    tally = new.cli_json("relay", "import", stdin=exported)

    assert parsed(exported) == events
    assert tally == {"stored": 4, "duplicates": 0, "rejected": {}}
    assert parsed(new.cli("relay", "query", '{"until":10}')) == [events[1], events[3], events[0]]
    assert new.cli_json("relay", "query", '{"until":10,"limit":1}') == [events[1]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_import_as_windows_saves_it_counts_rejected_lines_by_reason(
    box, alice, tmp_path, encoding
):
    note, forged = make(alice, 1, "é"), make(alice) | {"content": "changed"}
    lines = [
        json.dumps(note),
        "",
        f"  {json.dumps(note)} ",
        json.dumps(forged),
        "{",
        "x" * 3_000_000,
    ]
    lines += [json.dumps(forged), json.dumps(make(alice, 20001)), json.dumps(make(alice))]
    (file := tmp_path / "events.jsonl").write_bytes("\r\n".join(lines).encode(encoding))

    tally = box.cli_json("relay", "import", file)

    assert (tally["stored"], tally["duplicates"]) == (2, 1)
    assert {reason: tuple(case.values()) for reason, case in tally["rejected"].items()} == {
        "invalid: the event's id is not the hash of its fields": (2, "line 4"),
        "invalid: not a Nostr event: Input data was truncated": (1, "line 5"),
        "invalid: an event may have 524288 bytes": (1, "line 6"),
        "invalid: ephemeral events are not stored": (1, "line 8"),
    }


def test_commands_name_what_is_wrong_with_their_input(box, tmp_path):
    (packed := tmp_path / "events.gz").write_bytes(gzip.compress(b"{}")[:-9])
    (earlier := tmp_path / "earlier.jsonl").write_text("kept")

    assert "cut short" in box.cli("relay", "import", packed, fails=True)
    assert "not a JSON object" in box.cli("relay", "query", "{kinds:[1]}", fails=True)
    assert "no field 'kind'" in box.cli(
        "relay", "export", earlier, "--filter", '{"kind":1}', fails=True
    )
    assert earlier.read_text() == "kept"


def test_a_large_result_comes_in_pages(box, alice, peer):
    peer.publish(*(notes := [make(alice, 1, f"{n:<400000}", at=99 - n) for n in range(15)]))

    first = box.call(QueryEvents(NOTES))
    second = box.call(QueryEvents(NOTES, after=first.next))

    assert parsed(first.lines + second.lines) == notes
    assert second.next is None


def test_only_the_operator_imports_and_exports(box, alice):
    for operation in ExportEvents(), ImportEvents(""):
        with pytest.raises(Forbidden):
            box.call(operation, alice)
    with pytest.raises(Invalid, match="no limit"):
        box.call(ExportEvents({"limit": 1}))


def test_retention_goes_by_arrival_and_spares_evidence_and_undelivered_mail(
    start_box, connect, skip_ahead, monkeypatch
):
    monkeypatch.setattr(server, "TICK_SECONDS", 0.01)
    box = start_box("[relay]\nretention_days = 10")
    alice, absent, late = box.member(), box.member(), box.member()
    writer = connect(box, alice)
    old, read, unread, read_late = make(alice), *(wrap_for(k.pubkey) for k in (alice, absent, late))
    lasting = [make(alice, kind) for kind in (0, 5, 1985, 8640, 8655, 38640)]
    writer.publish(old, read, unread, read_late, *lasting)
    assert writer.query({"kinds": [1059]}) == [read]

    def kept():
        ids = [event["id"] for event in (old, read, unread, read_late, backdated, *lasting)]
        return parsed(box.call(ExportEvents({"ids": ids})).lines)

    box.restart()
    skip_ahead(9 * DAY)
    connect(box, alice).publish(backdated := make(alice, at=1000))
    assert connect(box, late).query({"kinds": [1059]}) == [read_late]
    assert len(kept()) == 11
    skip_ahead(2 * DAY)
    box.restart()

    box.call(Prune())
    assert kept() == [unread, read_late, *lasting, backdated]


def test_an_expired_event_is_erased(box, alice, peer, skip_ahead):
    peer.publish(make(alice, 7777, "soon gone", [["expiration", str(int(time.time()) + 60)]]))
    assert peer.count({"search": "gone"}) == 1

    async def traces():
        return await box.parts.core.db.query(
            "SELECT 1 FROM relay_events WHERE kind = 7777 UNION ALL "
            "SELECT 1 FROM relay_terms WHERE kind = 7777 UNION ALL "
            "SELECT 1 FROM relay_search('gone')"
        )

    skip_ahead(61)
    box.restart()

    assert eventually(lambda: not box.inside(traces()))


def test_a_clock_that_leaps_ahead_and_back_erases_nothing(start_box, connect, skip_ahead):
    box = start_box("[relay]\nretention_days = 10")
    alice = box.member()
    events = [make(alice), make(alice, 7777, "", [["expiration", str(int(time.time()) + 60)]])]
    connect(box, alice).publish(*events)
    relay = next(part for part in box.parts.parts if isinstance(part, server.Relay))

    skip_ahead(365 * DAY)
    box.inside(relay._hub.maintenance.run_once())
    box.call(Prune())
    skip_ahead(-365 * DAY)

    assert connect(box, alice).count({"authors": [alice.pubkey]}) == 2


def rpc(box, method, *params, key=None):
    body = json.dumps({"method": method, "params": params})
    return box.http("POST", "/", key or box.operator, body, RPC)


def test_nip86_answers_only_the_operator_and_only_for_the_signed_body(box, alice):
    body = b'{"method": "supportedmethods", "params": []}'

    def signed_for(url, content):
        proof = nip98.authorization(box.operator, "POST", url, sha256(content).hexdigest())
        return box.http("POST", "/", None, body, RPC | {"Authorization": proof})

    assert "banpubkey" in signed_for(box.relay, body).json()["result"]
    assert signed_for(box.relay, b"something else").status_code == 401
    assert box.http("POST", "/", None, body, RPC).status_code == 401
    assert rpc(box, "supportedmethods", key=alice).status_code == 401


def test_nip86_allows_and_bans_keys_through_the_grants(box, peer, connect):
    bob = SecretKey.generate()
    listed = [{"pubkey": bob.pubkey, "reason": "why"}]

    assert rpc(box, "allowpubkey", bob.pubkey, "why").json() == {"result": True}
    assert bob.pubkey in [grant.key for grant in box.call(ListGrants(Role.MEMBER))]
    assert rpc(box, "listallowedpubkeys").json()["result"][-1:] == listed
    rpc(box, "banpubkey", bob.pubkey, "why")
    assert box.cli_json("relay", "manage", "listbannedpubkeys") == listed
    assert peer.offer(make(bob))[1].startswith("blocked:")
    rpc(box, "unbanpubkey", bob.pubkey)
    connect(box, bob).publish(make(bob))
    rpc(box, "unallowpubkey", bob.pubkey)
    assert connect(box, bob).offer(make(bob))[1].startswith("restricted:")


def test_nip86_choices_outlast_a_restart(box, alice, peer, connect):
    peer.publish(note := make(alice))
    rpc(box, "banevent", note["id"], "spam")
    rpc(box, "disallowkind", 7)
    rpc(box, "changerelayname", "Tide pool")

    peer = connect(box.restart(), alice)

    assert peer.query(NOTES) == []
    assert not peer.offer(note)[0] and not peer.offer(make(alice, 7))[0]
    assert rpc(box, "listbannedevents").json()["result"] == [{"id": note["id"], "reason": "spam"}]
    about = box.http("GET", "/", headers={"Accept": "application/nostr+json"})
    assert about.json()["name"] == "Tide pool"
    rpc(box, "allowevent", note["id"])
    rpc(box, "allowkind", 7)
    peer.publish(note, make(alice, 7))


def test_a_wrong_nip86_call_gets_its_error(box):
    for call in [
        ("nothing",),
        ("banpubkey",),
        ("banpubkey", 5),
        ("banpubkey", box.operator.pubkey),
        ("banevent", "abc"),
        ("allowkind", 70000),
        ("changerelayname", "a", "b"),
    ]:
        reply = rpc(box, *call)
        assert (reply.status_code, reply.json()["result"]) == (200, None) and reply.json()["error"]
    assert box.http("POST", "/", box.operator, "[", RPC).status_code == 400
    assert box.http("POST", "/", box.operator, " " * 70_000, RPC).status_code == 413
    assert box.http("POST", "/", box.operator, "{}").status_code == 415
