import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentbox.api import governance as api
from agentbox.api.agents import AddAgent
from agentbox.errors import Conflict, Forbidden
from agentbox.governance.action import quoted
from tests.relay.client import Peer, make
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.phone import Phone


def ask(box, d="purge", title="Purge the cache", **fields):
    order = api.PublishAcsp(31402, d, {"fields": fields}, (["title", title],))
    return box.call(api.GetApproval(box.call(order, box.agent())["id"]))


def response(key, asked, content=None, d=None):
    tags = [["d", d or asked.case_id], ["e", asked.request_event_id]]
    return make(key, 31403, json.dumps(content or {"action": "approve"}), tags)


def status(box, asked):
    return box.call(api.GetApproval(asked.code)).status


@pytest.mark.parametrize("way", ["chat", "cli", "api", "forum", "original"])
def test_every_way_of_answering_settles_a_request_once_with_a_31403(box, way):
    phone, asked = Phone(box), ask(box, path="/tmp/cache")
    assert '"path": "/tmp/cache"' in phone.told("asks for approval")
    {
        "chat": lambda: phone.ask(f"/APPROVE {asked.code.upper()}"),
        "cli": lambda: box.cli("approve", asked.code),
        "api": lambda: box.call(api.DecideApproval(asked.request_event_id, "approve"), phone.key),
        "forum": lambda: phone.peer.publish(response(phone.key, asked)),
        "original": lambda: phone.peer.publish(response(phone.key, asked, {"outcome": "allow"})),
    }[way]()
    decided = box.call(api.GetApproval(asked.code), box.agent())
    assert decided.status == "approved"
    (event,) = eventually(lambda: phone.peer.query({"ids": [decided.response_event_id]}))
    assert event["tags"][:2] == [["d", "purge"], ["e", asked.request_event_id]]
    again = box.http(
        "POST", f"/v1/approvals/{asked.code}/decide", box.operator, '{"outcome":"reject"}'
    )
    assert (again.status_code, again.json()["error"]) == (409, "already_decided")
    assert not phone.peer.offer(response(phone.key, asked, {"action": "reject"}))[0]


def test_of_answers_that_race_exactly_one_wins(box):
    def answer(outcome):
        try:
            return box.call(api.DecideApproval(asked.code, outcome)).outcome
        except Conflict:
            return None

    asked = ask(box)
    with ThreadPoolExecutor(10) as pool:
        (winner,) = filter(None, pool.map(answer, ["approve", "reject"] * 5))
    assert status(box, asked).startswith(winner)


def test_no_agent_or_member_can_approve(box):
    box.call(AddAgent("other"))
    asked = ask(box)
    for key in (box.agent(), box.agent("other"), box.member()):
        with pytest.raises(Forbidden):
            box.call(api.DecideApproval(asked.code, "approve"), key)
        with pytest.raises(Forbidden):
            box.call(
                api.PublishAcsp(
                    31403, "purge", {"action": "approve"}, (["e", asked.request_event_id],)
                ),
                key,
            )
        assert not Peer(box.relay, key).offer(response(key, asked))[0]
    with pytest.raises(Forbidden):
        box.call(api.GetApproval(asked.code), box.agent("other"))
    assert status(box, asked) == "pending"


def test_an_answer_to_a_replaced_request_does_not_approve_its_successor(box):
    phone, harmless = Phone(box), ask(box, path="/tmp/cache")
    harmful = ask(box, path="/")
    assert "withdrawn" in phone.peer.offer(response(phone.key, harmless))[1]
    assert "Say which" in phone.ask("/approve")
    assert "d tag" in phone.peer.offer(response(phone.key, harmful, d="other"))[1]
    assert status(box, harmful) == "pending"


def test_an_approve_with_no_code_does_not_fall_through_to_an_older_request(box):
    phone, harmful, harmless = Phone(box), ask(box, "wipe"), ask(box, "tidy")
    box.call(api.DecideApproval(harmless.code, "approve"))
    assert "Say which" in phone.ask("/approve")
    assert status(box, harmful) == "pending"


def test_an_approve_that_is_sent_twice_does_not_approve_the_next_request(box, skip_ahead):
    phone = Phone(box)
    ask(box, "tidy")
    assert "Approved" in phone.ask("/approve")
    following = ask(box, "wipe")
    assert "Say which" in phone.ask("/approve")
    assert status(box, following) == "pending"
    skip_ahead(15)
    assert following.code in phone.ask("/approve").removeprefix("Approved ")[:6]


def test_a_reason_may_follow_the_code_on_a_new_line(box):
    phone, first, _ = Phone(box), ask(box, "one"), ask(box, "two")
    assert "Denied" in phone.ask(f"/deny {first.code}\nnot today")
    assert box.call(api.GetApproval(first.code)).reasoning == "not today"


def test_a_request_that_is_sent_many_times_at_once_keeps_a_code_that_works(box):
    async def publish_together():
        order = api.PublishAcsp(31402, "purge", {"fields": {}})
        call, agent = box.parts.core.operations.call, box.agent().pubkey
        await asyncio.gather(*(call(agent, order) for _ in range(3)))

    box.inside(publish_together())
    (asked,) = box.call(api.ListApprovals()).approvals
    assert box.call(api.DecideApproval(asked.code, "approve")).success


def test_an_approve_written_before_the_request_does_not_count(box):
    phone, asked = Phone(box), ask(box)
    assert "Say which" in phone.ask("/approve", at=asked.created_at - 5)
    assert "Denied" in phone.ask("/deny not today")
    assert box.call(api.GetApproval(asked.code)).reasoning == "not today"


def test_a_response_that_says_both_yes_and_no_is_a_no(box):
    phone, asked = Phone(box), ask(box)
    phone.peer.publish(response(phone.key, asked, {"action": "approve", "outcome": "reject"}))
    assert status(box, asked) == "rejected"


def test_the_operator_can_require_that_approvals_come_from_a_device(start_box):
    box = start_box("[phone]\napprovals_need_device = true")
    asked = ask(box)
    assert "paired device" in box.cli("approve", asked.code, fails=True)
    box.call(api.DecideApproval(asked.code, "approve"), box.device())
    assert status(box, asked) == "approved"


def test_pending_requests_stay_listed_and_the_alert_hook_carries_no_text(start_box):
    with serving(lambda _: (200, b"")) as hook:
        box = start_box(f'[phone]\nalert_url = "{hook.url}/topic"')
        asked = ask(box, title="Wire the savings")
        assert eventually(lambda: hook.requests)[0].body == b"agentbox needs you: approval"
    assert asked.code in Phone(box.restart()).ask("/approvals")
    assert [each["title"] for each in box.cli_json("approvals")] == ["Wire the savings"]


def test_an_agents_words_cannot_hide_or_pass_for_the_boxs():
    assert quoted("a\nb\u202ec\u200b\u2028é") == r'"a\nb\u202ec\u200b\u2028é"'


def test_a_request_addressed_to_an_agent_wakes_it_if_its_author_may(start_box):
    box = start_box('[agents.assistant]\ncommand = ["cat"]')
    phone, member = Phone(box), box.member()
    tags, content = [["d", "job-1"], ["p", phone.agent]], '{"fields": {"do": "count sheep"}}'
    assert not Peer(box.relay, member).offer(make(member, 31402, content, tags))[0]
    phone.peer.publish(make(phone.key, 31402, content, tags))
    assert "job-1" in phone.told("count sheep")
