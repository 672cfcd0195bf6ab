import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import apsw
import pytest

from agentbox.adapters.pods.slot import PodSlot
from agentbox.agents.chat import loop_guard
from agentbox.agents.conversations import expiry, store
from agentbox.api.agents import AddAgent, AllowCaller, Chat, GetRun, ListRuns, StartRun
from agentbox.api.pod import CreateMandate, RevokeMandate
from agentbox.errors import TooLarge
from agentbox.identity.did import did
from agentbox.nostr import nip19
from agentbox.nostr.keys import SecretKey
from tests.agents.models.support import said
from tests.relay.client import Peer, Refused
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone


def files(box, container):
    return box.inside(box.parts.pods.members(box.operator.pubkey, box.operator.pubkey, container))


def record(box, path):
    return box.http("GET", box.pod + path.lstrip("/"), box.operator).json()


def envelope(phone, **changes):
    fields = {"v": 1, "to": did(phone.agent), "from": did(phone.key.pubkey), "kind": "chat"}
    return json.dumps(fields | {"body": "/note from an envelope"} | changes)


def test_with_no_model_the_assistant_knows_its_commands_and_says_how_to_attach_one(box):
    phone = Phone(box)
    assert "/note TEXT" in phone.ask(" /HELP\r\n")
    assert "assistant: built-in, ready" in phone.ask("/status")
    assert "as in: /note" in phone.ask("/note")
    assert "agent add assistant --model" in phone.ask("what is the weather?")


def test_an_envelope_is_answered_with_an_envelope(box):
    phone = Phone(box)
    answer = json.loads(phone.answer_to(asked := phone.send(envelope(phone))))
    assert (answer["kind"], answer["to"], answer["thread"]) == (
        "chat",
        did(phone.key.pubkey),
        asked.id,
    )
    assert record(box, re.search(r"/notes/\S+", answer["body"])[0])["content"] == "from an envelope"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"v": 2}, "envelope-unsupported-version"),
        ({"to": did("a" * 64)}, "envelope-malformed: `to`"),
        ({"from": did("a" * 64)}, "envelope-malformed: `from`"),
        ({"ttl": 1}, "ttl"),
    ],
)
def test_a_bad_envelope_is_refused_with_its_reason(box, change, reason):
    accepted, said = (phone := Phone(box)).offer(phone.rumor(envelope(phone, **change)))
    assert not accepted
    assert reason in said


def test_a_stranger_and_a_mere_member_are_each_refused_with_a_reason(box):
    for key, reason in [(SecretKey.generate(), "not a member"), (box.member(), "agentbox pair")]:
        phone = Phone(box, key, listen=False)
        accepted, said = phone.offer(phone.rumor("/note let me in"))
        assert (accepted, said.partition(":")[0]) == (False, "restricted")
        assert reason in said
    assert files(box, "/notes/") == []


def test_a_revoked_mandate_refuses_the_note_with_a_reason_and_stays_revoked(box):
    box.cli("pod", "revoke", box.agent().pubkey, "/notes/")
    answer = Phone(box.restart()).ask("/note buy milk")
    assert "could not write the note" in answer
    assert "revoked" in answer
    assert files(box, "/notes/") == []


def test_an_exchange_that_cannot_be_recorded_is_still_answered_and_says_so(box):
    box.call(RevokeMandate(agent=box.agent().pubkey, container="/sessions/assistant/"))
    assert "not in the pod" in Phone(box).ask("/help")


def test_a_conversation_is_a_record_that_other_agents_cannot_read(box):
    box.call(AddAgent("other"))
    path = box.call(Chat("assistant", "/note one")).record
    assert path.startswith("/sessions/assistant/")
    authors = [item["attributedTo"] for item in record(box, path)["orderedItems"]]
    assert authors == [did(box.operator.pubkey), did(box.agent().pubkey)]
    url, turtle = box.pod + path[1:], {"Accept": "text/turtle"}
    assert "/note one" in box.http("GET", url, box.agent(), headers=turtle).text
    assert box.http("GET", url, box.agent("other")).status_code == 403


def test_the_pod_holds_the_only_lasting_transcript(box):
    (phone := Phone(box)).ask("a thought")
    (gift,) = phone.peer.query({"kinds": [1059]})
    assert "expiration" in dict(gift["tags"])
    box.stop()
    db = apsw.Connection(str(box.home.database))
    assert not any("a thought" in repr(row) for row in db.execute("SELECT * FROM jobs"))


def test_a_secret_is_neither_noted_nor_kept_in_the_transcript(box):
    nsec = nip19.encode("nsec", SecretKey.generate().secret)
    answer = box.call(Chat("assistant", f"/note {nsec}"))
    assert "privacy filter" in answer.text
    assert nsec not in json.dumps(record(box, answer.record))


def test_a_message_that_comes_again_in_a_new_wrap_is_answered_once(box):
    phone = Phone(box)
    phone.answer_to(asked := phone.send("/note once"))
    box.restart()
    assert phone.connect().offer(asked)[0]
    assert [m.value("e") for m in phone.everything()].count(asked.id) == 1
    assert len(files(box, "/notes/")) == 1


@long
def test_messages_acknowledged_just_before_a_kill_are_each_answered_once(start_box):
    box = start_box(process=True)
    phone, asked = Phone(box), []
    for burst in (1, 4, 20):
        asked += [phone.send(f"/note {len(asked) + n}") for n in range(burst)]
        box.kill()
        box.start()
        phone.connect()
    answered = [message.value("e") for message in phone.everything()]
    assert [answered.count(rumor.id) for rumor in asked] == [1] * len(asked)
    assert len(box.cli_json("pod", "ls", "/notes/")) == len(asked)


@long
def test_fifty_conversations_at_once_each_stay_in_order(start_box, model):
    def converse(phone):
        for n in range(4):
            phone.send(f"{phone.key.pubkey} {n}")
        return [phone.told("echo") for _ in range(4)]

    box = start_box(model.config)
    callers = [box.member() for _ in range(50)]
    for caller in callers:
        box.call(AllowCaller("assistant", caller.pubkey))
    phones = [Phone(box, caller) for caller in callers]
    with ThreadPoolExecutor(50) as pool:
        for phone, heard in zip(phones, pool.map(converse, phones), strict=True):
            assert heard == [f"echo: {phone.key.pubkey} {n}" for n in range(4)]
    assert all(len({text.split()[-2] for text in said(a)}) == 1 for a in model.asked)


def test_a_long_conversation_goes_on_in_linked_pages(box, monkeypatch):
    monkeypatch.setattr(store, "PAGE_BYTES", 1)
    first, second = (box.call(Chat("assistant", "/help")).record for _ in range(2))
    assert first.endswith("/" + record(box, second)["prev"])


def test_a_record_that_was_edited_by_hand_is_left_alone(box):
    first = box.call(Chat("assistant", "/help")).record
    box.cli("pod", "put", first, stdin='{"mine": true}')
    assert box.call(Chat("assistant", "/help")).record != first
    assert record(box, first) == {"mine": True}


def test_a_finished_conversation_has_a_summary_for_the_operators_eyes_only(box):
    phone = Phone(box)
    phone.ask("/note buy milk")
    phone.ask("/new")
    (summary,) = eventually(lambda: phone.peer.query({"kinds": [30840]}))
    assert re.fullmatch(
        r"Session \S+\n\nSUMMARY\n(.+\n)+\nACTIONS\n- Noted .*\n\nPROVENANCE\n- activity: \S+\n",
        summary["content"],
    )
    stored = record(box, f"/sessions/assistant/{summary['id']}.jsonld")
    assert stored["object"]["content"] == summary["content"]
    urn = summary["content"].split()[-1]
    assert box.http("GET", f"/v1/uri/{urn}", box.operator).status_code == 307
    box.call(AddAgent("other"))
    for key in (box.member(), box.agent("other")):
        assert Peer(box.relay, key).query({"kinds": [30840]}) == []


def test_a_long_silence_ends_a_conversation(box, skip_ahead):
    first = box.call(Chat("assistant", "/help")).record
    skip_ahead(expiry.SILENCE_SECONDS + 1)
    peer = Peer(box.restart().relay, box.operator)
    assert eventually(lambda: peer.query({"kinds": [30840]}))
    assert box.call(Chat("assistant", "/help")).record != first


def test_an_agent_publishes_its_profile_and_relays_for_all_and_its_panel_for_the_operator(box):
    mine = {"authors": [box.agent().pubkey]}
    events = Peer(box.relay).query(mine | {"kinds": [0, 10002, 10050]})
    assert {e["kind"]: e["tags"] for e in events} == {
        0: [],
        10002: [["r", box.relay]],
        10050: [["relay", box.relay]],
    }
    panel = mine | {"kinds": [31400, 31401]}
    assert len(Peer(box.relay, box.operator).query(panel)) == 2
    assert Peer(box.relay, box.member()).query(panel) == []
    with pytest.raises(Refused, match="auth-required"):
        Peer(box.relay).query(panel)


def test_a_notice_wakes_nobody(start_box, model):
    phone = Phone(start_box(model.config))
    notice = phone.send("I could not answer", tags=[["notice"]])
    assert notice.id not in [message.value("e") for message in phone.everything()]
    assert model.asked == []


def test_an_answer_counts_one_more_hop_and_too_many_are_refused(box):
    phone = Phone(box)
    asked = phone.send("/help", tags=[["hops", str(loop_guard.MAX_HOPS - 1)]])
    hops = phone.wait(lambda message: message.value("e") == asked.id).value("hops")
    accepted, reason = phone.offer(phone.rumor("again", [["hops", hops]]))
    assert (accepted, reason.partition(":")[0]) == (False, "rate-limited")


def test_a_bot_that_answers_every_answer_is_stopped_and_the_owner_told_once(
    start_box, model, monkeypatch
):
    monkeypatch.setattr(loop_guard, "TURNS_AT_ONCE", 3)
    box = start_box(model.config)
    owner, bot = Phone(box), Phone(box)
    verdicts = [bot.offer(bot.rumor(f"reply {n}"))[0] for n in range(6)]
    assert verdicts == [True] * 3 + [False] * 3
    owner.told("refusing messages")
    assert sum("refusing messages" in message.content for message in owner.everything()) == 1


def test_a_caller_wakes_the_model_and_has_no_commands(start_box, model):
    box = start_box(model.config)
    box.call(AllowCaller("assistant", (key := box.member()).pubkey))
    assert Phone(box, key).ask("/note mine") == "echo: /note mine"


def test_a_stale_order_is_carried_out_only_once_it_is_confirmed(start_box, model):
    phone = Phone(start_box(model.config))
    assert "have not acted" in phone.ask("sell everything", at=int(time.time()) - 7200)
    assert model.asked == []
    assert phone.ask("/retry") == "echo: sell everything"
    assert "No message is waiting" in phone.ask("/retry")


def test_a_long_answer_comes_in_ordered_parts_that_every_client_can_carry(start_box, model):
    model.script = [{"content": (text := '🦊"\\é' * 12_000)}]
    phone = Phone(start_box(model.config))
    asked = phone.send("tell me")
    parts = [m for m in phone.everything() if m.value("e") == asked.id]
    assert "".join(m.content for m in sorted(parts, key=lambda m: m.created_at)) == text
    assert max(len(json.dumps(m.content, ensure_ascii=False).encode()) for m in parts) < 28_000


def test_a_full_pod_neither_blocks_a_conversation_nor_repeats_a_task(start_box, model):
    box = start_box(f"[pod]\nquota_bytes = 100000\n{model.config}")
    assert box.call(Chat("assistant", "hello")).ok
    for size in (50_000, 20_000, 10_000, *[2000] * 10, *[200] * 10):
        box.http("POST", box.pod, box.operator, "x" * size, {"Content-Type": "text/plain"})
    assert "new conversation" in Phone(box, box.operator).ask("/new")
    run = box.call(StartRun("assistant", "count sheep")).task_id
    eventually(lambda: box.call(GetRun(run)).status == "completed", 5)
    assert len(model.asked) == 2


def test_a_transcript_that_cannot_be_read_gives_an_answer_and_ends_the_run(
    start_box, model, monkeypatch
):
    async def read(*_):
        raise TooLarge("That resource is too large")

    monkeypatch.setattr(PodSlot, "read", read)
    box = start_box(model.config)
    assert "too large" in Phone(box).ask("hello")
    assert box.call(ListRuns()).count == 0


def test_an_agent_that_may_write_but_not_read_its_transcript_does_not_wipe_it(box):
    path = box.call(Chat("assistant", "/note one")).record
    box.call(CreateMandate(box.agent().pubkey, "/sessions/assistant/", ("write",)))
    assert "not in the pod" in box.call(Chat("assistant", "/note two")).text
    assert record(box, path)["orderedItems"][0]["content"] == "/note one"


def test_a_correction_is_seen_to_wait_and_stop_stops_both(start_box, model):
    phone = Phone(start_box(model.config))
    first = phone.send("hang")
    eventually(lambda: model.asked)
    second = phone.send("no, the other one")
    assert "/stop stops both" in phone.told("This waits")
    assert "assistant" in phone.ask("/status")
    phone.ask("/stop")
    assert [phone.answer_to(first), phone.answer_to(second)] == ["Stopped."] * 2
    assert len(model.asked) == 1


def test_a_summary_counts_the_whole_of_a_long_conversation(box, monkeypatch):
    monkeypatch.setattr(store, "PAGE_BYTES", 1)
    for number in range(60):
        box.call(Chat("assistant", f"/note {number}"))
    box.call(Chat("assistant", "/new"))
    peer = Peer(box.relay, box.operator)
    text = eventually(lambda: peer.query({"kinds": [30840]}))[0]["content"]
    assert "120 messages" in text and "It began: /note 0\n" in text and "and 10 more" in text


def test_usage_is_shown_in_chat(start_box, model):
    phone = Phone(start_box(model.config))
    assert "No model was used" in phone.ask("/usage")
    phone.ask("hello")
    assert re.fullmatch(r"assistant: [1-9].* today\. In 7 days: [1-9].*", phone.ask("/usage"))
