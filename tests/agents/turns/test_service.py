import time
from concurrent.futures import ThreadPoolExecutor

from agentbox.agents.conversations.store import Conversations
from agentbox.api.agents import (
    AllowCaller,
    Chat,
    GetConversation,
    GetRun,
    ListRuns,
    PauseAgent,
    ResumeAgent,
    StartRun,
    StopRun,
)
from agentbox.api.jobs import DropJob, ListJobs
from agentbox.errors import Unavailable
from agentbox.identity.did import did
from tests.agents.models.support import said
from tests.support.box import eventually
from tests.support.phone import Phone


def test_the_operator_and_their_devices_share_one_conversation(start_box, model):
    box = start_box(model.config)
    phone, tablet = Phone(box), Phone(box)
    phone.ask("one")
    box.call(Chat("assistant", "two"))
    tablet.ask("three")
    assert said(model.asked[-1])[::2] == ["one", "two", "three"]
    authors = [each.author for each in box.call(GetConversation("assistant"))[::2]]
    assert authors == [did(key.pubkey) for key in (phone.key, box.operator, tablet.key)]


def test_a_mere_caller_sees_nothing_of_the_operators_conversation(start_box, model):
    box = start_box(model.config)
    box.call(Chat("assistant", "private"))
    box.call(AllowCaller("assistant", (caller := box.member()).pubkey))
    Phone(box, caller).ask("hello")
    assert "private" not in str(model.asked[-1])
    assert len(box.call(GetConversation("assistant"))) == 2


def test_a_turn_that_a_phone_began_can_be_stopped_from_the_console(start_box, model):
    box = start_box(model.config)
    phone = Phone(box)
    asked = phone.send("hang")
    eventually(lambda: model.asked)
    assert box.call(Chat("assistant", "/stop")).text == "Stopping."
    assert phone.answer_to(asked) == "Stopped."


def test_a_queued_turn_is_stopped_at_once_and_for_good(start_box, model):
    box = start_box(model.config)
    phone = Phone(box)
    phone.send("hang")
    queued = phone.send("sell everything")
    eventually(lambda: model.asked)
    begun, waiting = box.call(ListRuns()).active_tasks
    assert (begun.queued, waiting.queued) == (False, True)
    assert box.call(GetRun(waiting.task_id)).queued
    assert box.call(StopRun(waiting.task_id)).status == "stopped"
    assert phone.answer_to(queued) == "Stopped."
    model.release.set()
    assert box.restart().call(Chat("assistant", "after")).ok
    assert "sell everything" not in str(model.asked)


def test_whoever_waits_for_a_turn_hears_that_its_job_was_dropped(start_box, model):
    box = start_box(model.config)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(box.call, Chat("assistant", "hang"))
        eventually(lambda: model.asked)
        [job] = box.call(ListJobs())
        box.call(DropJob(job.id))
        assert "dropped" in answer.result().text
    assert box.call(ListRuns()).count == 0


def test_a_restored_box_tells_a_phone_that_it_is_on_hold_and_does_nothing_else(start_box, model):
    box = start_box(model.config)
    phone = Phone(box)
    box.stop()
    box.home.hold.touch()
    box.start()
    phone.connect()
    for text in ("hello", "/note x", "/approvals", "/retry"):
        assert "agentbox resume" in phone.ask(text)
    assert model.asked == []
    box.cli("resume")
    assert phone.ask("/retry", at=int(time.time()) + 2) == "echo: hello"


def test_retry_finds_an_unanswered_message_behind_a_later_one(start_box, model):
    box = start_box(model.config)
    box.call(PauseAgent("assistant"))
    box.call(Chat("assistant", "first"))
    box.call(ResumeAgent("assistant"))
    box.call(Chat("assistant", "second"))
    assert box.call(Chat("assistant", "/retry")).text == "echo: first"
    assert "No message is waiting" in box.call(Chat("assistant", "/retry")).text


def test_a_run_that_fails_before_it_begins_says_why(box):
    run = box.call(StartRun("assistant", "count sheep")).task_id
    eventually(lambda: box.call(GetRun(run)).status == "failed")
    assert "No model is attached" in box.call(GetRun(run)).log_tail


def test_a_phone_hears_once_that_its_message_waits_for_the_pod(box, monkeypatch):
    async def read(*_):
        attempts.append(1)
        raise Unavailable("The pod is down.")

    attempts = []
    with monkeypatch.context() as patch:
        patch.setattr(Conversations, "open", read)
        phone = Phone(box)
        asked = phone.send("/help")
        assert "I have your message" in phone.told("The pod is down")
        eventually(lambda: len(attempts) > 1)
    assert "/note TEXT" in phone.answer_to(asked)
    assert sum("pod is down" in message.content for message in phone.everything()) == 1
