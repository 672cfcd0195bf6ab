"""`task show` says who acted, and what is in the way."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentbox.api import work as api
from agentbox.api.agents import RemoveAgent
from agentbox.api.mesh import RemovePeer
from agentbox.api.work_evidence import TraceTask
from agentbox.api.work_spaces import LeaveSpace, ListChecks
from agentbox.client import Client
from agentbox.config.work import CheckSettings
from agentbox.errors import NotFound
from tests.mesh.support import CLIENT, connect
from tests.support.long import long
from tests.work.moving.support import commands, run, show
from tests.work.support import (
    RIGHT,
    WRONG,
    hand_in,
    join,
    manual,
    post_repo,
    scripted,
    steps,
    until,
)


@long
def test_the_history_tells_the_decisions_of_the_box_from_those_of_the_operator(box, repo):
    scripted(box, "coder", WRONG, RIGHT)
    checked = until(box, post_repo(box, repo), "accepted")
    by_hand = box.call(api.DecideTask(hand_in(box, manual(box, "poet")), "accept"))

    texts = [one.text.partition(":")[0] for t in (checked, by_hand) for one in steps(t, "decision")]
    assert texts == [
        "operator's box sent it back",
        "operator's box accepted the work",
        "operator accepted the work",
    ]


@long
def test_a_task_that_changes_as_it_is_read_has_the_status_that_its_history_tells(start_box):
    box = start_box(process=True)
    manual(box, "poet")

    def read_until_assigned(task):
        with Client(box.url, box.operator) as client:
            while True:
                found, trace = client(api.GetTask(task)), client(TraceTask(task))
                assert (found.status == "assigned") == bool(steps(found, "assignment"))
                assert (trace.tasks[0].status == "assigned") == bool(steps(trace, "assignment"))
                if found.status == "assigned":
                    return

    with ThreadPoolExecutor(4) as pool:
        for _ in range(100):
            task = box.call(api.PostTask("Poem", offer=False)).id
            readers = [pool.submit(read_until_assigned, task) for _ in range(4)]
            box.call(api.AssignTask(task, "poet"))
            for reader in readers:
                reader.result()


def test_a_task_whose_only_worker_was_removed_leads_to_adding_it_again(box):
    manual(box, "poet")
    task = box.call(api.PostTask("Poem", workers=("poet",))).id
    box.call(api.AssignTask(task, "poet"))
    box.call(RemoveAgent("poet"))
    until(box, task, "open")
    assert commands(show(box, task))[0] == "agent add poet --preset claude-code"

    manual(box, "poet")
    assert commands(show(box, task))[0] == "task assign poet"


def test_a_removed_check_stays_removed_and_pytest_gets_its_defaults_back(box):
    run(box, "agentbox task check pytest --command 'pytest -x'")
    for name in ("Quick", "pytest", "pytest"):
        run(box, f"agentbox task check {name} --remove")
    assert box.call(ListChecks()) == {"pytest": CheckSettings()}
    with pytest.raises(NotFound, match="No check is named"):
        run(box, "agentbox task check quick --remove")

    box.restart()
    assert box.call(ListChecks()) == {"pytest": CheckSettings()}


@long
def test_a_box_that_leaves_hands_its_tasks_back_and_one_that_is_down_is_named(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    manual(bob, "poet")
    connect(alice=alice, bob=bob)
    task = alice.call(api.PostTask("Poem", workers=("bob/poet",))).id
    alice.call(api.AssignTask(task, "bob/poet"))
    until(alice, task, waiting="has not joined")
    join(bob, "alice/default")
    until(bob, task, "assigned")

    bob.call(LeaveSpace("alice/default"))
    assert "has left the space" in steps(until(alice, task, "open"), "result")[0].text

    other = alice.call(api.PostTask("Ode", workers=("bob/poet",))).id
    until(alice, other, waiting="has not joined")
    bob.stop()
    until(alice, other, waiting="the link to bob, which is down")

    alice.call(RemovePeer("bob"))
    assert "refused" not in str(show(alice, other).waiting_for)
