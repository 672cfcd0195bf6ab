import json

import pytest

from agentbox.api import host as api
from agentbox.api.agents import Chat
from agentbox.api.memory import DeleteMemory, GetMemory, SearchMemory, StoreMemory
from agentbox.errors import Forbidden, NotFound
from agentbox.host import link, prompts
from agentbox.identity.did import did
from agentbox.nostr.keys import SecretKey
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.phone import Phone

SELECT = {
    "version": 1,
    "type": "user_interaction",
    "kind": "select",
    "session_id": "s-1",
    "target_node_id": 7,
    "duration_ms": 20,
    "timestamp": 1800000000000,
}
INDEXED = {"subject_urn": "urn:visionclaw:concept:ecology:crab", "claim": "indexed"}


def emit(box, *nodes):
    box.call(api.EmitActions([api.EmitAction(1, node, "query") for node in nodes]), box.agent())


def nodes(host, last):
    eventually(lambda: last in [action["target_node_id"] for action in host.actions])
    return [action["target_node_id"] for action in host.actions]


def drained(box):
    eventually(lambda: box.call(api.GetHost()).queued == 0)


def prompted(model, count):
    eventually(lambda: len(model.asked) >= count)
    return [request["messages"][-1]["content"] for request in model.asked]


def test_the_link_is_off_by_default_and_what_happened_while_it_was_off_stays(box, host):
    assert box.call(api.GetHost()).state == "off"
    for config, node in [("", 1), (host.config, 2), ("", 3), (host.config, 4)]:
        box.home.config.write_text(config)
        emit(box.restart(), node)
        drained(box)
    assert nodes(host, 4) == [2, 4]
    assert set(host.logins) == {box.operator.pubkey}


def test_the_host_gets_agents_actions_and_no_names_or_content(start_box, host):
    box = start_box(host.config)
    phone = Phone(box)
    phone.ask("/note sardines")
    box.call(StoreMemory("sardines", "sardines"), box.agent())
    box.call(StoreMemory("mine", "mine"))
    drained(box)
    assert {action["pubkey"] for action in host.actions} == {box.agent().pubkey}
    assert {"write", "answer", "store"} <= {action["metadata"]["verb"] for action in host.actions}
    for private in ("sardines", "/notes", "urn:agentbox", phone.key.pubkey):
        assert private not in " ".join(host.heard)
    execution = host.actions[0]["metadata"]["execution_urn"]
    ours = box.restart().cli_json("host", "urn", execution)["agentbox_urn"]
    assert box.http("GET", f"/v1/agent-events?id={ours}", box.operator).json()["count"] == 1


def test_actions_wait_through_an_outage_and_a_restart_and_keep_their_order(start_box, host):
    emit(box := start_box(host.config), 1)
    drained(box)
    host.go_down()
    emit(box, 2, 3)
    eventually(lambda: box.call(api.GetHost()).problem)
    assert "connecting: " in box.cli("host", "status")
    host.up = True
    drained(box)
    host.go_down()
    emit(box, 4)
    box.restart()
    host.up = True
    assert nodes(host, 4) == [1, 2, 3, 4]


def test_a_full_queue_loses_its_oldest_and_says_so(start_box, host, monkeypatch):
    monkeypatch.setattr(link, "MAX_QUEUED", 150)
    host.go_down()
    emit(box := start_box(host.config), *range(400))
    status = box.call(api.GetHost())
    assert (status.queued, status.dropped) == (150, 250)
    host.up = True
    assert nodes(host, 399) == list(range(250, 400))


def test_a_stored_token_takes_the_place_of_logging_in(start_box, host):
    box = start_box(host.config + 'token_secret = "HOST_TOKEN"')
    assert "secret set HOST_TOKEN" in eventually(lambda: box.call(api.GetHost()).problem)
    host.tokens.add("a-long-session-token")
    box.cli("secret", "set", "HOST_TOKEN", stdin="a-long-session-token\n")
    emit(box, 1)
    assert (nodes(host, 1), host.logins) == ([1], [])


def test_a_host_without_sessions_gets_signed_flashes_and_the_status_names_the_cure(start_box, host):
    host.sessions = False
    box = start_box(host.config + "memory_flash = true")
    box.call(StoreMemory("a", 1))
    assert eventually(lambda: host.posts)[0][2]["Authorization"].startswith("Nostr ")
    assert "VISIONCLAW_LEGACY_SESSIONS=1" in eventually(lambda: box.call(api.GetHost()).problem)


def test_a_flash_arrives_although_the_session_has_ended(start_box, host):
    box = start_box(host.config + "memory_flash = true")
    eventually(lambda: host.sockets)
    host.tokens.clear()
    box.call(StoreMemory("a", 1))
    assert eventually(lambda: flashes(host))[0]["key"] == "a"


def test_the_status_shows_a_failure_until_that_use_works_again(start_box, host):
    def failing():
        return {failure.use: failure.problem for failure in box.call(api.GetHost()).failures}

    box = start_box(host.config + "memory_flash = true")
    host.statuses = [403]
    box.call(StoreMemory("a", 1))
    host.say({"error": "non_canonical_envelope"})
    eventually(lambda: len(failing()) == 2)
    assert "non_canonical_envelope" in failing()["frames"]
    assert "HTTP 403" in box.cli("host", "status")
    box.call(StoreMemory("b", 1))
    eventually(lambda: set(failing()) == {"frames"})


def test_a_redirect_to_another_server_is_not_followed(start_box, host):
    def redirect(request):
        elsewhere = {"Location": f"ws{host.url[4:]}/wss/agent-events"}
        return (200, {"token": "t"}) if "auth" in request.path else (302, b"", elsewhere)

    host.tokens.add("t")
    with serving(redirect) as server:
        server.RequestHandlerClass.protocol_version = "HTTP/1.1"
        box = start_box(f'[host]\nurl = "{server.url}"')
        assert "302" in eventually(lambda: box.call(api.GetHost()).problem)
        box.stop()


def test_the_host_wakes_only_a_subscribed_agent_and_only_on_its_topics(start_box, host, model):
    box = start_box(model.config + host.config)
    thing = f"urn:agentbox:thing:{box.agent().pubkey}:lamp"
    box.call(api.EmitAction(1, 1, 0, target_urn=thing), box.agent())
    theirs = eventually(lambda: host.actions)[0]["target_urn"]
    with pytest.raises(Forbidden):
        box.call(api.SubscribeAgent("assistant"), box.agent())
    box.cli("host", "subscribe", "Assistant")
    host.say("{", "[" * 9000, {"error": "malformed_json"}, SELECT | {"target_node_id": "x"})
    host.say(SELECT | {"kind": "hover"}, SELECT | {"target_urn": theirs})
    host.say({"kind": "knowledge_link", "body": INDEXED})
    selected, indexed = prompted(model, 2)
    assert thing in selected
    assert INDEXED["subject_urn"] in indexed

    box.call(api.UnsubscribeAgent("assistant"))
    host.say(SELECT)
    emit(box, 5)
    drained(box)  # The host's answer to our ping came after its frame.
    box.call(Chat("assistant", "last"))
    assert prompted(model, 3)[2:] == ["last"]
    assert box.call(api.GetHost()).state == "connected"
    with pytest.raises(NotFound):
        box.call(api.UnsubscribeAgent("assistant"))


def test_a_flood_from_the_host_wakes_an_agent_only_so_often(
    start_box, host, model, monkeypatch, caplog
):
    monkeypatch.setattr(prompts, "WAKES_AT_ONCE", 2)
    box = start_box(model.config + host.config)
    box.call(api.SubscribeAgent("assistant"))
    host.say(*[SELECT] * 8)
    eventually(lambda: caplog.text.count("too often") == 6)
    assert len(prompted(model, 2)) == 2


def test_the_hosts_envelope_wakes_its_subscribed_addressee(start_box, host, model):
    key = SecretKey.generate()
    box = start_box(model.config + host.config + f'key = "{key.pubkey.upper()}"')
    box.cli("member", "add", key.pubkey)
    box.call(api.SubscribeAgent("assistant", ("knowledge_link",)))

    def envelope(sender):
        names = {"to": did(box.agent().pubkey), "from": did(sender.key.pubkey)}
        return sender.rumor(json.dumps({"v": 1, "kind": "knowledge_link", "body": INDEXED} | names))

    stranger, sender = Phone(box, box.member()), Phone(box, key)
    assert not stranger.offer(envelope(stranger))[0]
    assert not sender.offer(sender.rumor("/note from the host"))[0]
    assert sender.offer(envelope(sender)) == (True, "")
    assert INDEXED["subject_urn"] in prompted(model, 1)[0]


def flashes(host):
    return [flash for _, body, _ in host.posts for flash in body.get("events", [body])]


def test_the_beacon_is_opt_in_and_carries_no_value_or_query(start_box, host):
    box = start_box(host.config)
    box.call(StoreMemory("quiet", "x"))
    box.home.config.write_text(host.config + "memory_flash = true")
    box.restart().call(StoreMemory("tides", "high at noon", "notes"))
    box.call(GetMemory("tides", "notes"))
    box.call(SearchMemory("noon", "notes"))
    box.call(DeleteMemory("tides", "notes"))
    eventually(lambda: len(flashes(host)) == 4)
    actions = ("store", "retrieve", "search", "delete")
    assert flashes(host) == [{"key": "tides", "namespace": "notes", "action": a} for a in actions]


def test_memory_works_while_the_beacons_host_is_gone(start_box):
    with serving(lambda _: (500, b"")) as server:
        box = start_box(f'[host]\nurl = "{server.url}"\nmemory_flash = true')
        box.call(StoreMemory("a", 1))
        eventually(lambda: box.call(api.GetHost()).failures)
        assert box.call(GetMemory("a")).value == 1
        box.stop()
