"""Changing tasks, and finding them."""

import random
from collections import Counter

import pytest

from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.api.work_board import EditTask, SearchTasks
from agentbox.api.work_spaces import SetSpace
from agentbox.api.work_view import TakeView
from agentbox.errors import Conflict, Invalid, NotFound
from agentbox.work.model.state import fold
from tests.mesh.support import CLIENT, connect
from tests.support.box import eventually
from tests.work.moving.support import run, show
from tests.work.scenes import Scene
from tests.work.support import download, hand_in, join, manual, scripted, until

COPY_THE_PROMPT = "open('prompt', 'w').write(prompt)"


def titles(tasks):
    return [task.title for task in tasks]


def test_an_edit_keeps_the_id_and_reaches_lists_views_workers_and_packets(box, tmp_path):
    other = box.call(api.PostTask("Other", workers=("assistant",))).id
    task = box.call(api.PostTask("Peom", "Old words", workers=("assistant",))).id
    for number in range(5):  # Within one second, so that only their causes order them.
        box.call(EditTask(task, title=f"Poem {number}"))
    run(box, f"agentbox task edit {task[:8]} --title ' A  poem ' -d 'About rain' -p 0")

    assert titles(box.call(api.ListReady())) == ["A poem", "Other"]
    assert box.call(TakeView(), box.agent()).current.task.untrusted["description"] == "About rain"
    assert [box.call(SearchTasks(word)).total for word in ("rain", "peom", "old")] == [1, 0, 0]
    box.call(api.DecideTask(other, "cancel"))
    scripted(box, "assistant", COPY_THE_PROMPT)
    briefing = download(box, until(box, task, "completed").patch)
    assert b"About rain" in briefing and b"Old words" not in briefing

    run(box, f"agentbox trace {task} --packet {tmp_path / 'packet'}")
    assert "A poem" in run(box, f"agentbox verify {tmp_path / 'packet'}")


def test_only_the_requester_edits():
    scene = Scene()
    held = scene.assign()
    scene.say("worker", wire.Note, assignment=held.id, text="", edit=wire.Edit(title="Easier"))

    assert fold(scene.task, scene.records).body.title == "Fix it"


def test_new_terms_make_a_new_task_that_keeps_the_old_ones_place(box):
    manual(box, "poet")
    first = box.call(api.PostTask("First")).id
    terms = {"reward_sats": 3, "attempts": 5, "tags": {"a": "b"}, "human_approval": True}
    old = box.call(api.PostTask("Poem", "Rhyme", offer=False, blocked_by=(first,), **terms))
    later = box.call(api.PostTask("Later", blocked_by=(old.id,))).id
    box.call(api.PostTask("Part", parent=old.id))

    new = box.call(EditTask(old.id, workers=("poet",)))
    assert (new.task.description, new.task.reward_sats, new.task.tags) == ("Rhyme", 3, {"a": "b"})
    assert (new.task.policy.attempts, new.task.policy.human_approval) == (5, True)
    assert (new.task.held, new.names[new.task.policy.workers[0]]) == (False, "poet")
    assert (new.blocked_by, show(box, later).blocked_by) == ([first], [new.id])
    assert titles(box.call(api.ListReady(parent=new.id))) == ["Part"]
    assert show(box, old.id).next[0].command == f"agentbox task show {new.id[:12]}"
    with pytest.raises(Conflict, match="cycle"):
        box.call(EditTask(new.id, blocked_by=(later,)))


def test_an_agents_task_stays_its_own_when_the_operator_changes_it(box):
    task = box.call(api.PostTask("Mine"), box.agent()).id

    assert box.call(EditTask(task, attempts=9)).requester == box.agent().pubkey


def test_an_attempt_is_given_up_only_on_request(box):
    task = hand_in(box, manual(box, "poet"))
    with pytest.raises(Conflict, match=r"poet's attempt.*--restart"):
        box.call(EditTask(task, attempts=9))

    assert box.call(EditTask(task, attempts=9, restart=True)).status == "open"
    with pytest.raises(Conflict, match="already cancelled"):
        box.call(EditTask(task, title="Too late"))


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({}, Invalid),
        ({"title": " "}, Invalid),
        ({"title": "x" * 501}, Invalid),
        ({"workers": ("nobody",)}, NotFound),
        ({"checks": ("none",)}, NotFound),
    ],
)
def test_a_bad_edit_changes_nothing(box, changes, error):
    task = box.call(api.PostTask("Poem"))
    with pytest.raises(error):
        box.call(EditTask(task.id, **changes))

    assert (box.call(api.GetTask(task.id)), box.call(SearchTasks()).total) == (task, 1)


def test_an_edit_reaches_a_peer(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/assistant",)))
    join(bob, "alice/guild")
    until(bob, task := alice.call(api.PostTask("Peom", space="guild", offer=True)).id)
    bob.call(api.PlaceBid(task), bob.agent())
    until(alice, task, "assigned")

    assert alice.call(EditTask(task, title="Poem")).id == task
    assert eventually(lambda: bob.call(SearchTasks("poem")).total)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("PARSER", ["Fix the date parser"]),
        ("pars dates", ["Fix the date parser"]),
        ("cafe", ["Menu"]),
        ("日付", ["日付の解析"]),
        ('menu" OR "fix', []),
        ("*", []),
    ],
)
def test_a_search_takes_words_as_people_type_them(box, query, expected):
    for title, description in (("Fix the date parser", ""), ("Menu", "Café"), ("日付の解析", "")):
        box.call(api.PostTask(title, description))

    assert titles(box.call(SearchTasks(query)).tasks) == expected


def test_pages_and_counts_agree_with_a_plain_filter(box):
    chance = random.Random(1)
    for _ in range(30):
        task = box.call(api.PostTask(" ".join(chance.sample(["red", "green", "blue"], 2)))).id
        if ruling := chance.choice([None, "close", "cancel"]):
            box.call(api.DecideTask(task, ruling))
    every = box.call(api.ListTasks())

    for query, status in (("", ""), ("red", "Open, closed"), ("blue red", "cancelled")):
        matching = [one for one in every if set(query.split()) <= set(one.title.split())]
        expected = [one for one in matching if not status or one.status in status.lower()]
        pages = [box.call(SearchTasks(query, status=status, limit=4))]
        while pages[-1].next:
            pages.append(box.call(SearchTasks(query, None, status, 4, pages[-1].next)))
        assert [one for page in pages for one in page.tasks] == expected
        for page in pages:
            assert +Counter(page.counts) == Counter(one.status for one in matching)
            assert page.total == len(expected)
    assert box.call(SearchTasks(task[:8])).tasks == every[:1]
    assert "These are 4 of 30. Add --before" in run(box, "agentbox task list --limit 4")
    with pytest.raises(Invalid, match="no status"):
        box.call(SearchTasks(status="done"))


def test_an_agent_finds_and_counts_nothing_of_a_space_that_it_is_not_in(box):
    box.call(SetSpace("secret"))
    box.call(api.PostTask("Hidden", space="secret"))

    page = box.call(SearchTasks("hidden"), box.agent())
    assert (page.tasks, sum(page.counts.values())) == ([], 0)
