"""Triggers by time, as the operator, their phone and the model see them."""

import json
import time

import pytest

from agentbox.api.agents import Chat, GetConversation, PauseAgent, RemoveAgent, ResumeAgent
from agentbox.api.jobs import DropJob, ListJobs
from agentbox.api.pod import ListContainer
from agentbox.api.system import Resume
from agentbox.api.triggers import (
    ListTriggers,
    PauseTrigger,
    RemoveTrigger,
    ResumeTrigger,
    RunTrigger,
)
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.nostr.keys import SecretKey
from agentbox.triggers.runs import MAX_FAILURES_IN_A_ROW
from tests.agents.models.support import said, tool_call
from tests.agents.test_acp import CONFIG as ACP
from tests.agents.test_main_job import nostr_tools_phone
from tests.soak.clock import Clock
from tests.support.box import BoxProcess, eventually
from tests.support.long import long
from tests.support.phone import Phone
from tests.triggers.support import (
    BERLIN,
    add,
    after_a_run,
    berlin,
    conversation,
    failing,
    fired,
    notices,
    questions,
    shown,
    told,
    when_it_is,
)

BRIEFING = "1. Rain today\n2. The dentist moved to Friday"


@pytest.fixture
def box(start_box, model, set_clock):
    set_clock(None, berlin("2031-03-03 14:10"))
    return start_box(BERLIN + model.config)


def run(box, trigger, outcome="answered"):
    box.call(RunTrigger(trigger.id))
    return after_a_run(box, trigger, outcome)


def hanging(model):
    """The model answers only once it is released."""
    model.usual = lambda _: model.release.wait() and {"content": "done"}


@long
def test_a_phone_asks_for_a_briefing_and_gets_one_though_the_box_was_killed(
    tmp_path, model, monkeypatch
):
    clock, key = Clock(tmp_path / "clock"), SecretKey.generate()
    box = BoxProcess(tmp_path / "home", BERLIN + model.config)
    box.command = clock.command
    monkeypatch.setattr(time, "time", clock.now)
    order = {"when": "every morning at 7:30", "text": "Write my briefing."}
    model.script += [
        tool_call("tool_search", '{"query": "daily briefing"}'),
        tool_call("tool_call", json.dumps({"name": "trigger_add", "arguments": order})),
        {"content": "It is set."},
        {"content": BRIEFING},
    ]
    try:
        asking = [
            {"send": box.start().cli_json("pair")["code"], "await": "Paired"},
            {"send": "Send me a briefing every morning at 7:30", "await": "It is set."},
            {"await": "was set by assistant, to run at 07:30 every day (Europe/Berlin)"},
        ]
        nostr_tools_phone(box, key, asking)
        assert '"trigger_add"' in questions(model)[1]
        (trigger,) = box.call(ListTriggers())

        box.kill()
        leap = trigger.next_at + 600 - clock.now()
        clock.jump(leap)
        after_a_run(box.start(), trigger)
        box.kill()
        box.start()

        monkeypatch.setenv("NODE_OPTIONS", f"--import=data:text/javascript,{shifted_date(leap)}")
        following = [{"await": "dentist"}, {"send": "say more about item 2", "await": "echo"}]
        briefing, _ = nostr_tools_phone(box, key, following)
        assert briefing.startswith("(Late: this was due on ") and briefing.endswith(BRIEFING)
        assert said(model.asked[-1])[-2] == briefing
        assert said(model.asked[-1])[-1].endswith("say more about item 2")
        assert sum(BRIEFING in one.content for one in Phone(box, key).everything()) == 1
        assert len(model.asked) == 5
    finally:
        box.kill()


def shifted_date(seconds):
    return f"{{const/**/now=Date.now;Date.now=()=>now()+{int(seconds * 1000)}}}"


def test_remind_works_on_a_new_box_and_reaches_every_device(start_box, set_clock):
    set_clock(None, berlin("2031-03-03 14:10"))
    box = start_box(BERLIN)
    phone, tablet = Phone(box, box.device(86400)), Phone(box, box.device(86400))
    answer = phone.ask("/remind 17:00 call mum")
    assert answer.startswith("I will remind you on Mon 3 Mar 2031 17:00 CET: call mum\n")
    assert "1 (reminder): call mum\nRuns on Mon 3 Mar 2031 17:00 CET." in phone.ask("/triggers")
    set_clock(box, berlin("2031-03-03 17:00"))
    assert phone.told("Reminder") == tablet.told("Reminder") == "Reminder: call mum"
    assert "There are no triggers" in phone.ask("/triggers")
    assert eventually(lambda: conversation(box))[-1] == "Reminder: call mum"


def test_the_chat_commands_change_triggers_and_explain_a_slip(box):
    phone = Phone(box)
    assert "at 08:00 every day (Europe/Berlin), next on Tue 4 Mar 2031 08:00" in phone.ask(
        "/remind every day at 8 pills"
    )
    assert "is paused" in phone.ask("/triggers pause 1")
    assert "(reminder, paused)" in phone.ask("/triggers")
    assert "next on Tue 4 Mar" in phone.ask("/Triggers Resume #1")
    assert "runs now" in phone.ask("/triggers run 1")
    assert phone.told("Reminder:") == "Reminder: pills"
    assert "Last run: Mon 3 Mar 2031 14:10 CET, answered." in phone.ask("/triggers")
    assert "is removed" in phone.ask("/triggers cancel 1")
    assert "No trigger has that id" in phone.ask("/triggers remove 1")
    assert "with a trigger's number" in phone.ask("/triggers frobnicate")
    assert "Say when and what" in phone.ask("/remind call mum")
    assert "Say when and what" in phone.ask("/remind 17:00")


def test_a_reminder_does_not_wait_for_a_turn_and_joins_the_conversation_after_it(box, model):
    phone = Phone(box)
    hanging(model)
    question = phone.send("take your time")
    eventually(lambda: model.asked)
    phone.ask("/remind in 1s tea")
    assert phone.told("Reminder:") == "Reminder: tea"
    model.release.set()
    assert phone.answer_to(question) == "done"
    phone.ask("what was that?")
    assert said(model.asked[-1])[-2] == "Reminder: tea"


@long
def test_the_command_adds_lists_runs_and_removes(start_box, model):
    box = start_box(model.config)
    added = box.cli_json(
        "trigger", "add", "assistant", "news", "--cron", "0 8 * * *", "--time-zone", "asia/tokyo"
    )
    assert added["next"].endswith(" 08:00 JST")
    model.script.append({"content": BRIEFING})
    box.cli("trigger", "run", added["id"])
    told(box, BRIEFING)
    assert "answered" in box.cli("trigger", "list")
    assert BRIEFING in box.cli("trigger", "show", added["id"])
    box.cli("trigger", "remove", added["id"])
    assert box.call(ListTriggers()) == []


@pytest.mark.parametrize(
    ("cause", "error"),
    [
        ({}, "exactly one"),
        ({"every": "1h", "webhook": True}, "exactly one"),
        ({"every": "1h", "signed": True}, "Only a webhook"),
        ({"cron": "0 8 * *"}, "wrong number of fields"),
        ({"cron": "@daily", "time_zone": "Mars"}, "not a time zone"),
        ({"at": "every day"}, "single time"),
        ({"pod": "/a/../b"}, "cannot hold"),
        ({"every": "1h", "text": " \n"}, "empty"),
    ],
)
def test_a_bad_trigger_is_refused_with_its_cause(start_box, cause, error):
    with pytest.raises(Invalid, match=error):
        add(start_box(), **cause)


def test_runs_that_were_missed_become_one_late_run_that_says_so(box, model, set_clock):
    trigger = add(box, cron="0 8 * * *")
    box.stop()
    set_clock(None, berlin("2031-03-07 09:00"))
    info = after_a_run(box.start(), trigger)
    late = "Late: this was due on Tue 4 Mar 2031 08:00 CET, and stands for 3 later runs too."
    (question,), (answer,) = questions(model), notices(box)
    assert late in question and answer.startswith(f"({late})")
    assert info.next == "Sat 8 Mar 2031 08:00 CET"


def test_a_clock_that_is_set_back_repeats_no_run_and_stalls_no_trigger(box, set_clock):
    daily, often = add(box, cron="0 15 * * *"), add(box, every="10m")
    set_clock(box, berlin("2031-03-03 15:00"))
    after_a_run(box, daily), after_a_run(box, often)
    set_clock(box, berlin("2031-03-03 09:00"))
    when_it_is(box, often, lambda info: info.next == "Mon 3 Mar 2031 09:10 CET")
    assert shown(box, daily).next == "Tue 4 Mar 2031 15:00 CET"


def test_a_schedule_follows_the_operators_zone_unless_it_names_one(box):
    follows, fixed = add(box, every="day at 8"), add(box, every="day at 8", time_zone="UTC")
    box.home.config.write_text(BERLIN.replace("Europe/Berlin", "Asia/Tokyo"))
    when_it_is(box.restart(), follows, lambda info: info.next == "Tue 4 Mar 2031 08:00 JST")
    assert shown(box, fixed).next == "Tue 4 Mar 2031 08:00 UTC"


def test_runs_of_one_trigger_never_overlap_and_never_hold_up_the_chat(box, model, set_clock):
    hanging(model)
    trigger, marker = add(box, every="1m"), add(box, "marker", at="in 5m", plain=True)
    set_clock(box, trigger.next_at + 1)
    eventually(lambda: model.asked)
    set_clock(box, marker.next_at + 1)
    told(box, "marker")
    model.script.append({"content": "hello"})
    assert box.call(Chat("assistant", "hi")).text == "hello"
    assert len(fired(box, trigger)) == 1
    model.release.set()
    told(box, "stands for 3 later runs")
    assert [missed for _, missed in fired(box, trigger)] == [0, 3]


@pytest.mark.parametrize("answer", ["NO_REPLY", "", "All is well.\n\n**NO_REPLY**", "[SILENT]"])
def test_a_run_with_nothing_to_say_stays_silent(box, model, answer):
    model.usual = lambda _: {"content": answer}
    run(box, add(box, every="1h"), "silent")
    assert notices(box) == box.call(ListContainer("/sessions/assistant/")) == []


def test_a_runs_files_reach_the_phone_and_the_conversation(box, model):
    phone, folder = Phone(box), box.home.workspaces / "assistant"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sales.csv").write_text("a,b\n")
    model.script += [tool_call("file_send", '{"path": "sales.csv"}'), {"content": "Attached."}]
    run(box, add(box, every="1h"))
    assert phone.told("Attached.") == "Attached."
    assert box.http("GET", phone.told("sales.csv: ").split()[-1]).text == "a,b\n"
    _, answer = eventually(lambda: box.call(GetConversation("assistant")))
    assert [file.name for file in answer.files] == ["sales.csv"]


def test_a_run_recalls_what_bears_on_its_own_text(box, model):
    box.call(Chat("assistant", "/note the greenhouse key is under the blue pot"))
    run(box, add(box, "Where is the greenhouse key?", every="1h"))
    assert "blue pot" in json.dumps(model.asked[-1])


def test_a_run_knows_what_it_last_said(box, model):
    model.script.append({"content": "The price is 5."})
    run(box, trigger := add(box, every="1h"))
    run(box, trigger)
    assert "> The price is 5." in questions(model)[1]


def test_a_trigger_that_keeps_failing_pauses_and_says_so_once(box, model, set_clock):
    model.usual = lambda _: (400, {"error": {"message": "no such model"}})
    trigger = add(box, every="1h")
    for count in range(1, MAX_FAILURES_IN_A_ROW + 1):
        set_clock(box, trigger.next_at + (count - 1) * 3600 + 1)
        eventually(lambda count=count: len(notices(box)) == count)
    assert ["is paused" in text for text in notices(box)] == [False, False, True]
    assert all("no such model" in text and "it again" not in text for text in notices(box))
    assert (shown(box, trigger).state, shown(box, trigger).next_at) == ("paused", None)
    assert "trigger" not in [job.kind for job in box.call(ListJobs())]
    assert box.call(ResumeTrigger(trigger.id)).next_at > time.time()


def test_a_single_run_that_fails_is_kept_to_be_run_again(box, model):
    with failing(model):
        trigger = add(box, at="in 0s")
        assert "/triggers resume 1" in told(box, "no such model")
    box.call(ResumeTrigger(trigger.id))
    told(box, "echo:")
    assert box.call(ListTriggers()) == []


def test_a_run_counts_against_the_budget_for_turns_that_no_person_started(start_box, model):
    box = start_box(model.config + "unattended_budget_usd = 0\n")
    info = run(box, add(box, every="1h"), "failed")
    assert "daily budget" in info.last_run.text and model.asked == []
    assert box.call(Chat("assistant", "hi")).ok


@pytest.mark.parametrize("order", [PauseTrigger, RemoveTrigger])
def test_pausing_or_removing_a_trigger_stops_its_run(box, model, order):
    hanging(model)
    box.call(RunTrigger((trigger := add(box, every="1h")).id))
    eventually(lambda: model.asked)
    box.call(order(trigger.id))
    eventually(lambda: box.call(ListJobs()) == [])
    assert notices(box) == []


def test_a_paused_agents_runs_wait_for_it_and_a_persons_reminder_does_not(box, model, set_clock):
    trigger, reminder = add(box, every="1h"), add(box, "tea", at="in 150m", plain=True)
    box.call(PauseAgent("assistant"))
    with pytest.raises(Conflict, match="agent resume"):
        box.call(RunTrigger(trigger.id))
    set_clock(box, reminder.next_at + 1)
    told(box, "Reminder: tea")
    box.restart().call(ResumeAgent("assistant"))
    assert "stands for 1 later run too" in after_a_run(box, trigger).last_run.late
    assert len(model.asked) == 1


def test_an_agents_triggers_go_with_it(box):
    trigger, hook = add(box, every="1h"), add(box, webhook=True)
    box.call(RemoveAgent("assistant"))
    eventually(lambda: box.call(ListTriggers()) == [])
    assert box.http("POST", hook.url).status_code == 404
    with pytest.raises(NotFound):
        shown(box, trigger)


def test_dropping_a_triggers_job_pauses_it(box):
    trigger = add(box, every="1h")
    (job,) = [job for job in box.call(ListJobs()) if job.kind == "trigger"]
    box.call(DropJob(job.id))
    assert shown(box, trigger).state == "paused"


def test_a_restored_box_repeats_no_run_and_holds_the_rest_until_it_is_resumed(
    box, model, set_clock
):
    trigger, hook = add(box, cron="0 8 * * *"), add(box, "hook", webhook=True)
    add(box, "tea", at="17:00", plain=True)
    box.stop()
    box.home.hold.touch()
    set_clock(None, berlin("2031-03-05 09:00"))
    assert box.start().http("POST", hook.url, content="while on hold").status_code == 202
    (notice,) = notices(box)
    assert "skipped a run" in notice and "on hold" in shown(box, trigger).note
    box.call(Resume())
    told(box, "Reminder: tea"), told(box, "while on hold")
    assert (len(model.asked), shown(box, trigger).next) == (1, "Thu 6 Mar 2031 08:00 CET")


@long
def test_a_coding_agents_open_session_hears_what_a_trigger_said_meanwhile(start_box):
    box = start_box(ACP)
    box.call(Chat("assistant", "hello"))
    run(box, add(box, "the dentist", every="1h", plain=True))
    assert "assistant: Reminder: the dentist" in box.call(Chat("assistant", "when?")).text
    assert "dentist" not in box.call(Chat("assistant", "thanks")).text
