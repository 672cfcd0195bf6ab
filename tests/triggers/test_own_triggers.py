"""The triggers that an agent makes, and whose they are."""

import json

import pytest

from agentbox.api.access import CreateToken, UnpairDevice
from agentbox.api.agents import AllowCaller, Chat, DisallowCaller
from agentbox.api.triggers import KeepTrigger, ListTriggers, Remind, RunTrigger
from agentbox.errors import Conflict, Forbidden, Invalid, Unprocessable
from agentbox.identity.did import did
from agentbox.triggers import tools
from tests.support.box import eventually
from tests.support.phone import Phone
from tests.triggers.support import (
    BERLIN,
    add,
    after_a_run,
    berlin,
    conversation,
    notices,
    told,
    uses,
)


@pytest.fixture
def box(start_box, model, set_clock):
    set_clock(None, berlin("2031-03-03 14:10"))
    return start_box(BERLIN + model.config)


@pytest.fixture
def caller(box):
    box.call(AllowCaller(name="assistant", key=(key := box.member()).pubkey))
    return Phone(box, key)


def result(phone, model, tool, **arguments):
    uses(model, tool, **arguments)
    return json.loads(phone.ask("do it"))


def test_an_agent_makes_lists_and_removes_its_own_and_the_operator_is_told(box, model):
    phone = Phone(box)
    made = result(phone, model, "remind", when="at five", text="call mum")
    assert made == {"id": 1, "text": "call mum", "runs": "on Mon 3 Mar 2031 17:00 CET"}
    assert "was set by assistant, to run on Mon 3 Mar 2031 17:00 CET" in phone.told("call mum")
    hook = add(box, webhook=True, signed=True)
    listed = result(phone, model, "trigger_list")["triggers"]
    assert listed == [made, {"id": 2, "text": "brief me", "runs": "when its webhook is called"}]
    assert box.call(ListTriggers())[0].made_by == did(box.agent().pubkey)
    assert "only they can" in result(phone, model, "trigger_remove", id=hook.id)["error"]
    result(phone, model, "trigger_remove", id=str(made["id"]))
    phone.told("was removed by assistant")
    assert [one.id for one in box.call(ListTriggers())] == [hook.id]


def test_a_run_may_remove_its_own_trigger_and_still_be_heard(box, model):
    made = result(Phone(box), model, "trigger_add", when="every hour", text="until it ships")
    uses(model, "trigger_remove", id=made["id"])
    model.script.append({"content": "It has shipped."})
    box.call(RunTrigger(made["id"]))
    told(box, "It has shipped.")
    assert box.call(ListTriggers()) == []


def test_an_agents_triggers_are_bounded_and_hold_no_secret(box, monkeypatch):
    monkeypatch.setattr(tools, "MAX_OWN_TRIGGERS", 1)
    for when in ("every 5s", "* * * * * *"):
        with pytest.raises(Invalid, match="once a minute"):
            box.call(Remind(when, "x"), box.agent())
    with pytest.raises(Unprocessable, match="privacy filter"):
        box.call(Remind("5pm", box.agent().secret.hex()), box.agent())
    box.call(Remind("5pm", "x"), box.agent())
    with pytest.raises(Conflict, match="Remove one"):
        box.call(Remind("5pm", "x"), box.agent())


def test_a_trigger_ends_with_the_pairing_that_made_it_unless_it_is_kept(box, model, set_clock):
    phone = Phone(box)
    result(phone, model, "trigger_add", when="every hour", text="look")
    box.call(UnpairDevice(phone.key.pubkey))
    (trigger,), asked = box.call(ListTriggers()), len(model.asked)
    assert (trigger.state, trigger.next_at) == ("ended", None)
    with pytest.raises(Conflict, match="trigger keep"):
        box.call(RunTrigger(trigger.id))
    set_clock(box, berlin("2031-03-03 15:11"))
    told(box, "no longer runs")
    assert len(model.asked) == asked
    set_clock(box, box.call(KeepTrigger(trigger.id)).next_at + 1)
    after_a_run(box, trigger)


def test_a_callers_trigger_answers_the_caller_and_sees_nothing_of_the_operators(box, model, caller):
    box.call(Chat("assistant", "my code word is xylophone"))
    box.call(Chat("assistant", "/note my code word is xylophone"))
    theirs = add(box, "the operator's xylophone", every="1h")
    made = result(caller, model, "trigger_add", when="every hour", text="what is the code word?")
    assert box.call(ListTriggers())[-1].made_for == did(caller.key.pubkey)
    assert [one["id"] for one in result(caller, model, "trigger_list")["triggers"]] == [made["id"]]
    assert "No trigger" in result(caller, model, "trigger_remove", id=theirs.id)["error"]
    assert [one["id"] for one in result(Phone(box), model, "trigger_list")["triggers"]] == [
        theirs.id
    ]

    before = conversation(box)
    uses(model, "memory_search", query="code word")
    model.script.append({"content": "I do not know."})
    box.call(RunTrigger(made["id"]))
    assert caller.told("I do not know.")
    assert "xylophone" not in json.dumps(model.asked[-1])
    caller.ask("why not?")
    assert "I do not know." in json.dumps(model.asked[-1])
    assert conversation(box) == before
    assert ["was set by assistant for npub" in text for text in notices(box)] == [True]
    with pytest.raises(Forbidden, match="caller"):
        box.call(KeepTrigger(made["id"]))


def test_a_callers_trigger_ends_with_the_callers_grant(box, model, caller, set_clock):
    result(caller, model, "remind", when="17:00", text="tea")
    box.call(DisallowCaller(name="assistant", key=caller.key.pubkey))
    set_clock(box, berlin("2031-03-03 17:00"))
    told(box, "is removed, since the caller")
    eventually(lambda: box.call(ListTriggers()) == [])


def test_a_turn_for_someone_who_cannot_be_reached_later_makes_no_trigger(box, model):
    token = box.call(CreateToken("assistant", chat=True)).token
    uses(model, "remind", when="17:00", text="tea")
    body = json.dumps({"model": "assistant", "messages": [{"role": "user", "content": "do it"}]})
    headers = {"Authorization": f"Bearer {token}"}
    answer = box.http("POST", "/v1/chat/completions", content=body, headers=headers)
    assert "cannot be sent a message later" in answer.text
    assert box.call(ListTriggers()) == []
