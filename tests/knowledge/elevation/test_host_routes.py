"""Proposals, as each version of the host takes them."""

import json
from hashlib import sha256

import pytest

from agentbox.api.governance import DecideApproval
from agentbox.api.host import GetHost
from tests.knowledge.elevation.test_elevation import TIDE_POOL, propose, settled
from tests.support.box import eventually

REJECTED = {"status": "Rejected", "consistency": {"explanation": "a cycle of subclasses"}}


@pytest.mark.parametrize(
    ("status", "answer", "shown"),
    [
        (200, {"success": True, "data": {"success": True, "proposal": REJECTED}}, "a cycle"),
        (410, {"success": False, "error": "route_retired"}, "host.forum_relay"),
    ],
)
def test_a_proposal_that_the_host_does_not_take_is_refused_and_shows_in_the_status(
    start_box, host, status, answer, shown
):
    box, host.statuses, host.answer = start_box(host.config), [status], answer
    box.call(DecideApproval(propose(box).approval, "approve"))
    assert shown in settled(box, "refused")[0].answer
    assert shown in box.call(GetHost()).failures[0].problem


def test_a_current_host_gets_a_new_page_on_its_forum(start_box, host):
    box = start_box(f'{host.config}forum_relay = "{host.url}/forum"')
    proposal = propose(box, term='../Tide/Pool: "A"')
    box.call(DecideApproval(proposal.approval, "approve"))
    (event,) = eventually(lambda: host.forum)
    patch = json.loads(event["content"])
    assert settled(box, "sent") and host.posts == []
    assert (event["kind"], event["pubkey"]) == (31402, box.agent().pubkey)
    assert patch.pop("stale_after") and patch == proposal.propose_request["body"]
    assert (patch["page"], patch["iri"]) == ("Tide Pool A", "urn:ngm:class:tide-pool-a")
    assert patch["diff"].endswith(f"+---\n+{TIDE_POOL['definition']}\n")
    hashed = [
        *(patch[n] for n in ("level", "iri", "page", "hypothesis", "diff")),
        "kind:create",
        "",
    ]
    assert ["d", sha256("\n".join(hashed).encode()).hexdigest()] in event["tags"]
