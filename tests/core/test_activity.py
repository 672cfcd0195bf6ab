import json
from hashlib import sha256

import apsw
import pytest
from rdflib import PROV, RDF, Graph, URIRef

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
