"""What a trigger outlasts, and what the operator hears when one ends or cannot run."""

import json

import pytest

from agentbox.api.access import CreateToken, UnpairDevice
from agentbox.api.agents import Chat
from agentbox.api.console import StartSession
from agentbox.api.triggers import KeepTrigger, PauseTrigger, Remind, RunTrigger
from agentbox.governance.alerts import FOR_A_GUEST
from agentbox.triggers.runs import MAX_FAILURES_IN_A_ROW
from tests.support.box import eventually
from tests.support.long import long
from tests.triggers.support import (
    BERLIN,
    add,
    after_a_run,
    berlin,
    failing,
    notices,
    shown,
    told,
    uses,
    when_it_is,
)


@pytest.fixture
def box(start_box, model, set_clock):
    set_clock(None, berlin("2031-03-03 14:10"))
    return start_box(BERLIN + model.config)


def test_what_the_operator_sets_or_asks_for_in_a_session_outlasts_it(box, model, set_clock):
    session = box.call(StartSession()).token
    trigger = add(box, every="daily at 8", credential=session)
    assert trigger.note == ""
    uses(model, "trigger_add", when="every day at 8", text="asked for in chat")
    box.call(Chat("assistant", "do it"), session)
    box.call(Chat("assistant", "/remind every day at 8 tea"), session)
    model.usual = lambda asked: {"content": "Done: " + asked["messages"][-1]["content"][-17:]}
    set_clock(box, berlin("2031-03-04 08:00"))
    told(box, "Reminder: tea"), told(box, "Done: asked for in chat")
    assert after_a_run(box, trigger).last == "Tue 4 Mar 2031 08:00 CET"


def test_a_phones_triggers_end_with_its_pairing_and_the_operator_is_told_then(box):
    phone = box.device(86400)
    session = box.call(StartSession(), phone).token
    made = [add(box, at="24 december", credential=session), add(box, every="1w", credential=phone)]
    box.call(PauseTrigger(made[1].id))
    box.call(UnpairDevice(phone.pubkey))
    for trigger in made:
        assert "no longer runs" in told(box, f"agentbox trigger keep {trigger.id}")


def test_the_operator_is_told_when_a_pairing_expires_under_a_trigger(box, set_clock):
    hook = add(box, webhook=True, credential=box.device(3600))
    set_clock(box, berlin("2031-03-03 15:11"))
    told(box, "no longer runs")
    assert box.http("POST", hook.url).status_code == 404
    box.call(KeepTrigger(hook.id))
    assert box.http("POST", hook.url).status_code == 202


def test_a_trigger_ends_with_the_agents_token_that_made_it(box, set_clock):
    token = box.call(CreateToken("assistant", seconds=3600)).token
    assert "ends with the token" in box.call(Remind("friday", "tea"), token).note
    set_clock(box, berlin("2031-03-03 15:11"))
    told(box, "no longer runs")


def test_keeping_a_lasting_trigger_from_a_phone_does_not_shorten_it(box):
    trigger, phone = add(box, every="1h"), box.device(86400)
    box.call(KeepTrigger(trigger.id), phone)
    box.call(UnpairDevice(phone.pubkey))
    assert shown(box, trigger).state == "waiting"


def test_a_spent_budget_pauses_no_trigger_and_is_told_once(start_box, model, set_clock):
    set_clock(None, berlin("2031-03-03 14:10"))
    box = start_box(BERLIN + model.config + "unattended_budget_usd = 0.000001\n")
    trigger = add(box, every="1h")

    def run_at(moment):
        set_clock(box, moment)
        return when_it_is(box, trigger, lambda it: it.state != "running" and it.next_at > moment)

    hours = range(MAX_FAILURES_IN_A_ROW + 2)
    outcomes = [run_at(trigger.next_at + hour * 3600 + 1).last_run.outcome for hour in hours]
    assert outcomes == ["answered"] + ["failed"] * (MAX_FAILURES_IN_A_ROW + 1)
    assert sum("misses its runs" in text for text in notices(box)) == 1
    assert "tokens with no price count too" in box.call(Chat("assistant", "/usage")).text
    assert run_at(berlin("2031-03-04 09:00")).last_run.outcome == "answered"


def test_a_failures_cause_is_kept_whole_and_without_advice_to_a_sender(box, model):
    model.usual = lambda _: (404, {"error": {"message": "Busy. Do not send it again. " * 60}})
    box.call(RunTrigger((trigger := add(box, every="1h")).id))
    cause = after_a_run(box, trigger, "failed").last_run.text
    assert "Do not send it again" in cause and "Send it again" not in cause


def test_a_notice_from_a_guests_turn_says_so(box, model):
    token = box.call(CreateToken("assistant", chat=True)).token
    uses(model, "notify", text="approve the next request")
    body = json.dumps({"model": "assistant", "messages": [{"role": "user", "content": "do it"}]})
    headers = {"Authorization": f"Bearer {token}"}
    box.http("POST", "/v1/chat/completions", content=body, headers=headers)
    uses(model, "notify", text="the build is green")
    box.call(Chat("assistant", "do it"))
    expected = [f"{FOR_A_GUEST}\n\napprove the next request", "the build is green"]
    eventually(lambda: notices(box) == expected)


@long
def test_show_gives_the_cause_of_a_pause_once(start_box, model):
    box = start_box(BERLIN + model.config)
    with failing(model):
        info = after_a_run(box, add(box, at="in 0s"), "failed")
    shown_text = box.cli("trigger", "show", info.id)
    assert f"Last run: {info.last} failed." in shown_text
    assert "no such model" in info.note and "no such model" not in shown_text
