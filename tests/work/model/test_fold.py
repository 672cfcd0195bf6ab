import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentbox.api import work_records as wire
from agentbox.work.model import describe
from agentbox.work.model.next_steps import moves
from agentbox.work.model.state import fold
from tests.work.scenes import KEY, ROLES, Scene


def folded(scene, records=None):
    return fold(scene.task, scene.records if records is None else records)


def improvise(seed):
    """A history in which parties mostly keep to their roles, and sometimes do not."""
    chance, scene = random.Random(seed), Scene()

    def who(role):
        return role if chance.random() < 0.85 else chance.choice(ROLES)

    def some(kind):
        found = [record for record in scene.records if isinstance(record.body, kind)]
        return found and chance.choice(found[-2:])

    for _ in range(chance.randrange(1, 12)):
        ending = some(wire.Decision)
        before = ending and next(r for r in scene.records if r.id == ending.body.assignment)
        number = before.body.attempt + 1 if ending else 1
        assignment = scene.assign(
            number, by=who("coordinator"), after=ending.id if ending else None
        )
        scene.say(who("rival"), wire.Bid)
        result = scene.complete(chance.choice([assignment, some(wire.Assignment)]), who("worker"))
        check = scene.check(result, chance.choice(["passed", "failed"]), who("verifier"))
        ruling = chance.choice(["rework"] * 4 + ["accept", "accept", "cancel"])
        scene.decide(ruling, some(wire.Result), check, by=who("requester"))
        scene.stamp(check, by=who("attestor"))
        if chance.random() < 0.3:
            scene.say(who("verifier"), wire.Retraction, target=some(wire.Verification).id)
    return scene, chance


def everything(state):
    chosen = state.final, state.attempts, state.bids, state.stamps, state.ignored
    return state.facts, chosen, list(moves(state, 0)), describe.steps(state, str)


@settings(max_examples=120)
@given(st.integers(0, 2**32))
def test_the_fold_is_the_same_under_shuffled_and_duplicated_records(seed):
    scene, chance = improvise(seed)
    held = chance.sample(scene.records, len(scene.records) - chance.randrange(3))
    mixed = held + chance.choices(held, k=10)
    chance.shuffle(mixed)

    in_order = [record for record in scene.records if record in held]
    assert everything(folded(scene, mixed)) == everything(folded(scene, in_order))


@settings(max_examples=120)
@given(st.integers(0, 2**32))
def test_accepted_work_always_rests_on_each_named_party_and_no_later_record_undoes_it(seed):
    scene, chance = improvise(seed)
    state = folded(scene)
    if state.facts.accepted:
        final = state.final
        check = state.counted[final.body.verifications[0]]
        assert (final.signer, check.signer) == (KEY["requester"], KEY["verifier"])
        assert (check.body.verdict, check.body.result) == ("passed", final.body.result)
    earlier = folded(scene, scene.records[: chance.randrange(len(scene.records))])
    assert earlier.counted.keys() <= state.counted.keys()


def test_a_record_from_a_key_that_the_policy_does_not_name_is_kept_and_changes_nothing():
    scene = Scene()
    result = scene.complete(assignment := scene.assign())
    before, honest = folded(scene).facts, len(scene.records)
    scene.say("stranger", wire.Bid)
    scene.assign(to="stranger", by="stranger")
    scene.complete(assignment, by="rival")
    forged = scene.check(result, by="worker")
    scene.check(result, checked=("00" * 32,))
    scene.decide("accept", result, forged)
    scene.decide("accept", result)
    scene.decide("cancel", result, by="coordinator")
    scene.stamp(forged)
    scene.stamp()

    state = folded(scene)
    assert state.facts == before and len(state.records) == len(scene.records)
    assert state.ignored.keys() == {record.id for record in scene.records[honest:]}


def test_completed_verified_accepted_and_paid_are_four_facts():
    scene = Scene().to_the_end()
    paid = {"payee": KEY["worker"], "sats": 5, "rail": "ledger", "receipt": "r"}
    scene.say("requester", wire.Settlement, decision=scene.accepted.id, **paid)

    found = [folded(scene, scene.records[:n]).facts for n in (2, 3, 4, 5, 7)]
    assert [f.completed + f.verified + f.accepted + f.paid for f in found] == [0, 1, 2, 3, 4]


def test_two_assignments_for_one_attempt_show_as_a_conflict_until_the_requester_ends_it():
    scene = Scene()
    first, _ = scene.assign(), scene.assign(to="rival")
    assert folded(scene).status == "conflict"
    assert [move.kind for move in moves(folded(scene), 0)] == ["review"]

    scene.say("requester", wire.Decision, ruling="rework", assignment=first.id)
    assert folded(scene).status == "open"


def test_a_late_rival_assignment_does_not_undo_accepted_work():
    scene = Scene().to_the_end()
    for _ in range(8):
        scene.assign(to="rival")

    assert (folded(scene).status, folded(scene).latest.worker) == ("accepted", KEY["worker"])


def test_an_attempt_counts_only_after_the_one_before_and_within_the_limit():
    scene = Scene(attempts=1)
    early = scene.assign(2)
    ending = scene.decide("rework", scene.complete(scene.assign()))
    extra = scene.assign(2, after=ending.id)

    assert (folded(scene).status, folded(scene).ignored.keys()) == (
        "exhausted",
        {early.id, extra.id},
    )


def test_a_task_that_needs_a_human_is_not_accepted_without_one():
    assert folded(Scene(human_approval=True).to_the_end()).status == "verified"


@pytest.mark.parametrize(
    ("terms", "status"),
    [
        ({}, "accepted"),
        ({"by": "coordinator"}, "verified"),
        ({"permissions": ("task.assign",)}, "verified"),
        ({"domains": ("rust",)}, "verified"),
        ({"space": f"38641:{KEY['requester']}:other"}, "verified"),
        ({"delegate": KEY["rival"]}, "verified"),
        ({"until": 1}, "verified"),
    ],
)
def test_a_delegate_decides_only_within_its_delegation(terms, status):
    scene = Scene()
    check = scene.check(result := scene.complete(scene.assign()))
    scene.decide("accept", result, check, by="stranger", delegation=scene.delegate(**terms).id)

    assert folded(scene).status == status


@pytest.mark.parametrize("target", ["stamped", "passed"])
def test_only_its_signer_withdraws_evidence_and_anyone_else_disputes_it(target):
    scene = Scene().to_the_end()
    record = getattr(scene, target)
    scene.say("rival", wire.Retraction, target=record.id)
    assert folded(scene).stamps == [scene.stamped]
    assert "disputes" in describe.doubts(folded(scene), str)[0]

    scene.say(record.body.role, wire.Retraction, target=record.id)
    assert (folded(scene).stamps, folded(scene).status) == ([], "accepted")
