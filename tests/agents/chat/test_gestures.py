"""Replies, reactions and deletions, in the forms that Amethyst and 0xchat give them."""

import json

import pytest

from agentbox.agents.conversations import store
from agentbox.agents.models import history
from agentbox.api.access import AddMember, UnpairDevice
from agentbox.api.agents import Chat
from agentbox.api.governance import GetApproval
from agentbox.api.jobs import ListJobs
from tests.governance.test_gate import ask
from tests.relay.client import make
from tests.support.box import eventually
from tests.support.phone import Phone


@pytest.fixture
def box(start_box, model):
    return start_box(model.config)


@pytest.fixture
def phone(box):
    return Phone(box)


def exchange(phone, text):
    question = phone.send(text)
    return question, phone.wait(
        lambda m: m.value("e") == question.id and ["progress"] not in m.tags
    )


def gesture(phone, kind, content, target):
    rumor = phone.rumor(content, [["e", target.id], ["k", "14"]], kind=kind)
    assert phone.offer(rumor) == (True, "")
    return rumor


def settle(box):
    kinds = ("handle-mail", "erase-message", "turn", "publish")
    eventually(lambda: not [job for job in box.call(ListJobs()) if job.kind in kinds])


def delete(phone, target):
    gesture(phone, 5, "", target)
    settle(phone.box)


def last_prompt(model):
    return model.asked[-1]["messages"][-1]["content"]


def transcripts(box):
    async def read():
        pods, key = box.parts.pods, box.operator.pubkey
        paths = await pods.members(key, key, "/sessions/assistant/")
        return b"".join([(await pods.read(key, key, path)).body for path in paths]).decode()

    return box.inside(read())


@pytest.mark.parametrize("marker", [[""], ["", "reply"]])
def test_a_reply_tells_the_agent_what_it_replies_to_even_after_a_restart(box, phone, model, marker):
    model.script = [{"content": "Two ways:\n1. train\n2. ferry"}, {"content": "Noon."}]
    _, answer = exchange(phone, "How do I get there?")
    phone.ask("/new")
    box.restart()

    phone.connect().ask("the second", tags=[["e", answer.id, *marker]])

    assert "your message:]\n> Two ways:\n> 1. train\n> 2. ferry\n\nthe second" in last_prompt(model)


def test_a_reply_can_quote_a_notice_or_oneself_and_can_still_be_a_command(box, phone, model):
    box.cli("notify", "The backup failed.")
    notice = phone.wait(lambda message: "backup failed" in message.content)
    own = phone.send("why?", [["e", notice.id]])
    assert "> The backup failed." in phone.answer_to(own)
    assert "their own message:]\n> why?" in phone.ask("well?", tags=[["e", own.id]])
    assert "Approvals waiting" in phone.ask("/status", tags=[["e", notice.id]])


def test_an_id_from_another_chat_or_a_month_ago_quotes_nothing(box, phone, skip_ahead):
    phone = Phone(box, box.device(90 * 86400))
    question, answer = exchange(phone, "canary")
    assert "canary" not in Phone(box).ask("what?", tags=[["e", answer.id]])
    skip_ahead(31 * 86400)
    assert "too old" in phone.connect().ask("what?", tags=[["e", question.id]])
    delete(phone, question)
    assert '"canary"' not in transcripts(box)


def test_a_reaction_wakes_no_model_and_is_told_once_with_the_next_message(box, phone, model):
    _, answer = exchange(phone, "hello")
    gesture(phone, 7, "👎", answer)
    gesture(phone, 7, "", answer)
    delete(phone, gesture(phone, 7, "🎉", answer))
    assert (len(model.asked), phone.unread) == (1, [])

    phone.ask("again")
    assert "reacted with 👎 to: echo: hello" in last_prompt(model)
    assert "with a like" in last_prompt(model)
    assert "🎉" not in last_prompt(model)
    phone.ask("more")
    assert last_prompt(model) == "more"


@pytest.mark.parametrize("sign", ["+", "👍", "/approve"])
def test_a_reaction_to_a_request_approves_nothing_and_says_so(box, phone, model, sign):
    asked = ask(box)
    reaction = gesture(phone, 7, sign, phone.wait(lambda m: "asks for approval" in m.content))
    assert f"decides nothing. Send /approve {asked.code}" in phone.answer_to(reaction)
    assert (box.call(GetApproval(asked.code)).status, model.asked) == ("pending", [])


def test_a_mere_member_can_neither_react_nor_delete(box, phone):
    question, _ = exchange(phone, "hello")
    member = Phone(box, box.member())
    for kind in (5, 7):
        assert not member.offer(member.rumor("", [["e", question.id]], kind=kind))[0]


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_deleted_message_leaves_the_pod_and_the_context_with_its_answer(
    box, phone, model, wrapped
):
    phone.ask("before")
    question, answer = exchange(phone, "canary")
    phone.ask("after")

    if wrapped:
        delete(phone, question)
    else:
        phone.peer.publish(make(phone.key, 5, "", [["e", question.id]]))
        settle(box)
    phone.ask("what did I say?", tags=[["e", answer.id]])

    context = json.dumps(model.asked[-1])
    assert ["canary" in text for text in (context, transcripts(box))] == [False, False]
    assert "echo: before" in context and "echo: after" in context


def test_a_deleted_message_is_not_recalled_in_a_later_conversation(box, phone, model):
    def is_recalled():
        phone.ask("/new")
        phone.ask("Where is my locker key?")
        return "flowerpot" in json.dumps(model.asked[-1])

    model.usual = lambda _: {"content": "Right."}
    question, _ = exchange(phone, "My locker key is under the flowerpot.")
    assert is_recalled()
    delete(phone, question)
    assert not is_recalled()


def test_a_key_deletes_only_what_it_wrote(box, phone):
    question, answer = exchange(phone, "canary")
    delete(other := Phone(box), question)
    other.peer.publish(make(other.key, 5, "", [["e", question.id]]))
    delete(phone, answer)
    assert transcripts(box).count("canary") == 2


def test_a_key_whose_pairing_has_ended_deletes_nothing(box, phone):
    question, _ = exchange(phone, "canary")
    box.call(AddMember(phone.key.pubkey))
    box.call(UnpairDevice(phone.key.pubkey))
    phone.connect().peer.publish(make(phone.key, 5, "", [["e", question.id]]))
    settle(box)
    assert "canary" in transcripts(box)


def test_a_deletion_reaches_an_ended_conversation_and_its_summary(box, phone, monkeypatch):
    monkeypatch.setattr(store, "PAGE_BYTES", 1)
    question, _ = exchange(phone, "canary")
    phone.ask("second")
    phone.ask("last")
    phone.ask("/new")

    delete(phone, question)

    [summary] = phone.peer.query({"kinds": [30840]})
    assert "It began: second\nIt ended: echo: last" in summary["content"]
    assert "canary" not in transcripts(box)
    assert summary["id"] in transcripts(box)


def test_a_deletion_drops_a_running_summary_only_if_that_covers_it(box, phone, model, monkeypatch):
    monkeypatch.setattr(history, "MAX_MESSAGES", 4)
    model.usual = lambda asked: {"content": "canary" if "canary" in str(asked) else "fine"}
    first, _ = exchange(phone, "canary")
    for number in range(3):
        box.call(Chat("assistant", f"filler {number} " * 300))
    latest, _ = exchange(phone, "latest")
    delete(phone, latest)
    assert "inReplyTo" in transcripts(box)
    delete(phone, first)
    assert "inReplyTo" not in transcripts(box)


def test_deleting_a_message_stops_the_turn_that_is_at_work_on_it(box, phone, model):
    question = phone.send("hang")
    eventually(lambda: model.asked)
    delete(phone, question)
    assert phone.answer_to(question) == "Stopped."
    assert "hang" not in transcripts(box)


def test_a_deletion_takes_the_copy_that_retry_made(box, phone, model):
    model.script = [(401, {"error": {"message": "no"}})]
    question, _ = exchange(phone, "canary")
    assert phone.ask("/retry") == "echo: canary"
    delete(phone, question)
    assert "canary" not in transcripts(box)
