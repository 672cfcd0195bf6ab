"""A reward that the spend policy holds up is no dead end."""

from agentbox.api import work as api
from agentbox.api.governance import ListApprovals
from agentbox.api.jobs import ListJobs
from agentbox.api.payments import GetBalance
from agentbox.api.work_board import WaitForTask
from tests.work.moving.support import commands, run, show
from tests.work.support import hand_in, manual


def over_the_threshold(box):
    poet = manual(box, "poet")
    task = hand_in(box, poet, reward_sats=60)
    box.call(api.DecideTask(task, "accept"))
    return poet, box.call(WaitForTask(task, 20))


def test_a_reward_over_the_threshold_names_its_approval_and_that_names_the_worker(box):
    poet, found = over_the_threshold(box)
    (asked,) = box.call(ListApprovals()).approvals
    assert commands(found)[:2] == [f"approve {asked.code}", f"deny {asked.code}"]
    assert "done by poet" in run(box, "agentbox approvals")

    run(box, found.next[0].command)
    assert show(box, found.id).paid
    assert box.call(GetBalance(poet.pubkey)).balance_sats == 60


def test_a_denied_reward_is_no_failure_and_its_next_step_credits_it_once(box):
    poet, found = over_the_threshold(box)
    run(box, found.next[1].command)

    found = show(box, found.id)
    assert (found.paid, found.waiting_for, box.call(ListJobs(failed=True))) == (False, [], [])
    assert not any(one.startswith(("task retry", "task wait")) for one in commands(found))
    for _ in range(2):
        run(box, found.next[-1].command)
    assert box.call(GetBalance(poet.pubkey)).balance_sats == 60


def test_a_reward_that_the_policy_would_refuse_is_named_when_it_is_posted(box):
    assert "max_sats_per_call 500" in run(box, "agentbox task post Poem --reward 500")
    assert "may not pay" not in run(box, "agentbox task post Poem --reward 100")
