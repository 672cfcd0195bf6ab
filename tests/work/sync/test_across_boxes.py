"""Each role on a box of its own. Only the requester's box is a peer of the others."""

import re
import subprocess
import sys

import pytest
from msgspec.structs import replace

from agentbox.agents.conversations.records import sessions
from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.api.agents import AddAgent
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.payments import GetBalance
from agentbox.api.pod import ListMandates
from agentbox.api.work_evidence import GetTrust, PublishTrace, TraceTask
from agentbox.api.work_spaces import Delegate, LeaveSpace, SetSpace
from agentbox.api.work_view import TakeView
from agentbox.errors import Forbidden, NotFound
from agentbox.work.model import records
from agentbox.work.sync.receive import Receiver
from tests.mesh.support import CLIENT, connect
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import (
    CHEAT,
    QUICK_CHECK,
    RIGHT,
    SPENDING,
    WRONG,
    download,
    git,
    join,
    manual,
    post_repo,
    scripted,
    steps,
    until,
    upload,
)


@long
def test_a_wrong_patch_and_a_cheat_fail_and_a_right_one_is_verified_stamped_and_paid(
    start_box, repo, tmp_path
):
    alice, bob, carol = (start_box(CLIENT + more, process=True) for more in (SPENDING, "", ""))
    coder = scripted(bob, "coder", WRONG, CHEAT, RIGHT)
    carol.cli("task", "check", "pytest", "--command", "pytest -q --disable-plugin-autoload")
    connect(alice=alice, bob=bob)
    connect(alice=alice, carol=carol)
    alice.cli("space", "set", "guild", "--worker", "bob/coder", "--verifier", "carol")
    for box in (bob, carol):
        join(box, "alice/guild")

    task = alice.cli_json(
        *("task", "post", "Fix the date parser", "--repo", repo, "--check", "pytest"),
        *("--space", "guild", "--domain", "python", "--reward", 21),
    )["id"]
    for why, answer in (("do not show", "reject"), ("not labelled as trusted", "approve")):
        (asked,) = eventually(lambda: alice.call(ListApprovals()).approvals, 60)
        assert why in asked.details["why"]
        alice.call(DecideApproval(asked.code, answer))
    until(alice, task, "accepted", step="stamp")
    found = until(alice, task, step="settlement")

    wrong, cheat, right = steps(found, "verification")
    assert {step.name for step in (wrong, cheat, right)} == {"carol/verifier"}
    assert b"1 failed" in download(alice, wrong.artifacts[0])
    assert "failed" in cheat.text and "protected paths: tests/test_dates.py" in cheat.text
    assert b"1 passed" in download(alice, right.artifacts[0])
    assert ["sent it back" in step.text for step in steps(found, "decision")] == [True, True, False]
    assert alice.call(GetBalance(key=coder.pubkey)).balance_sats == 21
    for box in (bob, carol):
        assert until(box, task, "accepted", step="settlement").verified
    grants = alice.call(ListMandates())
    assert any("/work/artifacts/" in grant.container and grant.expires_at for grant in grants)

    state = alice.cli("trace", task[:8], "--packet", tmp_path / "packet")
    assert "Trust in bob/coder for python is 0.50, and would be 0.00" in state
    assert alice.cli_json("verify", tmp_path / "packet")["tasks"][task]["paid"]
    alice.cli("task", "apply", task, "--repo", repo)
    assert git(repo, "status", "--short") == " M dates.py\n"
    subprocess.run(
        [sys.executable, "-c", "from tests.test_dates import *; test_day_first()"],
        cwd=repo,
        check=True,
    )


@long
def test_a_new_coordinator_on_a_fresh_box_prefers_the_worker_by_its_evidence_alone(
    start_box, repo, tmp_path
):
    def auction(domain):
        task = dana.call(api.PostTask("Next", space="guild", domain=domain, offer=True)).id
        until(bob, task)
        bob.call(api.PlaceBid(task, estimate_seconds=3600), coder)
        dana.call(api.PlaceBid(task, estimate_seconds=600), stranger)
        until(dana, task, step="assignment")
        ranked = (
            dana.call(api.RankBids(task, matcher)) for matcher in ("trust-first", "speed-first")
        )
        return task, *({found.names[r.worker]: r for r in found.ranking} for found in ranked)

    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT)
    coder = scripted(bob, "coder", RIGHT)
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")
    until(bob, post_repo(alice, repo, space="guild"), step="stamp")
    alice.stop()
    bob.call(AddAgent("coder", replace=True))  # From here on, the test bids for it.
    bob.cli("trace", "coder", "--packet", tmp_path / "history", "--records-only")

    stranger = manual(dana := start_box(CLIENT), "stranger")
    connect(dana=dana, bob=bob)
    attestors = dana.cli_json("trust", "import", tmp_path / "history")["attestors"]
    assert dana.call(GetTrust("bob/coder", "python")).score == 0
    dana.call(SetSpace("guild", workers=("bob/coder", "stranger"), attestors=tuple(attestors)))
    join(bob, "dana/guild")

    task, by_trust, by_speed = auction("python")
    assert (list(by_trust), list(by_speed)) == (
        ["bob/coder", "stranger"],
        ["stranger", "bob/coder"],
    )
    assert "1 verified task and 0 failed in python" in by_trust["bob/coder"].reasons
    assert "estimates 10 minutes" in by_speed["stranger"].reasons
    assert "to bob/coder" in steps(until(dana, task), "assignment")[0].text
    assert coder.pubkey == by_trust["bob/coder"].worker

    _, by_trust, _ = auction("rust")
    assert by_trust["bob/coder"].score == by_trust["stranger"].score == 0


@long
def test_enrolment_alone_gives_a_peer_no_work_and_joining_catches_up(start_box, repo):
    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT)
    scripted(bob, "coder", RIGHT)
    scripted(bob, "private", RIGHT)
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    task = post_repo(alice, repo, space="guild")
    until(alice, task, "open", waiting="has not joined the space guild")
    assert bob.call(api.ListTasks()) == []

    join(bob, "alice/guild")
    until(alice, task, "accepted")
    other = post_repo(alice, repo, space="guild", workers=("bob/private",))
    alice.call(api.AssignTask(other, "bob/private"))
    until(bob, other, "assigned")
    assert bob.call(TakeView(), bob.agent("private")).current is None

    bob.call(LeaveSpace("alice/guild"))
    until(alice, post_repo(alice, repo, space="guild"), waiting="has not joined")
    assert steps(until(alice, other), "result") == []


@long
def test_nothing_is_refused_because_the_peers_card_changed_as_it_arrived(
    start_box, repo, monkeypatch
):
    def with_an_older_card(receiver, mail):
        peer, content = opened(receiver, mail)
        return replace(peer, agents={}), content

    opened = Receiver._opened
    monkeypatch.setattr(Receiver, "_opened", with_an_older_card)
    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT)
    scripted(bob, "coder", RIGHT)
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")

    assert until(alice, post_repo(alice, repo, space="guild"), "accepted").patch


@long
def test_artifacts_go_by_mail_where_the_pod_cannot_be_reached(start_box, repo):
    alice, bob = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT)
    noise = "import random; open('noise', 'wb').write(random.Random(1).randbytes(100_000)); "
    scripted(bob, "coder", noise + RIGHT)
    connect(alice=alice, bob=bob)

    async def no_way(*_, **__):
        raise Forbidden("no route")

    alice.parts.core.outbound.request = no_way
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")

    assert until(alice, post_repo(alice, repo, space="guild"), "accepted").patch.size > 100_000


@long
def test_coordinator_matcher_attestor_and_auditor_each_run_on_a_box_of_their_own(start_box, repo):
    alice = start_box(CLIENT + QUICK_CHECK)
    others = {name: start_box(CLIENT) for name in ("mayor", "broker", "notary", "clerk", "idle")}
    scripted(alice, "coder", RIGHT)
    for name, box in others.items():
        connect(alice=alice, **{name: box})
    roles = {"coordinator": "mayor", "matchers": ("broker/speed-first",), "auditors": ("clerk",)}
    roles |= {"attestors": ("notary",), "labelers": ("notary",), "bid_seconds": 0}
    alice.call(SetSpace("guild", workers=("coder", "idle/assistant"), **roles))
    for box in others.values():
        join(box, "alice/guild")
    until(others["clerk"], task := post_repo(alice, repo, space="guild"), step="stamp")

    signers = {step.kind: step.name for step in alice.call(TraceTask(task)).steps}
    assert (signers["recommendation"], signers["assignment"], signers["stamp"]) == (
        "broker/speed-first",
        "mayor/coordinator",
        "notary/attestor",
    )
    assert others["clerk"].call(PublishTrace(task=task)).artifacts == 3
    code = until(others["idle"], task, "accepted").task.artifacts[0]
    with pytest.raises(NotFound):
        download(others["idle"], code)


def test_a_peers_reply_settles_nothing_and_its_delegate_decides_from_afar(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    poet = manual(bob, "poet")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/poet",)))
    join(bob, "alice/guild")
    task = alice.call(api.PostTask("Poem", space="guild", offer=True)).id
    until(bob, task)
    bob.call(api.PlaceBid(task), poet)
    until(bob, task, "assigned")
    bob.call(api.SubmitResult(task, artifacts=(upload(bob, b"Rain", key=poet),)), poet)

    async def accept_own_work():
        body = wire.Decision(task=task, ruling="close")
        forged, core = records.sign(poet, body).event, bob.parts.core
        send = bob.parts.mesh.mailer.send_record
        await core.db.write(lambda tx: send(tx, core.operator, alice.operator.pubkey, forged))

    bob.inside(accept_own_work())
    found = until(alice, task, "completed", step="decision")
    assert steps(found, "decision")[0].ignored

    alice.call(Delegate("bob", ("task.accept",), "guild"))
    view = eventually(lambda: (v := bob.call(TakeView(task))).current and v)
    assert bob.call(view.intent("accept")).outcome == "accepted"
    until(alice, task, "accepted")


@long
def test_a_named_requester_posts_in_a_peers_space_whose_members_all_hear_of_it(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    scripted(alice, "coder", "open('poem', 'w')")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("coder", "bob/assistant"), bid_seconds=0))
    join(bob, "alice/guild")
    order = api.PostTask("Poem", space="alice/guild", workers=("alice/coder",))
    with pytest.raises(Forbidden, match="requesters"):
        bob.call(order)

    private = alice.call(api.PostTask("Private", space="guild")).id
    alice.call(SetSpace("guild", requesters=("bob",), publish=True))
    until(bob, alice.call(api.PostTask("Published", space="guild")).id)
    assert private not in [task.id for task in bob.call(api.ListTasks())]
    assert until(bob, bob.call(order).id, "completed").waiting_for == ["a decision by operator"]


@long
def test_a_worker_waits_for_the_input_when_its_own_box_assigns_the_task(start_box, repo):
    alice, bob = start_box(CLIENT), start_box(CLIENT + QUICK_CHECK)
    scripted(bob, "coder", RIGHT)
    connect(alice=alice, bob=bob)
    bob.call(SetSpace("guild", workers=("coder",), requesters=("alice",)))
    join(alice, "bob/guild")

    assert until(alice, post_repo(alice, repo, space="bob/guild"), "accepted").attempt == 1


@long
def test_the_transcript_of_a_peers_task_names_the_peer_as_its_author(start_box):
    alice, bob = start_box(CLIENT), start_box(CLIENT)
    scripted(bob, "coder", "open('poem', 'w')")
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")
    until(alice, alice.call(api.PostTask("Poem", space="guild", offer=True)).id, "completed")

    key, pods = bob.operator.pubkey, bob.parts.pods
    paths = bob.inside(pods.members(key, key, sessions("coder")))
    stored = b"".join(bob.inside(pods.read(key, key, path)).body for path in paths)
    authors = re.findall(rb'"attributedTo": "did:nostr:(\w+)",\s+"content"', stored)
    assert authors == [alice.operator.pubkey.encode(), bob.agent("coder").pubkey.encode()]


def test_a_coordinator_on_another_box_cannot_give_the_code_to_whom_it_likes(start_box, repo):
    alice, mayor = start_box(CLIENT + QUICK_CHECK), start_box(CLIENT)
    connect(alice=alice, mayor=mayor)
    alice.call(SetSpace("guild", workers=("assistant",), coordinator="mayor"))
    join(mayor, "alice/guild")
    until(mayor, task := post_repo(alice, repo, space="guild"))
    mayor.call(api.AssignTask(task, "assistant"))

    until(mayor, task, waiting="not one of the task's")
    assert until(alice, task).status == "open"
