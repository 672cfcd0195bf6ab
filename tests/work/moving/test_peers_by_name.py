"""What a user is told of a peer's part in a task."""

import re

import pytest

from agentbox.api import work as api
from agentbox.api.governance import ListApprovals
from agentbox.api.payments import PayReward
from agentbox.api.work_spaces import ListSpaces, SetSpace
from agentbox.errors import Conflict
from tests.mesh.support import CLIENT, connect
from tests.support.box import eventually
from tests.support.long import long
from tests.work.moving.support import run
from tests.work.support import manual, until


@pytest.fixture
def boxes(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    manual(bob, "coder")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    eventually(lambda: "alice/guild" in [space.name for space in bob.call(ListSpaces())])
    return alice, bob


@long
def test_joining_a_space_names_the_peers_services(boxes):
    shown = run(boxes[1], "agentbox space join alice/guild")
    assert "alice/verifier" in shown and not re.search("[0-9a-f]{8}", shown)


@long
def test_a_retry_does_not_assign_a_task_to_a_peer_that_has_refused_it(boxes):
    alice, _ = boxes
    task = alice.call(api.PostTask("Fix", space="guild", workers=("bob/coder",), offer=True)).id
    until(alice, task, waiting="has not joined")
    with pytest.raises(Conflict, match="bob has refused it"):
        alice.call(api.RetryTask(task))
    assert alice.call(api.GetTask(task)).status == "open"


@long
def test_the_approval_of_a_reward_names_the_worker_and_lets_it_be_paid(start_box):
    box = start_box("[payments.consumer]\nenabled = true")
    reward = PayReward("decision", box.operator.pubkey, box.agent().pubkey, 60)
    assert box.call(reward).outcome == "pending-approval"
    [asked] = box.call(ListApprovals()).approvals
    assert asked.title == "Pay 60 sats to assistant"
    run(box, f"agentbox approve {asked.code}")
    assert box.call(reward).outcome == "paid"
