"""A box that is restored from a backup gets the later records back from its peers."""

import shutil

import pytest

from agentbox.api import work as api
from agentbox.api.agents import PauseAgent, ResumeAgent
from agentbox.api.jobs import DropJob, ListJobs
from agentbox.api.payments import GetBalance
from agentbox.api.system import Resume
from agentbox.api.work_evidence import LabelWorker
from agentbox.api.work_spaces import SetSpace
from tests.mesh.support import CLIENT, connect
from tests.payments.lightning import OPEN_RELAY, Network
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import QUICK_CHECK, RIGHT, SPENDING, WRONG, join, post_repo, scripted, until


def back_up(box, file):
    box.cli("backup", file)
    return file


def restore(box, file):
    box.stop()
    shutil.rmtree(box.home.path)
    box.cli("restore", file)
    box.start().call(Resume())


def record_ids(box, task):
    return {step.id for step in until(box, task).steps}


@long
@pytest.mark.parametrize("rail", ["ledger", "lightning"])
def test_a_restored_requester_catches_up_and_pays_nothing_twice(start_box, repo, tmp_path, rail):
    alice, carol = start_box(CLIENT + SPENDING), start_box(CLIENT + QUICK_CHECK)
    bob = start_box(CLIENT + "[work]\ninvoice_rewards = true\n" * (rail == "lightning"))
    network = Network(start_box(OPEN_RELAY).relay)
    wallets = network.wallet(alice), network.wallet(bob, sats=0)
    coder = scripted(bob, "coder", WRONG, RIGHT)
    connect(alice=alice, bob=bob)
    connect(alice=alice, carol=carol)
    alice.call(SetSpace("guild", workers=("bob/coder",), verifier="carol"))
    for box in (bob, carol):
        join(box, "alice/guild")
    alice.call(LabelWorker("bob/coder", "python"))
    bob.call(PauseAgent("coder"))
    tasks = [post_repo(alice, repo, space="guild", reward_sats=21)]
    alice.call(api.AssignTask(tasks[0], "bob/coder"))
    until(bob, tasks[0], "assigned")
    backup = back_up(alice, tmp_path / "backup")
    tasks.append(post_repo(alice, repo, space="guild", reward_sats=4))
    bob.call(ResumeAgent("coder"))
    for task in tasks:
        for box in (bob, carol):
            until(box, task, step="settlement")
            until(box, task, step="stamp")

    restore(alice, backup)
    eventually(lambda: not alice.call(ListJobs()))
    for task in tasks:
        assert until(alice, task, "accepted").paid
        assert record_ids(alice, task) == record_ids(bob, task)
    credit = alice.call(GetBalance(key=coder.pubkey)).balance_sats
    assert (credit, wallets[1].msat) == ((25, 0) if rail == "ledger" else (0, 25_000))
    alice.cli("task", "apply", tasks[0], "--repo", repo)
    for wallet in wallets:
        wallet.socket.close()


@long
def test_a_shared_task_waits_for_a_silent_peer_until_its_job_is_dropped(start_box, tmp_path):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    scripted(alice, "coder", "open('poem', 'w')")
    connect(alice=alice, bob=bob)
    bob.stop()
    restore(alice, back_up(alice, tmp_path / "backup"))
    shared = alice.call(api.PostTask("Shared", workers=("bob/assistant",))).id
    alice.call(api.AssignTask(shared, "coder"))
    until(alice, alice.call(api.PostTask("Own", offer=True)).id, "completed")
    until(alice, shared, "assigned", waiting="the records that bob")

    (job,) = (job for job in alice.call(ListJobs()) if job.kind == "catch-up")
    alice.call(DropJob(job.id))
    until(alice, shared, "completed")
