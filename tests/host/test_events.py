import json

import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from agentbox.api import host as api
from agentbox.api.access import CreateToken, ListGrants, RevokeToken
from agentbox.api.memory import StoreMemory
from agentbox.api.system import CheckAuditChain, ListActivity
from agentbox.errors import Forbidden, Invalid, TooLarge, Unprocessable
from agentbox.host.actions import node_id
from agentbox.identity.did import did
from agentbox.identity.rights import Role
from agentbox.nostr import nip98


def stream(box, credential, query=""):
    url = f"{box.url}/v1/agent-events/stream{query}"
    headers = {}
    if isinstance(credential, str):
        headers["Authorization"] = f"Bearer {credential}"
    elif credential:
        headers["Authorization"] = nip98.authorization(credential, "GET", url)
    return connect("ws" + url.removeprefix("http"), additional_headers=headers, proxy=None)


def heard(socket):
    frame = socket.recv(10)
    assert isinstance(frame, str)
    return json.loads(frame)["params"]["event"]


@pytest.mark.parametrize(
    ("name", "number"),
    [("abc", 96354), ("", 0), ("😀", 1772899), ("polygenelubricants", 2**31), (7, 7)],
)
def test_a_node_id_is_the_positive_hash_of_utf16_units(name, number):
    assert node_id(name) == number


def test_an_emitted_action_is_streamed_listed_and_chained(box):
    sent = {"source_agent_id": "abc", "target_node_id": 9, "action_type": 4, "metadata": {"n": 1}}
    with stream(box, box.device()) as socket:
        reply = box.http("POST", "/v1/agent-events/emit", box.agent(), json.dumps(sent)).json()
        action = heard(socket)
    assert reply == {"success": True, "event_id": action["id"], "broadcast_count": 1}
    assert action.items() >= (sent | {"source_agent_id": 96354, "duration_ms": 100}).items()
    assert (action["action_type_name"], action["source_urn"]) == ("link", did(box.agent().pubkey))
    (entry,) = box.call(ListActivity(id=str(action["id"]))).events
    assert entry.items() >= action.items()
    assert box.call(ListActivity(id=entry["payload"]["activity_urn"])).events == [entry]
    assert box.call(CheckAuditChain()).ok


def test_a_stream_resumes_and_shows_an_agent_only_its_own(box):
    first = box.call(api.EmitAction(1, 1, "query")).event_id
    ids = box.call(api.EmitActions([api.EmitAction(1, n, 0) for n in range(450)])).event_ids
    box.call(StoreMemory("k", "v"), box.agent())
    with stream(box, box.operator, f"?since={first}") as socket:
        assert [heard(socket)["id"] for _ in ids] == ids
    with stream(box, box.agent(), "?since=-1") as socket:
        assert heard(socket)["metadata"]["verb"] == "store"


def test_the_stream_needs_a_right_and_ends_with_it(box):
    for credential, query, status in [(None, "", 401), (box.member(), "", 403)]:
        with pytest.raises(InvalidStatus, match=str(status)):
            stream(box, credential, query)
    assert box.http("GET", "/v1/agent-events/stream?since=x", box.operator).status_code == 400
    with stream(box, box.call(CreateToken("assistant")).token) as socket:
        box.call(RevokeToken(box.call(ListGrants(Role.TOKEN))[0].scope))
        with pytest.raises(ConnectionClosed, match="access ended"):
            heard(socket)


def test_an_open_stream_is_closed_when_the_box_stops(box):
    with stream(box, box.operator) as socket:
        box.stop()
        with pytest.raises(ConnectionClosed, match="1001"):
            heard(socket)


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"source_urn": did("b" * 64)}, Forbidden),
        ({"metadata": {"text": "x" * 5000}}, TooLarge),
        ({"metadata": {"key": "ghp_" + "a1" * 20}}, Unprocessable),
        ({"duration_ms": -1}, Invalid),
    ],
)
def test_one_bad_action_refuses_its_whole_batch(box, fields, refusal):
    before, good = box.call(CheckAuditChain()).checked, api.EmitAction(1, 2, 0)
    with pytest.raises(refusal):
        box.call(api.EmitActions([good, api.EmitAction(1, 2, 0, **fields)]), box.agent())
    assert box.call(CheckAuditChain()).checked == before
