"""A silent, paused or removed worker's task is offered again, here and across boxes."""

from contextlib import closing

import apsw
import pytest

from agentbox.api import work as api
from agentbox.api.agents import AddAgent, ListRuns, PauseAgent, RemoveAgent
from agentbox.api.mesh import RemovePeer
from agentbox.api.notices import ListNotices
from agentbox.api.work_board import ListStalled, SearchTasks
from agentbox.api.work_spaces import DeclareWorker, JoinSpace, ListSpaces, SetSpace
from agentbox.config.agents import AgentSettings
from agentbox.storage.connection import add_functions
from agentbox.storage.migrate import MIGRATIONS
from agentbox.work.automation.watch import GRACE_SECONDS
from tests.mesh.support import CLIENT, connect
from tests.support.box import eventually
from tests.support.long import long
from tests.work.moving.support import DAY, commands, doctors_word, holder, run, settle, show
from tests.work.support import (
    QUICK_CHECK,
    RIGHT,
    join,
    manual,
    post_repo,
    scripted,
    steps,
    until,
    upload,
)

SLEEP = "import time; time.sleep(100)"
MODEL = AgentSettings(endpoint="http://127.0.0.1:9/v1", model="unused")


def held_by_ada(box, **terms):
    """Bo has bid too."""
    ada, bo = manual(box, "ada"), manual(box, "bo")
    box.call(SetSpace("default", workers=("ada", "bo"), bid_seconds=600))
    task = box.call(api.PostTask("Poem", offer=True, **terms)).id
    box.call(api.PlaceBid(task), bo)
    box.call(api.AssignTask(task, "ada"))
    return task, ada


def stall_notices(box):
    return [one.text for one in box.call(ListNotices()) if "is stalled" in one.text]


@pytest.mark.parametrize("order", [PauseAgent("ada"), RemoveAgent("ada")])
def test_a_paused_or_removed_holders_task_goes_to_the_next_bidder(box, order):
    task, _ = held_by_ada(box)
    box.call(order)

    found = eventually(lambda: holder(now := show(box, task)) == "bo" and now)
    assert "This worker was" in steps(found, "result")[0].text


def test_a_silent_holder_is_relieved_and_each_of_its_notes_puts_that_off(box, skip_ahead):
    task, ada = held_by_ada(box, silence_seconds=3600)
    skip_ahead(3000)
    box.call(api.AddNote(task, "Halfway"), ada)
    skip_ahead(3000)
    box.call(api.AddNote(task, "The operator's note is no sign of life"))
    assert holder(show(box.restart(), task)) == "ada"

    skip_ahead(700)
    found = show(box, task)
    assert holder(found) == "bo" and "no sign for 60 minutes" in steps(found, "decision")[0].text


def test_neither_an_agent_at_work_nor_the_holder_of_its_own_task_is_silent(box, skip_ahead):
    scripted(box, "coder", SLEEP)
    busy = box.call(api.PostTask("Poem", offer=True)).id
    own = box.call(api.PostTask("My plan"), box.agent()).id
    box.call(api.AssignTask(own), box.agent())
    eventually(lambda: box.call(ListRuns()).count)
    skip_ahead(2 * DAY)

    settle(box, "task-watch")
    assert [holder(box.call(api.GetTask(task))) for task in (busy, own)] == ["coder", "assistant"]
    assert box.call(ListStalled()) == []


def test_work_that_is_sent_back_does_not_go_to_a_removed_worker(box):
    task, ada = held_by_ada(box)
    box.call(api.SubmitResult(task, artifacts=(upload(box, b"Roses", key=ada),)), ada)
    box.call(RemoveAgent("ada"))
    box.call(api.DecideTask(task, "rework"))

    assert (holder(found := show(box, task)), found.attempt) == ("bo", 2)


def test_doctor_names_a_task_whose_only_worker_was_removed_and_a_new_worker_gets_it(box):
    manual(box, "ada")
    box.call(SetSpace("default", workers=("ada",)))
    task = box.call(api.PostTask("Poem", offer=True)).id
    private = box.call(api.PostTask("Private", workers=("ada",))).id
    box.call(api.PostTask("A to-do"))
    box.call(api.PostTask("Held", offer=False))
    assert box.call(ListStalled()) == []

    box.call(RemoveAgent("ada"))
    status, message = doctors_word(box)
    assert status == "warning" and f"{task[:12]}: ada has been removed. Run: agentbox" in message
    assert [one.id for one in box.call(ListStalled(after=task))] == [private]

    scripted(box, "coder", "open('poem', 'w')")
    box.call(SetSpace("default", workers=("coder",)))
    until(box, task, "completed")
    assert commands(show(box, private))[0] == "task assign coder"
    assert len(stall_notices(box)) == 2


def test_the_operator_hears_once_that_nobody_has_bid(box, skip_ahead):
    manual(box, "ada")
    task = box.call(api.PostTask("Poem", workers=("ada",))).id
    skip_ahead(2 * DAY)
    assert show(box, task).stalled == "ada has not answered for 2 days."

    manual(box, "bo")
    skip_ahead(2 * DAY)
    assert show(box, task).stalled and len(stall_notices(box)) == 1


@pytest.mark.parametrize(
    ("agents", "declaring", "expected"),
    [
        ({"assistant": "model", "coder": "program"}, None, {"coder"}),
        ({"assistant": "model", "coder": "model"}, None, {"coder"}),
        ({"assistant": "program", "translator": "model"}, None, {"assistant"}),
        ({"assistant": "model"}, None, {"assistant"}),
        ({"a": "program", "b": "program", "c": "model"}, None, {"a", "b"}),
        ({"assistant": "model", "coder": "program"}, "assistant", {"assistant", "coder"}),
    ],
)
def test_a_coding_task_is_offered_to_the_agents_meant_for_it_even_while_they_are_paused(
    box, agents, declaring, expected
):
    for name, kind in agents.items():
        box.call(AddAgent(name, MODEL if kind == "model" else AgentSettings(command=("true",))))
    if declaring:
        box.call(DeclareWorker(declaring, {"python": ()}))
    for name in expected:
        box.call(PauseAgent(name))
    found = box.call(api.PostTask("Fix it", checks=("quick",), domain="python"))

    assert {found.names[key] for key in found.task.policy.workers} == expected
    assert commands(found)[0] == f"agent resume {min(expected)}"


def test_the_tasks_of_storage_format_1_are_watched_and_can_be_found(box):
    def stored(db):
        return sorted(db.execute("SELECT task FROM work_watches"))

    task, _ = held_by_ada(box)
    box.call(api.PostTask("Buy milk", "From the café"))
    box.call(api.DecideTask(box.call(api.PostTask("Over", offer=True)).id, "cancel"))
    box.stop()
    with closing(apsw.Connection(str(box.home.database))) as db:
        expected = stored(db)
        db.execute("DELETE FROM jobs; DROP TABLE work_watches; DROP TABLE work_invitations")
        db.execute("DROP TABLE work_search")
        add_functions(db)
        db.execute((MIGRATIONS[1] / "work_watch.sql").read_text())
        assert (task,) in expected and stored(db) == expected

    assert holder(show(box.start(), task)) == "ada"
    assert box.call(SearchTasks("cafe milk")).total == 1


@pytest.fixture
def boxes(start_box):
    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT + QUICK_CHECK)
    manual(bob, "poet")
    connect(alice=alice, bob=bob)
    return alice, bob


def held_by_bobs_poet(alice, bob):
    spare = manual(alice, "spare")
    alice.call(SetSpace("guild", workers=("bob/poet", "spare"), bid_seconds=600))
    join(bob, "alice/guild")
    task = alice.call(api.PostTask("Poem", space="guild", offer=True)).id
    alice.call(api.PlaceBid(task), spare)
    alice.call(api.AssignTask(task, "bob/poet"))
    until(bob, task, "assigned")
    return task


@pytest.mark.parametrize(
    "what", ["paused", *(pytest.param(x, marks=long) for x in ("removed", "no peer", "silent"))]
)
def test_a_task_comes_back_from_another_boxs_worker(boxes, what, skip_ahead):
    alice, bob = boxes
    task = held_by_bobs_poet(alice, bob)
    if what == "silent":
        bob.stop()
        skip_ahead(2 * DAY)
        # This box may have been asleep, so mail gets some time to arrive.
        assert holder(show(alice, task)) == "bob/poet"
        skip_ahead(GRACE_SECONDS + 1)
    elif what == "no peer":
        alice.call(RemovePeer("bob"))
    else:
        bob.call(PauseAgent("poet") if what == "paused" else RemoveAgent("poet"))

    assert eventually(lambda: holder(show(alice, task)) == "spare")


@long
def test_another_boxs_agent_that_is_at_work_keeps_its_task(boxes, skip_ahead):
    alice, bob = boxes
    scripted(bob, "poet", SLEEP)
    alice.call(SetSpace("guild", workers=("bob/poet",), silence_seconds=60))
    join(bob, "alice/guild")
    task = alice.call(api.PostTask("Poem", space="guild", offer=True)).id
    eventually(lambda: bob.call(ListRuns()).count)
    skip_ahead(31)

    found = until(alice, task, "assigned", step="note")
    assert steps(found, "note")[0].text == 'bob/poet noted: "Still at work."'


@long
@pytest.mark.parametrize("role", ["coordinator", "verifier"])
def test_a_task_outlives_the_removal_of_the_box_that_assigns_or_checks_it(boxes, repo, role):
    alice, _ = boxes
    scripted(alice, "coder", RIGHT)
    alice.call(SetSpace("guild", workers=("coder",), **{role: "bob"}))
    task = post_repo(alice, repo, space="guild")
    until(alice, task, step="recommendation" if role == "coordinator" else "result")
    alice.call(RemovePeer("bob"))

    found = show(alice, task)
    assert "removed" in found.stalled
    again = run(alice, found.next[0].command)[:12]
    assert until(alice, alice.call(api.GetTask(again)).id, "accepted")


@pytest.mark.parametrize("how", ["offered", pytest.param("assigned", marks=long)])
@long
def test_joining_a_space_admits_the_keys_that_its_tasks_have_asked_for(boxes, repo, how):
    alice, bob = boxes
    scripted(bob, "poet", RIGHT)
    terms = {"workers": ("bob/poet",)} if how == "offered" else {"offer": False}
    task = post_repo(alice, repo, checks=("quick@bob",), **terms)
    if how == "assigned":
        alice.call(api.AssignTask(task, "bob/poet"))

    def invited():
        theirs = (space for space in bob.call(ListSpaces()) if space.name == "alice/default")
        return {space.names[key] for space in theirs for key in space.invited}

    eventually(lambda: invited() == {"poet", "verifier"})
    assert "space join" in until(alice, task, waiting="has not joined").next[0].does
    joined = bob.call(JoinSpace("alice/default"))
    assert {joined.names[key] for key in joined.admitted} == {"poet", "verifier"}
    assert until(alice, task, "accepted").verified
