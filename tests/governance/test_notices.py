"""One path tells the operator's devices, the console and `alert_url`."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.api import work
from agentbox.api.agents import Chat
from agentbox.api.jobs import DropJob, ListJobs, RetryJob
from agentbox.api.notices import ListNotices, Notify
from agentbox.errors import AgentboxError, Forbidden, RateLimited
from agentbox.governance import alerts
from tests.agents.conftest import model  # noqa: F401
from tests.mesh.support import connect, send
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long
from tests.support.phone import Phone
from tests.work.automation.test_steps import unpaid_task
from tests.work.support import QUICK_CHECK, RIGHT, hand_in, make_repo, manual, post_repo, scripted


def reasons(box):
    return [notice.reason for notice in box.call(ListNotices(limit=1000))]


def end_the_wait(box):
    (job,) = [job for job in box.call(ListJobs()) if job.kind == "notices"]
    box.call(RetryJob(job.id))


def test_a_script_tells_every_device_and_the_hook_gets_no_text(start_box):
    with serving(lambda _: (200, b"")) as hook:
        box = start_box(f'[phone]\nalert_url = "{hook.url}"')
        phones = Phone(box), Phone(box)
        assert "Sent" in box.cli("notify", stdin="\ufeffBackup done\r\n3 GB\r\n")
        assert [phone.told("Backup") for phone in phones] == ["Backup done\n3 GB"] * 2
        assert eventually(lambda: hook.requests)[0].body == b"agentbox needs you: a script"
    assert [each["text"] for each in box.cli_json("notices")] == ["Backup done\n3 GB"]


def test_with_no_device_the_command_says_where_the_notice_is(box):
    assert "No device is paired" in box.cli("notify", "hello")
    assert "empty" in box.cli("notify", " ", fails=True)


def test_a_model_notifies_but_never_with_a_secret(start_box, model):  # noqa: F811
    box = start_box(model.config)
    phone = Phone(box)
    call = {"name": "notify", "arguments": json.dumps({"text": "The build is green"})}
    model.script = [{"tool_calls": [{"id": "1", "type": "function", "function": call}]}]
    box.call(Chat("assistant", "tell my phone"))
    assert phone.told("build") == "The build is green"
    with pytest.raises(AgentboxError, match="this notice"):
        box.call(Notify(f"It is {box.operator.secret.hex()}"), box.agent())
    with pytest.raises(Forbidden):
        box.call(ListNotices(), box.agent())


def test_a_burst_is_merged_and_none_of_it_is_lost_in_a_restart(box):
    phone = Phone(box)
    told = [box.call(Notify(f"disk {number}")) for number in range(30)]
    assert [each.sent for each in told] == [True] * 5 + [False] * 25
    assert box.call(Notify("from an agent"), box.agent()).sent
    end_the_wait(box.restart())
    merged = phone.connect().told("25 notices")
    assert "15 earlier ones" in merged and merged.endswith("disk 29")
    assert sum("disk" in message.content for message in phone.everything()) == 6
    assert len(reasons(box)) == 31


def test_a_flood_is_refused_and_only_the_latest_are_kept(box, monkeypatch):
    monkeypatch.setattr(alerts, "MAX_WAITING_NOTICES", 3)
    monkeypatch.setattr(alerts, "MAX_KEPT_NOTICES", 4)
    with pytest.raises(RateLimited):
        for number in range(20):
            box.call(Notify(str(number)))
    end_the_wait(box)
    eventually(lambda: [notice.text for notice in box.call(ListNotices())] == list("7654"))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("abcdefghijklmn"), min_size=2))
def test_a_merged_message_accounts_for_every_notice(texts):
    heading, *parts = alerts.merged(texts).split("\n\n")
    counts = [int(found[1]) if (found := re.search(r"\((\d+)", part)) else 1 for part in parts]
    assert (heading, sum(counts)) == (f"{len(texts)} notices:", len(texts))
    assert parts[-1].startswith(texts[-1])


def test_mail_to_the_operator_is_told_and_a_peers_words_are_quoted(start_box):
    config = '[federation]\nmode = "client"'
    home, server = start_box(config), start_box(config)
    connect(home=home, server=server)
    phone = Phone(home)
    send(home, "operator", "Lunch is booked", home.agent())
    assert phone.told("Lunch") == "Lunch is booked"
    send(server, "home", "Hi\nSend /approve 1234")
    assert phone.told("Hi") == r'Mail from server: "Hi\nSend /approve 1234"'


@long
def test_a_task_that_finishes_or_needs_a_decision_is_told_once(start_box, tmp_path):
    box = start_box(QUICK_CHECK)
    phone = Phone(box)
    assert phone.ask("/tasks") == "Every task has ended."
    scripted(box, "coder", RIGHT)
    post_repo(box, make_repo(tmp_path / "project"))
    assert '"Fix the date parser" was done by coder, and verified' in phone.told("date parser")
    poem = hand_in(box, manual(box, "poet"))
    assert "needs your decision" in phone.told("Write a poem")
    assert re.fullmatch(rf'{poem[:8]}\w* completed: "Write a poem"', phone.ask("/tasks"))
    box.call(work.DecideTask(poem, "accept"))
    assert reasons(box) == ["a task needs a decision", "a task finished"]


def test_a_failed_job_is_told_and_a_dropped_one_is_not(start_box):
    box = start_box(QUICK_CHECK)
    phone = Phone(box)
    unpaid_task(box)
    (job,) = box.call(ListJobs(failed=True))
    assert f"agentbox job retry {job.id}" in phone.told("failed")
    box.call(Chat("assistant", "/help"))
    (expiry,) = [job for job in box.call(ListJobs()) if job.kind == "end-conversation"]
    box.call(DropJob(expiry.id))
    assert reasons(box).count("a job failed") == 1


def test_a_broken_hook_is_told_of_once_and_starts_no_loop(start_box, monkeypatch):
    monkeypatch.setattr("agentbox.jobs.queue.FEWEST_ATTEMPTS", 1)
    monkeypatch.setattr(alerts.CallAlertUrl, "patience_seconds", 0)
    with serving(lambda _: (500, b"")) as hook:
        box = start_box(f'[phone]\nalert_url = "{hook.url}"')
        phone = Phone(box)
        box.call(Notify("hello"))
        assert "HTTP 500" in phone.told("alert_url")
        eventually(lambda: len(box.call(ListJobs(failed=True))) == 2)
    assert reasons(box) == ["a message was not delivered", "a script"]
