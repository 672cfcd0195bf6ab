from urllib.parse import quote

import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from agentbox.api.pod import ListMandates
from agentbox.api.system import GetStatus, ListActivity
from agentbox.client import Client
from agentbox.client.aio import AsyncClient
from agentbox.errors import Unavailable
from agentbox.identity import did
from tests.identity.support import check_document


def test_the_probes_and_the_meta_route_are_public(box):
    assert box.http("GET", "/livez").json()["live"] is True
    assert box.http("GET", "/ready").json()["ready"] is True
    health = box.http("GET", "/health").json()
    assert (health["status"], health["adapters"]["pods"]) == ("ok", "healthy")
    meta = box.http("GET", "/v1/meta").json()
    assert (meta["federation_mode"], meta["adapter_impls"]["pods"]) == ("standalone", "local")


def test_metrics_count_operations_by_outcome(box):
    box.call(GetStatus())
    families = text_string_to_metric_families(box.http("GET", "/metrics", box.operator).text)
    counts = [
        sample.value
        for family in families
        for sample in family.samples
        if sample.name.endswith("_count")
        and sample.labels == {"operation": "GetStatus", "outcome": "ok"}
    ]
    assert counts == [1]


def test_the_openapi_document_is_valid_and_describes_every_operation(box):
    document = box.http("GET", "/v1/openapi.json").json()
    validate(document)
    entries = [entry for path in document["paths"].values() for entry in path.values()]
    served = {kind.__name__ for kind in box.parts.core.operations.handlers}
    assert {entry["operationId"] for entry in entries} == served
    assert all(entry["description"] for entry in entries)


def test_the_boxs_own_keys_have_public_did_documents(box):
    key = box.agent().pubkey
    document = box.http("GET", f"/.well-known/did/nostr/{key}.json").json()
    assert check_document(document) == key
    assert [s["serviceEndpoint"] for s in document["service"]] == [
        box.relay,
        f"{box.url}/pods/{key}/",
    ]
    assert box.http("GET", f"/.well-known/did/nostr/{box.member().pubkey}.json").status_code == 404


def test_the_resolver_leads_to_what_a_name_stands_for(box):
    def resolve(name):
        return box.http("GET", f"/v1/uri/{quote(name, safe='')}", box.operator)

    activity = box.call(ListActivity(limit=1)).events[0]["payload"]["activity_urn"]
    agent = did.did(box.agent().pubkey)
    names = {activity: activity, agent: agent, "urn:agentbox:agent:assistant": agent}
    names |= {mandate.urn: mandate.urn for mandate in box.call(ListMandates())}
    for name, mention in names.items():
        assert (reply := resolve(name)).status_code == 307
        assert mention in box.http("GET", reply.headers["Location"], box.operator).text
    assert resolve("urn:agentbox:bead").json()["error"] == "malformed-uri"
    assert resolve("urn:agentbox:adr:none").status_code == 404


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b'{"agnet": "x"}', b'{"agent": 1}', b"\xff", b'{"agent":' + b"[" * 100_000],
)
def test_a_bad_body_is_400_with_where_to_look(box, body):
    reply = box.http("POST", "/v1/tokens", box.operator, body)
    assert reply.status_code == 400
    assert "openapi.json" in reply.json()["message"]


def test_an_unknown_path_or_method_is_answered_in_json(box):
    assert box.http("GET", "/v1/nothing").json()["error"] == "not-found"
    assert box.http("DELETE", "/livez").status_code == 405


def test_the_client_outlives_a_restart_and_names_a_box_that_is_down(box):
    with Client.local(box.home) as client:
        before = client(GetStatus()).operator
        box.restart()
        assert client(GetStatus()).operator == before
        box.stop()
        with pytest.raises(Unavailable, match="did not answer"):
            client(GetStatus())


async def test_the_asyncio_client_gives_the_same_types(box):
    async with AsyncClient.local(box.home) as client:
        assert (await client(GetStatus())).agents == box.call(GetStatus()).agents
