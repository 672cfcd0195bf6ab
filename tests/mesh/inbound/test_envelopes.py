"""The six kinds of IS-Envelope, and the pod's inbox."""

import json
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed

from agentbox.api.agents import AllowCaller
from agentbox.api.harness_learning import StoreSkill
from agentbox.api.memory import GetMemory
from agentbox.api.mesh import AddModerator, AllowTool, DisallowTool, ListInbox, ListSent, Send
from agentbox.errors import Invalid, NotFound, Unprocessable
from agentbox.identity.did import did
from agentbox.mesh.protocol import envelope
from agentbox.nostr import nip19, nip59
from agentbox.nostr.event import Event, make_rumor, verify
from agentbox.nostr.keys import SecretKey
from agentbox.nostr.nip26 import Delegation
from tests.agents.conftest import model as model
from tests.harness.test_mcp import call
from tests.harness.test_mcp import connect as mcp_client
from tests.mesh.support import CLIENT, connect, enrol, inbox, peer, send, texts
from tests.relay.client import Peer
from tests.support.box import eventually
from tests.support.long import long
from tests.support.outside import node, vectors
from tests.support.phone import Phone

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=5,
)


def chat(sender, recipient, **more):
    return {"v": 1, "from": did(sender), "to": did(recipient), "kind": "chat", "body": "hi", **more}


def filed(box, mail):
    def get():
        found = box.http("GET", f"/pods/{mail.recipient}{mail.path}", box.operator)
        return found.is_success and found.json()

    return eventually(get)


def activities(box, verb):
    entries = box.parts.core.activity.page

    async def read():
        return [entry["payload"] for entry in entries(1000) if entry["kind"] == verb]

    return box.inside(read())


def test_the_published_envelope_vectors_pass():
    cases = vectors("mesh/is-envelope-v1.json")["vectors"]
    assert len(cases) == 11
    for case in cases:
        if not case["valid"]:
            with pytest.raises(Invalid, match=r"^envelope-(malformed|unsupported-version):"):
                envelope.parse(json.dumps(case["envelope"]))
            continue
        written = envelope.parse(json.dumps(case["envelope"])).encode()
        assert json.loads(written) == case["envelope"]
        assert written == case.get("expected_jcs", written)


@given(st.sampled_from(envelope.Envelope.__struct_encode_fields__), json_values)
def test_any_value_in_any_field_is_refused_with_a_known_prefix_or_survives_jcs(field, value):
    try:
        parsed = envelope.validate(chat("a" * 64, "b" * 64) | {field: value})
    except Invalid as error:
        assert str(error).startswith("envelope-")
    else:
        assert envelope.parse(parsed.encode()) == parsed


def test_an_envelope_built_with_nostr_tools_is_admitted_and_filed_as_as2(start_box):
    box, bob = start_box(), start_box()
    enrol(alice=box, bob=bob)
    sender, agent, hop = bob.operator.pubkey, box.agent().pubkey, did("c" * 64)
    body = {"text": "Index is ready.", "attachments": [{"url": "https://example.org/a"}]}
    good = chat(sender, agent, body=body, via=[hop], novel="kept apart")
    plan = {"relay": box.relay, "secret": bob.operator.secret.hex(), "recipient": agent}
    plan["envelopes"] = [good, chat(sender, agent, v=2)]
    script = Path(__file__).with_name("envelope.mjs")
    wrap_id, refusal = json.loads(node(script, stdin=json.dumps(plan)))
    assert "envelope-unsupported-version:" in refusal

    (mail,) = inbox(box)
    assert mail.path == f"/events/inbox/{wrap_id}.json"
    note = filed(box, mail)
    assert note["@context"][0] == "https://www.w3.org/ns/activitystreams"
    assert (note["id"], note["type"]) == (f"urn:nostr:event:{wrap_id}", "Create")
    assert (note["actor"], note["target"], note["x:via"]) == (did(sender), did(agent), [hop])
    assert note["object"] == {
        "type": "Note",
        "content": "Index is ready.",
        "attachment": body["attachments"],
    }
    assert note["x:envelope"]["body"] == body
    verify(msgspec.convert(note["x:nostrEvent"], Event))


def test_ttl_via_and_delegation_are_checked(start_box):
    box, bob = start_box(), start_box()
    enrol(alice=box, bob=bob)
    key, to, now, boss = bob.agent(), box.operator.pubkey, int(time.time()), SecretKey.generate()
    link = Peer(box.relay, key)

    def verdict(**changes):
        rumor = make_rumor(key.pubkey, 14, json.dumps(chat(key.pubkey, to) | changes), [["p", to]])
        return link.offer(msgspec.to_builtins(nip59.wrap(rumor, key, to)))[1]

    def delegated(delegatee=key.pubkey, until=now + 60):
        token = msgspec.to_builtins(Delegation.issue(boss, delegatee, [14], now - 60, until))
        return {"from": did(boss.pubkey), "delegation": token}

    assert "ttl has passed" in verdict(ttl=now - 5)
    assert "envelope-via-too-long" in verdict(via=[did(f"{n}" * 64) for n in range(5)])
    assert "loop" in verdict(via=[did(to)])
    assert "`to`" in verdict(to=did(box.agent().pubkey))
    assert "`from`" in verdict(**{"from": did(boss.pubkey)})
    assert "envelope-body-too-large" in verdict(body="x" * 65_536)
    assert "delegation-invalid" in verdict(**delegated(until=now - 5))
    assert "delegation-invalid" in verdict(**delegated(delegatee=to))
    assert inbox(box) == []
    assert verdict(**delegated()) == ""
    (mail,) = inbox(box)
    assert (mail.sender, filed(box, mail)["actor"]) == (key.pubkey, did(boss.pubkey))


def test_a_peers_chat_wakes_a_model_only_with_a_further_grant(start_box, model):
    alice, bob = start_box(CLIENT), start_box(CLIENT + model.config)
    connect(alice=alice, bob=bob)
    assert send(alice, "bob/assistant", "anyone there?").state == "admitted"

    bob.call(AllowCaller("assistant", alice.operator.pubkey))
    model.script = [{"content": (long := "0123456789" * 6000)}]
    reply = send(alice, "bob/assistant", "/note not a command", reply=True).reply
    assert (reply.text, reply.sender_name) == (long, "bob/assistant")
    assert [asked["messages"][-1]["content"] for asked in model.asked] == ["/note not a command"]
    assert texts(bob) == ["anyone there?", "/note not a command"]


def test_two_agents_that_may_wake_each_other_stop_at_the_hop_limit(start_box, model):
    alice, bob = (start_box(CLIENT + model.config) for _ in range(2))
    connect(alice=alice, bob=bob)
    alice.call(AllowCaller("assistant", bob.agent().pubkey))
    bob.call(AllowCaller("assistant", alice.agent().pubkey))
    send(alice, "bob/assistant", "hello", alice.agent())
    last = eventually(lambda: [s for s in alice.call(ListSent()) if s.state == "refused"])
    assert "8 times in a row" in last[0].reason
    assert len(model.asked) == 8


def test_a_granted_tool_or_skill_runs_as_the_agent_and_its_result_comes_back(pair):
    alice, bob = pair

    def invoke(tool, **args):
        return send(alice, "bob/assistant", {"tool": tool, "args": args}, **invoking)

    invoking, key = {"kind": "tool_invoke", "reply": True, "wait": 60}, alice.operator.pubkey
    bob.call(AllowTool("assistant", "memory_store", key))
    sent = invoke("urn:agentbox:mcp:memory_store", key="tide", value="noon")
    assert (sent.reply.body["status"], sent.reply.body["in_reply_to"]) == ("ok", sent.id)
    with pytest.raises(NotFound):  # It is the peer's memory, and not the operator's.
        bob.call(GetMemory(key="tide"), bob.agent())
    assert [filed(box, inbox(box)[0])["type"] for box in (bob, alice)] == ["Offer", "Add"]
    bob.call(AllowTool("assistant", "memory_search", key))
    assert "noon" in str(invoke("memory_search", query="tide").reply.body["result"])
    assert invoke("memory_store").reply.body["error"]["code"] == "invalid"
    assert invoke("kernel_exec", code="1").state == "refused"

    with pytest.raises(NotFound):
        bob.call(AllowTool("assistant", "twice", key))
    skill = {
        "name": "twice",
        "body_python": "def twice(x):\n    print('noise', end='')\n    return {'both': x + x}",
        "assertions": ["assert twice(1) == {'both': 2}"],
        "examples": [{"input_repr": "twice(2)", "expected_output_repr": "{'both': 4}"}],
    }
    bob.call(msgspec.convert(skill, StoreSkill), bob.agent())
    bob.call(AllowTool("assistant", "twice", key))
    tricky = "'))\n\"\\ \u2028é"
    assert invoke("urn:agentbox:skill:twice.v1", x=tricky).reply.body["result"] == {
        "both": tricky * 2
    }
    assert "TypeError" in invoke("twice", y=1).reply.body["error"]["message"]
    bob.call(DisallowTool("assistant", "twice", key))
    assert "no grant" in invoke("twice", x=1).reason


def test_a_knowledge_link_is_recorded(pair):
    alice, bob = pair
    link = {"subject_urn": "urn:visionclaw:concept:ecology:tide-pool", "claim": "indexed"}
    assert send(alice, "bob", link | {"claim": "?"}, kind="knowledge_link").state == "refused"
    send(alice, "bob", link, kind="knowledge_link")
    (record,) = eventually(lambda: activities(bob, "link"))
    assert (record["object_urn"], record["claim"]) == tuple(link.values())
    assert record["subject_did"] == did(alice.operator.pubkey)
    note = filed(bob, inbox(bob)[0])
    assert (note["type"], note["object"]) == ("Announce", link["subject_urn"])


def test_moderation_applies_only_from_a_key_that_may_moderate(pair):
    alice, bob = pair
    member = bob.member()

    def rule(action, target):
        done = len(activities(bob, action))
        sent = send(alice, "bob", {"action": action, "target": did(target)}, kind="moderation")
        eventually(lambda: sent.reason or len(activities(bob, action)) > done)
        return sent.reason

    def may_use_the_relay():
        with suppress(ConnectionClosed):
            return Peer(bob.relay, member).count({"kinds": [1]}) == 0

    assert "may not moderate" in rule("ban", member.pubkey) and may_use_the_relay()
    bob.call(AddModerator(alice.operator.pubkey))
    assert rule("ban", member.pubkey) is None and not may_use_the_relay()
    assert rule("unban", member.pubkey) is None and may_use_the_relay()
    for protected in (bob.operator, bob.agent(), bob.device()):
        assert "cannot be moderated" in rule("ban", protected.pubkey)
    rule("mute", alice.agent().pubkey)
    assert "muted" in send(alice, "bob", "hello", alice.agent()).reason
    rule("unmute", alice.agent().pubkey)
    assert send(alice, "bob", "hello", alice.agent()).state == "admitted"


def test_pings_feed_link_health_and_one_sent_by_hand_is_answered(pair):
    alice, bob = pair
    eventually(lambda: peer(alice, "bob").round_trip_ms)
    health = peer(alice, "bob")
    assert health.uptime_s is not None and abs(health.last_heard - time.time()) < 60
    assert inbox(bob) == []
    pong = send(alice, "bob", {}, kind="mesh_ping", reply=True).reply
    assert pong.body == {"self_pubkey": did(bob.operator.pubkey)}


def test_the_pod_has_the_only_copy_of_mail_and_none_of_a_phones_chat(pair):
    alice, bob = pair
    Phone(bob).ask("/help")
    send(alice, "bob", "for the operator")
    send(alice, "bob/assistant", "for the agent")
    private, shared = inbox(bob)
    assert inbox(bob, bob.agent()) == bob.call(ListInbox(1)) == [shared]
    assert filed(bob, private)["object"]["content"] == "for the operator"
    assert bob.http("GET", bob.pod + private.path[1:], bob.agent()).status_code == 403
    bob.http("DELETE", bob.pod + private.path[1:], bob.operator)
    assert texts(bob) == ["for the agent"]


def test_an_agent_cannot_mail_a_secret(pair):
    alice, _ = pair
    with pytest.raises(Unprocessable):
        send(alice, "bob", f"psst {nip19.encode('nsec', bytes(31) + b'1')}", alice.agent())
    assert alice.call(ListSent()) == []


@long
async def test_an_mcp_client_sends_and_awaits_a_reply(pair):
    alice, bob = pair
    bob.call(AllowCaller("assistant", alice.agent().pubkey))
    async with mcp_client(alice.environment) as client:
        sent = await call(client, "mesh_send", to="bob/assistant", body="hi", reply=True, wait=20)
        assert "No model is attached" in sent["reply"]["text"]
        assert await call(client, "mesh_inbox") == [sent["reply"]]


def test_mail_between_a_boxs_own_keys_works_in_standalone_mode(box):
    assert "/note" in send(box, "assistant", "/help", reply=True).reply.text
    assert box.call(Send("operator", "done"), box.agent()).state == "admitted"
    assert texts(box)[-1] == "done"
