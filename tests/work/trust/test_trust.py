"""Trust, labels, matchers and delegation on one box."""

import pytest

from agentbox.api import work as api
from agentbox.api import work_records as wire
from agentbox.api.work_evidence import GetTrust, LabelWorker, PresentRecords, Retract
from agentbox.api.work_spaces import (
    DeclareWorker,
    Delegate,
    ListDelegations,
    RevokeDelegation,
    SetSpace,
)
from agentbox.api.work_view import TakeView
from agentbox.errors import Forbidden, Invalid
from agentbox.nostr.event import sign
from agentbox.work.model import records
from tests.support.long import long
from tests.work.scenes import KEY, KEYS, Scene
from tests.work.support import RIGHT, manual, post_repo, scripted, steps, until, upload


def present(box, scene):
    return box.call(PresentRecords([record.event for record in scene.records]))


def trust(box, domain="python"):
    return box.call(GetTrust(KEY["worker"], domain))


def test_a_stamp_counts_once_in_its_domain_and_only_from_a_named_attestor(box):
    scene = Scene().to_the_end()
    scene.stamp(scene.passed)
    scene.stamp(scene.passed, by="stranger")
    assert present(box, scene).new == present(box, scene).known == len(scene.records)
    assert trust(box).score == 0

    box.call(SetSpace("default", attestors=(KEY["attestor"],)))
    assert (trust(box).score, len(trust(box).stamps), trust(box, "rust").score) == (0.5, 1, 0)
    assert box.call(api.ListReady()) == []


def test_trust_decays_and_falls_with_a_retraction(box, skip_ahead):
    present(box, scene := Scene().to_the_end())
    box.call(SetSpace("default", attestors=(KEY["attestor"],)))
    assert "disputed" in box.call(Retract(scene.stamped.id, "I doubt it")).text
    skip_ahead(90 * 86400)
    assert trust(box).score == pytest.approx(1 / 3, abs=0.001)

    scene.say("verifier", wire.Retraction, target=scene.passed.id)
    present(box, scene)
    assert trust(box).score == 0


def test_an_operators_stamp_for_their_own_agent_counts_for_no_other_operator(box):
    scene, operator = Scene().to_the_end(), KEYS["stranger"]
    for role in ("worker", "attestor"):
        proof = operator.sign(records.countersigned(KEY[role]))
        fields = {"operator": operator.pubkey, "countersignature": proof}
        scene.sign(role, wire.Participant(name=role, version=1, roles=(role,), **fields))
    present(box, scene)
    box.call(SetSpace("default", attestors=(KEY["attestor"],)))

    assert trust(box).score == 0


def test_a_forged_or_incomplete_record_is_refused(box):
    scene = Scene().to_the_end()
    claim = {"operator": box.operator.pubkey, "countersignature": "00" * 64}
    with pytest.raises(Invalid, match="countersigned"):
        scene.sign("worker", wire.Participant(name="a", version=1, roles=(), **claim))
    task = scene.task.event
    refused = {
        "lacks the tag": sign(KEYS["requester"], task.kind, task.content),
        "expiration": sign(
            KEYS["requester"], task.kind, task.content, [*task.tags, ["expiration", "9"]]
        ),
        "future": sign(KEYS["requester"], task.kind, task.content, task.tags, 2**40),
        "no valid task": sign(KEYS["requester"], task.kind, "[" * 9000),
        "not a record": sign(KEYS["requester"], 1, "hello"),
        "does not have": scene.stamped.event,
    }
    for reason, event in refused.items():
        with pytest.raises(Invalid, match=reason):
            box.call(PresentRecords([event]))


@long
def test_three_verified_tasks_earn_the_label_that_high_risk_work_needs(box, repo):
    scripted(box, "coder", RIGHT)
    risky = post_repo(box, repo, risk="high")
    until(box, risky, "open", waiting="a decision")
    with pytest.raises(Forbidden, match="trusted-for-python"):
        box.call(api.AssignTask(risky, "coder"))

    for task in [post_repo(box, repo) for _ in range(2)]:
        until(box, task, step="stamp")
    assert box.call(GetTrust("coder", "python")).labels == []
    until(box, post_repo(box, repo), step="label")
    assert box.call(api.AssignTask(risky, "coder")).status == "assigned"


def test_a_label_ends_when_it_expires_or_is_retracted(box, skip_ahead):
    def labels():
        return box.call(GetTrust("assistant", "python")).labels

    brief, lasting = (box.call(LabelWorker("assistant", "Python", seconds=s)).id for s in (60, 999))
    assert set(labels()) == {brief, lasting}
    skip_ahead(61)
    assert labels() == [lasting]
    box.call(Retract(lasting))
    assert labels() == []


def test_a_worker_without_the_capability_is_never_assigned_and_a_decliner_is_passed_over(box):
    keys = {name: manual(box, name) for name in ("novice", "busy", "able")}
    for name in ("busy", "able"):
        box.call(DeclareWorker(name, {"python": ("asyncio",)}))
    terms = {"domain": "python", "capabilities": ("asyncio",), "workers": tuple(keys)}
    box.call(SetSpace("default", matchers=("speed-first",)))
    task = box.call(api.PostTask("Port it", **terms)).id
    for estimate, key in enumerate(keys.values(), start=1):
        box.call(api.PlaceBid(task, estimate_seconds=estimate), key)

    assert until(box, task, "assigned").worker == keys["busy"].pubkey
    box.call(api.SubmitResult(task, "declined"), keys["busy"])
    assert until(box, task, "assigned").worker == keys["able"].pubkey


def test_the_coordinator_does_not_wait_for_ever_for_a_silent_worker(box):
    keen, _ = manual(box, "keen"), manual(box, "silent")
    box.call(SetSpace("default", workers=("keen", "silent"), bid_seconds=0))
    box.call(api.PlaceBid(task := box.call(api.PostTask("Job", offer=True)).id), keen)

    assert until(box, task, "assigned").worker == keen.pubkey


def test_a_delegate_acts_until_it_is_revoked_and_what_it_did_stands(box):
    def completed():
        task = box.call(api.PostTask("Poem")).id
        box.call(api.AssignTask(task, "poet"), editor)
        box.call(api.SubmitResult(task, artifacts=(upload(box, b"poem", key=poet),)), poet)
        return task

    poet, editor = manual(box, "poet"), manual(box, "editor")
    with pytest.raises(Forbidden, match="coordinator"):
        completed()
    granted = box.call(Delegate("editor", ("task.assign", "task.accept")))
    first, second = completed(), completed()
    view = box.call(TakeView(first), editor)
    assert box.call(view.intent("accept"), editor).outcome == "accepted"

    box.call(RevokeDelegation(granted.id[:12]))
    with pytest.raises(Forbidden):
        box.call(api.DecideTask(second, "accept"), editor)
    assert "as a delegate" in steps(until(box, first, "accepted"), "decision")[0].text
    assert (until(box, second).status, box.call(ListDelegations())) == ("completed", [])
