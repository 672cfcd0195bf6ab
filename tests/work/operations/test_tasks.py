import json

import pytest

from agentbox.api import work as api
from agentbox.api.work_spaces import SetSpace
from agentbox.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge, Unprocessable
from tests.support.box import eventually
from tests.work.support import manual, scripted


def titles(found):
    return [task.title for task in found]


def test_solo_use_needs_no_configuration(start_box):
    box = start_box()
    task = box.cli_json("task", "post", "Write the \x1b[31mchangelog")["id"]

    assert "Write the \\u001b[31mchangelog" in box.cli("task", "ready")
    assert "closed, unverified" in box.cli("task", "close", task[:8].upper())
    assert [one["status"] for one in box.cli_json("task", "list")] == ["closed"]
    assert "operator closed it, unverified" in box.cli("task", "show", task)
    assert box.call(api.ListReady()) == []


def test_a_bare_title_wakes_no_agent(box):
    scripted(box, "coder", "pass")
    posted = box.call(api.PostTask("Buy milk"))

    assert (posted.task.policy.workers, posted.waiting_for, posted.ready) == ((), [], True)


def test_ready_lists_the_most_urgent_first_and_holds_back_what_is_blocked(box):
    first = box.call(api.PostTask("first"))
    box.call(api.PostTask("blocked", priority=0, blocked_by=(first.id,)))
    box.call(api.PostTask("urgent", priority=1))
    assert titles(box.call(api.ListReady())) == ["urgent", "first"]

    box.call(api.DecideTask(first.id, "close"))
    assert titles(box.call(api.ListReady())) == ["blocked", "urgent"]


def test_a_link_that_would_make_a_cycle_is_refused(box):
    a, b, c = (box.call(api.PostTask(title)).id for title in "abc")
    box.call(api.LinkTask(a, b))
    box.call(api.LinkTask(b, c))

    for task, other in ((c, a), (a, a)):
        with pytest.raises(Conflict, match="cycle"):
            box.call(api.LinkTask(task, other))


def test_the_list_pages_to_its_end(box):
    posted = [box.call(api.PostTask(str(number))).id for number in range(5)]
    page = box.call(api.ListTasks(limit=3))
    page += box.call(api.ListTasks(before=page[-1].id))

    assert [task.id for task in page] == posted[::-1]


def test_an_agent_closes_only_a_to_do_that_it_holds(box):
    agent, task = box.agent(), box.call(api.PostTask("Tidy up")).id
    with pytest.raises(Forbidden, match="not the requester"):
        box.call(api.DecideTask(task, "close"), agent)

    box.call(api.AssignTask(task), agent)
    assert box.call(api.DecideTask(task, "close"), agent).standing == "closed, unverified"


def test_an_agent_cannot_take_a_rewarded_task_that_is_not_offered_to_it(box):
    task = box.call(api.PostTask("Paid", reward_sats=5, offer=False)).id

    with pytest.raises(Forbidden, match="coordinator"):
        box.call(api.AssignTask(task), box.agent())


def test_no_agent_can_take_a_held_task_but_it_can_be_given_one(box):
    task = box.call(api.PostTask("Private", offer=False))
    assert "task assign" in task.waiting_for[0]
    with pytest.raises(Forbidden, match="coordinator"):
        box.call(api.AssignTask(task.id), box.agent())

    assert box.call(api.AssignTask(task.id, "assistant")).status == "assigned"


def test_an_agent_sees_no_space_of_which_it_is_not_a_member(box):
    member = manual(box, "member")
    box.call(SetSpace("secret", workers=("member",)))
    task = box.call(api.PostTask("Hidden", space="secret")).id

    assert box.call(api.GetTask(task), member).title == "Hidden"
    assert box.call(api.ListTasks(), box.agent()) == []
    for asked in (api.GetTask(task), api.GetRecord(task), api.ListReady("secret")):
        with pytest.raises(NotFound):
            box.call(asked, box.agent())


@pytest.mark.parametrize(
    ("order", "error", "words"),
    [
        (api.PostTask(" \n"), Invalid, "needs a title"),
        (api.PostTask("x" * 501), Invalid, "500"),
        (api.PostTask("a", "€" * 15_000), TooLarge, "attach"),
        (api.PostTask("a", checks=("rm",)), NotFound, "agentbox task check rm"),
        (api.PostTask("a", domain="two words"), Invalid, "no name for a domain"),
        (api.PostTask("a", space="nowhere"), NotFound, "space list"),
        (api.PostTask("a", workers=("nobody",)), NotFound, "space members"),
        (api.PostTask("a", workers=("ab" * 32,)), Invalid, "Enrol its box"),
        (api.PostTask("a", workers=("assistant",), offer=False), Invalid, "--hold or --to"),
        (api.PostTask("a", blocked_by=("%",)), NotFound, "task list"),
    ],
)
def test_a_bad_task_is_refused_with_its_cure_and_leaves_nothing(box, order, error, words):
    with pytest.raises(error, match=words):
        box.call(order)
    assert box.call(api.ListTasks()) == []


def test_an_agents_record_may_hold_no_secret(box):
    with pytest.raises(Unprocessable, match="privacy filter"):
        box.call(api.PostTask("a", f"key:\n{box.operator.secret.hex()}"), box.agent())


def test_a_record_is_copied_to_its_authors_pod_as_json_ld(box):
    import pyoxigraph

    agent = box.agent()
    task = box.call(api.PostTask("Remember this"), agent).id
    path = f"/pods/{agent.pubkey}/work/records/{task}.jsonld"
    eventually(lambda: box.http("GET", path, agent).status_code == 200)

    assert json.loads(box.http("GET", path, agent).json()["event"]) == box.call(api.GetRecord(task))
    turtle = box.http("GET", path, agent, headers={"Accept": "text/turtle"}).content
    triples = pyoxigraph.parse(turtle, pyoxigraph.RdfFormat.TURTLE)
    said = {triple.predicate.value: triple.object.value for triple in triples}
    assert said["http://www.w3.org/ns/prov#wasAttributedTo"] == f"did:nostr:{agent.pubkey}"
    assert box.http("GET", path).status_code == 401


def test_a_record_is_an_event_that_a_stock_client_verifies(box):
    import nostr_sdk

    event = box.call(api.GetRecord(box.call(api.PostTask("Ünïcode \u2028 title")).id))
    assert nostr_sdk.Event.from_json(json.dumps(event)).verify()


def test_beads_are_a_view_of_the_same_records(box):
    beads, me, run = box.parts.work.beads, box.operator.pubkey, box.inside
    epic = run(beads.create_epic(me, "Release", tags={"team": "a"}))
    one, two = (run(beads.create_child(me, epic.id, title)) for title in ("Build", "Ship"))
    assert run(beads.add_dependency(me, two.id, one.id)) == run(
        beads.add_dependency(me, two.id, one.id)
    )
    assert (epic.type, one.type, one.parent_id) == ("epic", "child", epic.id)
    assert run(beads.get_ready(me, epic.id)) == [one]

    assert run(beads.claim(me, one.id, "ada")) == run(beads.claim(me, one.id, "ada"))
    with pytest.raises(Conflict, match="ada"):
        run(beads.claim(me, one.id, "bob"))
    assert run(beads.get_ready(me, epic.id)) == []

    closed = run(beads.close(me, one.id))
    assert (closed.status, closed.actor, closed.tags) == ("closed", "ada", {"outcome": "done"})
    assert titles(run(beads.get_ready(me, epic.id))) == ["Ship"]
    assert box.call(api.GetTask(one.id)).standing == "closed, unverified"
    assert box.http("GET", f"/v1/uri/{one.id}", box.operator).status_code == 307
