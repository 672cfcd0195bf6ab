import json
from hashlib import sha256
from importlib.resources import files

import apsw
import pytest
from rdflib import PROV, RDF, Graph, URIRef

from agentbox.api.host import EmitAction, EmitActions
from agentbox.api.system import CheckAuditChain, ListActivity
from agentbox.identity.did import did

CHAINED = ("seq", "ts", "kind", "payload", "session_id", "execution_id")


def test_anyone_can_recompute_the_chain_across_restarts(box):
    box.member()
    box.restart().member()
    tail = "0" * 64
    for seq, entry in enumerate(box.call(ListActivity(limit=1000, since=-1)).events):
        assert (entry["seq"], entry.pop("prev_hash")) == (seq, tail)
        claimed = entry.pop("hash")
        chained = {name: entry[name] for name in CHAINED}
        text = json.dumps(chained, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert (tail := sha256((tail + text).encode()).hexdigest()) == claimed
    check = box.call(CheckAuditChain())
    assert (check.ok, check.tail_hash) == (True, tail)


def test_an_entry_is_prov_o_with_an_owner_and_a_urn(box):
    member = box.member()
    page = box.call(ListActivity(limit=1))
    payload = page.events[0]["payload"]
    graph = Graph().parse(data=json.dumps({"@context": page.context} | payload), format="json-ld")
    urn = URIRef(payload["activity_urn"])
    assert (urn, RDF.type, PROV.Activity) in graph
    assert graph.value(urn, PROV.wasAssociatedWith) == URIRef(payload["owner_did"])
    assert graph.value(urn, PROV.influenced) == URIRef(did(member.pubkey))


@pytest.mark.parametrize(
    "tampering",
    [
        "DELETE FROM activity WHERE seq = 1",
        "UPDATE activity SET entry = CAST(replace(entry, 'ok', 'no') AS BLOB) WHERE seq = 1",
    ],
)
def test_a_changed_or_missing_entry_is_named(box, tampering):
    box.stop()
    apsw.Connection(str(box.home.database)).execute(tampering)
    check = box.start().call(CheckAuditChain())
    assert (check.ok, check.broken_at) == (False, 1)


def test_a_follower_gets_each_later_entry_once_and_in_order(box):
    log = box.parts.core.activity
    last = box.call(EmitActions([EmitAction(1, 1, "query")] * 250)).event_ids[-1]

    async def followed(after):
        pages = log.follow(after, wait=False)
        return [entry["seq"] async for page in pages for entry in page if entry["seq"] <= last]

    assert box.inside(followed(-1)) == list(range(last + 1))
    assert box.inside(followed(last - 1)) == [last]
    assert box.inside(followed(last + 1000)) == []


def test_the_cursors_of_a_format_1_home_are_kept():
    migrations = files("agentbox.storage") / "migrations"
    db = apsw.Connection("")
    db.execute((migrations / "0001/adapters.sql").read_text())
    db.execute((migrations / "0001/host.sql").read_text())
    db.execute("INSERT INTO host_cursors (url, seq) VALUES ('http://a', 3)")
    db.execute("INSERT INTO event_copies (url, seq) VALUES ('http://a', 5)")
    db.execute((migrations / "0002/activity.sql").read_text())
    kept = db.execute("SELECT follower, url, seq FROM activity_cursors ORDER BY seq").fetchall()
    assert kept == [("host", "http://a", 3), ("events", "http://a", 5)]
