import time

import pytest

from agentbox.api.agents import AddAgent, Chat
from agentbox.api.jobs import ListJobs
from agentbox.api.mesh import Send
from agentbox.api.pod import CreateMandate, ListContainer
from agentbox.api.triggers import ListTriggers
from agentbox.triggers import pod_changes
from tests.support.box import eventually
from tests.triggers.support import add, after_a_run, fired, notices, questions, told
from tests.triggers.test_webhooks import data_in


@pytest.fixture
def box(start_box, model, monkeypatch):
    monkeypatch.setattr(pod_changes, "QUIET_SECONDS", 0)
    monkeypatch.setattr(pod_changes, "_GATHER_SECONDS", 0)
    model.usual = lambda _: {"content": "Seen."}
    return start_box(model.config)


def put(box, path, key=None):
    headers = {"Content-Type": "text/plain"}
    assert box.http("PUT", box.pod + path, key or box.operator, "text", headers).is_success


def test_a_burst_of_changes_is_one_run_and_outlives_a_restart(box, model, monkeypatch, set_clock):
    monkeypatch.setattr(pod_changes, "QUIET_SECONDS", 600)
    monkeypatch.setattr(pod_changes, "LONGEST_BURST_SECONDS", 600)
    put(box, "papers/before.txt")
    trigger = add(box, pod="papers")
    for path in ("papers/a.txt", "papers-old/b.txt", "papers/deep/c.txt", "papers/a.txt"):
        put(box, path)
    box.http("DELETE", box.pod + "papers/before.txt", box.operator)
    put(box.restart(), "papers/last.txt")
    add(box, pod="/marker.txt", plain=True)
    put(box, "marker.txt")
    eventually(lambda: len(box.call(ListJobs())) == 2)  # Changes are taken in order.
    set_clock(box, time.time() + 600)
    after_a_run(box, trigger)
    (question,) = questions(model)
    assert data_in(question).splitlines() == [
        "written: /papers/deep/c.txt",
        "written: /papers/a.txt",
        "deleted: /papers/before.txt",
        "written: /papers/last.txt",
    ]


def test_neither_the_agents_own_writes_nor_transcripts_wake_it(box, model):
    box.call(AddAgent("other"))
    trigger = add(box, pod="/")
    put(box, "notes/own.txt", box.agent())
    box.call(Chat("other", "hello"))
    put(box, "notes/theirs.txt", box.agent("other"))
    after_a_run(box, trigger)
    assert list(map(data_in, questions(model))) == ["written: /notes/theirs.txt"]


def test_agents_that_wake_one_another_with_their_writes_are_stopped(box, model):
    def write_back(asked):
        name = "other" if asked["messages"][-1]["content"].endswith("pong") else "assistant"
        put(box, f"notes/{name}.txt", box.agent(name))
        return {"content": "NO_REPLY"}

    model.usual = write_back
    box.home.config.write_text(model.config + model.config.replace("assistant", "other"))
    first = add(box.restart(), "ping", pod="/notes/other.txt")
    add(box, "pong", "other", pod="/notes/assistant.txt")
    put(box, "notes/other.txt")
    assert "is paused" in told(box, "set one another off")
    eventually(lambda: [one.state for one in box.call(ListTriggers())] == ["paused", "waiting"])
    assert (len(fired(box, first)), len(notices(box))) == (4, 1)


def test_an_agent_whose_mail_the_box_files_where_it_watches_is_stopped(box, model):
    def send_mail(_):
        before = len(box.call(ListContainer("/events/inbox/")))
        box.call(Send("operator", f"mail {before}"), box.agent())
        eventually(lambda: len(box.call(ListContainer("/events/inbox/"))) > before)
        return {"content": "NO_REPLY"}

    model.usual = send_mail
    put(box, "events/inbox/first.txt")
    add(box, pod="/events/inbox/")
    put(box, "events/inbox/second.txt")
    assert "is paused" in told(box, "set one another off")


def test_the_operator_is_told_if_the_agent_may_not_read_what_it_watches(box):
    assert "agentbox pod grant assistant /papers" in add(box, pod="/papers").note
    box.call(CreateMandate(box.agent().pubkey, "/papers/"))
    box.call(CreateMandate(box.agent().pubkey, "/list.txt"))
    for path in ("/papers", "/papers/", "/papers/a.txt", "/list.txt"):
        assert add(box, pod=path).note == "", path
