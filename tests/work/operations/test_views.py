"""View, Intent and Receipt."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import apsw
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from agentbox.api import work as api
from agentbox.api.jobs import ListJobs
from agentbox.api.work_records import Artifact
from agentbox.api.work_spaces import SetSpace
from agentbox.api.work_view import (
    LEASE_SECONDS,
    MAX_VIEW_BYTES,
    ActOnView,
    CountMoves,
    ReadArtifact,
    TakeView,
)
from agentbox.client import Client
from agentbox.errors import AgentboxError, Conflict, TooLarge
from tests.support.box import eventually
from tests.support.long import long
from tests.work.support import manual, steps, until, upload


@pytest.fixture
def agent(box):
    with Client(box.url, box.agent()) as client:
        yield client


def give(box, title="Task", **terms):
    task = box.call(api.PostTask(title, **terms)).id
    box.call(api.AssignTask(task, "assistant"))
    return task


def notes(box, task):
    return [step.text.partition(": ")[2].strip('"') for step in steps(until(box, task), "note")]


def test_views_go_by_priority_then_fence_then_age_and_skip_what_is_leased(box, agent, skip_ahead):
    def next_title():
        current = agent(TakeView()).current
        return current and current.task.untrusted["title"]

    old, _ = give(box, "old"), give(box, "new")
    give(box, "urgent", priority=0)
    assert agent(CountMoves()).moves == 3
    assert [next_title() for _ in range(4)] == ["urgent", "old", "new", None]

    agent(TakeView(old))
    skip_ahead(LEASE_SECONDS + 1)
    assert [next_title() for _ in range(3)] == ["urgent", "new", "old"]


def test_an_expired_lease_decides_nothing_and_its_receipts_still_replay(box, agent, skip_ahead):
    task = give(box)
    first = agent(intent := agent(TakeView()).intent("note", "in time"))
    late = agent(TakeView()).intent("give_up")
    skip_ahead(LEASE_SECONDS + 1)

    assert "lease" in agent(late).reason
    assert agent(intent) == replace(first, replayed=True)
    assert until(box, task).status == "assigned"


def test_a_rejection_leaves_the_view_usable_and_an_acceptance_spends_it(box, agent):
    task, view = give(box), agent(TakeView())
    absent = Artifact(sha256="ab" * 32, size=1)
    rejected = {
        "needs an artifact": view.intent("complete"),
        "not on this box": view.intent("complete", artifacts=(absent,)),
        "allows only": view.intent("accept"),
        "handle": view.intent("note", handles=("made-up",)),
    }
    for reason, intent in rejected.items():
        assert reason in agent(intent).reason and agent(intent).replayed
    with pytest.raises(TooLarge):
        agent(view.intent("note", "é" * 2049))
    assert len(until(box, task).steps) == 2

    done = view.intent("complete", artifacts=(upload(box, b"work", key=box.agent()),))
    assert agent(done).effect == "handling.resolve.completed"
    assert "spent" in agent(view.intent("note")).reason
    with pytest.raises(Conflict, match="another Intent"):
        agent(replace(done, text="changed"))


def test_an_artifact_is_hashed_again_at_admission(box, agent):
    give(box)
    artifact = upload(box, b"whole", key=box.agent())
    (box.home.blobs / artifact.sha256).write_bytes(b"wh0le")
    assert "damaged" in agent(agent(TakeView()).intent("complete", artifacts=(artifact,))).reason


def test_a_view_is_of_no_use_to_another_key(box, agent):
    give(box)
    intent = agent(TakeView()).intent("give_up")
    assert box.call(intent, manual(box, "other")).outcome == "rejected"


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.sampled_from(["view", "act", "replay"]), st.integers(0, 9)), min_size=6)
)
def test_a_replayed_intent_never_acts_twice_and_a_stale_fence_never_wins(box, agent, script):
    task = give(box)
    views, sent, expected, spent = [agent(TakeView(task))], [], [], False
    for number, (action, pick) in enumerate(script):
        if action == "view":
            views.append(agent(TakeView(task)))
            spent = False
        elif action == "act":
            view = views[-1 - pick % len(views)]
            intent = view.intent("note", f"note {number}")
            if pick % 2:  # Knowing the current fence does not help an old View.
                intent = replace(intent, fence=views[-1].current.fence)
            sent.append((intent, receipt := agent(intent)))
            wins = view is views[-1] and not spent
            assert (receipt.outcome == "accepted") == wins
            expected += [intent.text] * wins
            spent |= wins
        elif sent:
            intent, receipt = sent[pick % len(sent)]
            assert agent(intent) == replace(receipt, replayed=True)
    assert notes(box, task) == expected


def test_copies_of_an_intent_that_race_act_once(box, agent):
    task = give(box)
    intent = agent(TakeView()).intent("note", "once")
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(agent, [intent] * 16))

    assert sum(not receipt.replayed for receipt in receipts) == 1
    assert notes(box, task) == ["once"]


def test_a_failure_at_any_statement_leaves_all_of_an_admission_or_none(box, agent):
    class Fault(Exception):
        pass

    def dump():
        with apsw.Connection(str(box.home.database), flags=apsw.SQLITE_OPEN_READONLY) as db:
            names = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
            kept = [name for (name,) in names if name.startswith(("work_", "activity", "jobs"))]
            return {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in kept}

    async def admit_failing_at(point):
        def count(_cursor, sql, _bindings):
            if (
                not sql.lstrip()
                .upper()
                .startswith(("BEGIN", "COMMIT", "ROLLBACK", "RELEASE", "SAVEPOINT"))
            ):
                statements.append(sql)
                if len(statements) == point:
                    raise Fault
            return True

        core, statements = box.parts.core, []
        await core.db.write(lambda tx: setattr(tx, "exec_trace", count))
        try:
            return await core.operations.call(box.agent().pubkey, intent)
        except Fault:
            return None
        finally:
            await core.db.write(lambda tx: setattr(tx, "exec_trace", None))

    task = give(box)
    intent = agent(TakeView()).intent(
        "complete", artifacts=(upload(box, b"work", key=box.agent()),)
    )
    eventually(lambda: [job.kind for job in box.call(ListJobs())] == ["task-watch"])
    before, point = dump(), 1
    while (receipt := box.inside(admit_failing_at(point))) is None:
        assert dump() == before
        point += 1

    assert point > 20 and (receipt.outcome, receipt.replayed) == ("accepted", False)
    assert until(box, task).waiting_for == ["a decision by operator"]


@long
def test_a_killed_box_keeps_each_intent_with_its_receipt_or_neither(start_box):
    def stream():
        with Client(box.url, box.agent()) as client, suppress(AgentboxError, OSError):
            while True:
                sent.append(client(TakeView(task)).intent("note", str(len(sent))))
                client(sent[-1])

    box, sent, chance = start_box(process=True), [], random.Random(9)
    task = give(box)
    for _ in range(2):
        (thread := threading.Thread(target=stream)).start()
        enough = len(sent) + chance.randrange(3, 20)
        eventually(lambda: len(sent) >= enough)  # noqa: B023
        box.kill()
        thread.join()
        stored = notes(box.start(), task)
        for intent in sent:
            receipt = box.call(intent, box.agent())
            assert (receipt.outcome, receipt.replayed) == ("accepted", intent.text in stored)
        assert notes(box, task) == [intent.text for intent in sent]


def test_a_view_stays_within_its_size_and_says_what_it_left_out(box, agent):
    task = give(box, "\x01" * 500, description="€" * 9000)
    for _ in range(20):
        box.call(api.AddNote(task, "\x02" * 2000))
        box.call(api.PostTask("𝄞" * 500))
    view = agent(TakeView())

    assert len(msgspec.json.encode(view)) <= MAX_VIEW_BYTES
    assert {"more evidence", "more ready"} < set(view.trimmed)
    assert "€" not in str(view.current.task.facts)
    start = agent(ReadArtifact(view.id, view.current.task.handle))
    rest = agent(ReadArtifact(view.id, view.current.task.handle, int(start.split()[-1][:-1])))
    assert (start + rest).count("€") == 9000


def test_a_reference_changes_by_compare_and_swap_and_leaves_a_tombstone(box, agent):
    def act(view, verb, text="", **attach):
        handles = tuple(item.handle for item in view.references if verb != "publish")
        return agent(ActOnView(view.id, verb, text, handles, attach))

    assert act(agent(TakeView()), "publish", "Playbook", text_file="v1").outcome == "accepted"
    assert "is taken" in act(agent(TakeView()), "publish", "playbook", a="x").reason
    first, second = agent(TakeView()), agent(TakeView())
    assert act(first, "supersede", a="v2").outcome == "accepted"
    assert "has changed" in act(second, "supersede", a="v3").reason

    view = agent(TakeView())
    assert agent(ReadArtifact(view.id, view.references[0].handle)) == "v2"
    tombstone = act(view, "retract").record
    view = agent(TakeView())
    assert view.references == []
    again = box.call(api.GetRecord(act(view, "publish", "playbook", a="v4").record))
    assert ["e", tombstone] in again["tags"]


def test_agents_post_bid_assign_complete_and_accept_through_views_alone(box, agent):
    def act(key, verb, text="", kind=None, **more):
        view = eventually(lambda: (v := box.call(TakeView(task), key)).current and v)
        handles = tuple(item.handle for item in view.evidence if item.facts["kind"] == kind)
        call = ActOnView(view.id, verb, text, handles[:1], **more)
        receipt = box.call(call, key)
        assert receipt.outcome == "accepted", receipt.reason
        assert box.call(call, key) == replace(receipt, replayed=True)

    poet, chief = manual(box, "poet"), manual(box, "chief")
    box.call(SetSpace("default", coordinator="chief", workers=("poet",)))
    view = agent(TakeView())
    task = agent(view.intent("post", "A poem\nAbout rain", handles=(view.peers[0].handle,))).task

    act(poet, "bid", "In haiku", estimate_seconds=60)
    act(chief, "assign", kind="bid")
    act(poet, "complete", attach={"poem.txt": "Rain."})
    assert until(box, task).status == "completed"
    act(box.agent(), "accept")
    assert until(box, task).accepted


def test_a_model_may_repeat_a_rejected_call_once_the_cause_is_gone(box, agent):
    blocker = box.call(api.PostTask("First")).id
    task = box.call(api.PostTask("Then", priority=0)).id
    view = agent(TakeView())
    call = ActOnView(view.id, "take", handles=(view.ready[0].handle,))
    box.call(api.LinkTask(task, blocker))
    assert "blocked" in agent(call).reason

    box.call(api.DecideTask(blocker, "close"))
    assert agent(call).task == task
