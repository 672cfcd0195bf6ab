import json

import nostr_sdk
import pytest

from agentbox.api import knowledge as api
from agentbox.api.governance import DecideApproval, ListAcsp, ListApprovals
from agentbox.api.host import GetHost, GetUrnMapping
from agentbox.api.memory import StoreMemory
from agentbox.errors import Forbidden, RateLimited, Unavailable, Unprocessable
from agentbox.identity.did import did
from agentbox.knowledge.elevation import scoring, service
from tests.agents.models.support import tool_call
from tests.host.support import FakeHost, has_shape_of
from tests.pod.support import Pod
from tests.support.box import eventually
from tests.support.long import long
from tests.support.outside import vectors
from tests.support.phone import Phone

TIDE_POOL = {
    "term": "Tide Pool",
    "definition": "A rocky hollow holding seawater at low tide",
    "domain": "ecology",
}
TARGET = "urn:visionclaw:concept:ecology:tide-pool"


def propose(box, **fields):
    return box.call(api.AddConcept(**TIDE_POOL | fields, elevate=True), box.agent()).proposal


def settled(box, state):
    return eventually(lambda: [p for p in box.call(api.ListProposals()) if p.state == state])


def signed(key, kind, content, tags):
    """By a stock client."""
    draft = nostr_sdk.EventBuilder(nostr_sdk.Kind(kind), json.dumps(content))
    draft = draft.tags([nostr_sdk.Tag.parse(tag) for tag in tags])
    return json.loads(draft.sign_with_keys(nostr_sdk.Keys.parse(key.secret.hex())).as_json())


@pytest.fixture
def journey(start_box, host, model):
    box = start_box(model.config + host.config, process=True)
    phone, agent = Phone(box), box.agent().pubkey
    order = TIDE_POOL | {"elevate": True, "links": [{"target": "My secret cove"}]}
    model.script = [tool_call("kg_add", json.dumps(order)), {"content": "I have proposed it."}]
    request = {"fields": {"task": "record what a tide pool is"}}
    phone.peer.publish(signed(phone.key, 31402, request, [["d", "job-1"], ["p", agent]]))
    phone.told("I have proposed it.")
    assert "record what a tide pool is" in model.asked[0]["messages"][-1]["content"]
    assert did(agent) in Pod(box).get("/kg/ecology/tide-pool.ttl").text

    assert TIDE_POOL["definition"] in phone.told("asks for approval")
    eventually(lambda: host.frames and box.call(GetHost()).queued == 0)
    assert host.posts == []
    assert not any(word in " ".join(host.heard).lower() for word in ("tide", "ecology", "/kg/"))

    wanted = {"kinds": [31402], "authors": [agent]}
    (asked,) = eventually(lambda: phone.peer.query(wanted))
    tags = [asked["tags"][0], ["e", asked["id"]]]
    phone.peer.publish(signed(phone.key, 31403, {"action": "approve"}, tags))
    eventually(lambda: any(action.get("target_urn") == TARGET for action in host.actions))
    return box, asked


def test_a_request_becomes_a_concept_whose_approved_proposal_reaches_the_host(journey, host):
    box, asked = journey
    fields, tags = json.loads(asked["content"])["fields"], dict(asked["tags"])
    assert (tags["d"], tags["subject-id"]) == (fields["proposal_urn"], TARGET)
    assert (tags["category"], tags["subject-kind"]) == ("ontology-elevation", "concept")
    assert host.proposals == [fields["propose_request"]["body"]]
    assert host.proposals[0]["proposal"]["owl_class"] == "TidePool"
    assert "cove" not in " ".join(host.heard)
    (link,) = [action for action in host.actions if action.get("target_urn") == TARGET]
    assert (link["action_type_name"], link["pubkey"]) == ("link", box.agent().pubkey)
    assert box.call(GetUrnMapping(fields["proposal_foreign_urn"])).agentbox_urn == tags["d"]
    assert box.cli("kg", "proposals").startswith("sent")


def test_every_frame_of_the_journey_is_shaped_as_the_vector(journey, host):
    vector = vectors("mesh/agent_event_ingest_frame.json")
    assert len(host.frames) >= 3
    for frame in host.frames:
        assert has_shape_of(frame, vector), frame
        assert frame["params"].keys() == vector["params"].keys()
        for name in ("type", "message_type", "protocol_version"):
            assert frame["params"][name] == vector["params"][name]
        assert (frame["method"], frame["params"]["event"]["version"]) == (vector["method"], 3)


def test_the_contracts_example_gets_its_score_and_names():
    proposal = scoring.draft(api.Concept(id="", **TIDE_POOL), "a" * 64, "b" * 64)
    assert (proposal.score, proposal.target_urn) == (0.9, TARGET)
    assert proposal.proposal_urn.endswith(":proposal-sha256-12-7854b8df944e")
    assert proposal.proposal_foreign_urn.endswith(f"kg:{'a' * 64}:sha256-12-a357f2fe55bb")


def test_with_no_host_elevation_is_off_and_nothing_is_written(box):
    for order in (api.AddConcept("x", elevate=True), api.ScanForElevation()):
        with pytest.raises(Unavailable, match=r"host\.url"):
            box.call(order)
    assert box.call(api.GetGraph()).concepts == []


def test_a_rejected_or_expired_proposal_never_leaves(start_box, host, skip_ahead):
    box = start_box(host.config)
    first = propose(box)
    with pytest.raises(Forbidden):
        box.call(DecideApproval(first.approval, "approve"), box.agent())
    box.call(DecideApproval(first.approval, "reject", "too private"))
    assert settled(box, "rejected")[0].answer == "too private"
    assert propose(box).approval != first.approval
    skip_ahead(service.WAIT_SECONDS + 5)
    settled(box, "expired")
    eventually(lambda: box.call(GetHost()).queued == 0)
    assert "tide" not in " ".join(host.heard).lower()


def test_what_is_sent_is_what_was_shown_and_it_is_sent_once(start_box, host):
    box = start_box(host.config)
    proposal = propose(box)
    assert propose(box) == proposal
    (shown,) = box.call(ListApprovals()).approvals
    box.call(api.AddConcept(**TIDE_POOL | {"definition": "Where my keys are"}), box.agent())
    box.restart().cli("approve", proposal.approval)
    settled(box, "sent")
    assert propose(box).state == "sent"
    assert (host.proposals, shown.details["host"]) == ([shown.details["body"]], host.url)


@long
def test_an_approved_proposal_outlasts_an_outage_and_a_crash(start_box, host):
    host.go_down()
    box = start_box(host.config, process=True)
    box.call(DecideApproval(propose(box).approval, "approve"))
    box.kill()
    host.up, host.statuses = True, [500]
    assert "HTTP 200" in settled(box.start(), "sent")[0].answer


def test_a_refusal_by_the_host_is_kept_and_no_link_is_announced(start_box, host):
    box, host.statuses = start_box(host.config), [409]
    box.call(DecideApproval(propose(box).approval, "approve"))
    assert "HTTP 409" in settled(box, "refused")[0].answer
    eventually(lambda: box.call(GetHost()).queued == 0)
    assert TARGET not in " ".join(host.heard)


def test_a_proposal_goes_only_to_the_host_that_it_was_approved_for(start_box, host):
    proposal = propose(box := start_box(host.config))
    with FakeHost() as other:
        box.home.config.write_text(other.config)
        box.restart().call(DecideApproval(proposal.approval, "approve"))
        assert "no longer linked" in settled(box, "refused")[0].answer
        assert other.posts == host.posts == []


def test_a_scan_asks_about_the_best_of_graph_and_memory_once(start_box, host):
    box = start_box(host.config)
    box.call(api.AddConcept(**TIDE_POOL))
    box.call(api.AddConcept("潮だまり", TIDE_POOL["definition"]))
    box.call(api.AddConcept("bare"))
    box.call(StoreMemory("Kelp", "A large brown seaweed forming forests", "personal-context"))
    box.call(StoreMemory("k", [1, 2], "personal-context"))
    dry = box.call(api.ScanForElevation(emit=False))
    assert [(p.term, p.score) for p in dry.proposals] == [("Tide Pool", 0.9), ("Kelp", 0.8)]
    assert (dry.scanned, dry.accepted, box.call(ListApprovals()).count) == (5, 2, 0)
    assert box.call(api.ScanForElevation(limit=1)).proposals[0].state == "pending"
    (kelp,) = box.cli_json("kg", "scan")["proposals"]
    assert box.call(api.ScanForElevation()).proposals == []
    box.call(DecideApproval(kelp["approval"], "approve"))
    assert [body["proposal"]["preferred_term"] for body in eventually(lambda: host.proposals)] == [
        "Kelp"
    ]
    assert len(box.call(ListAcsp(31402))) == 2
    with pytest.raises(Unprocessable, match="ASCII"):
        box.call(api.ElevateConcept("潮だまり"))


def test_proposals_leave_an_agent_room_for_other_requests(start_box, host, monkeypatch):
    monkeypatch.setattr(service, "MAX_WAITING", 1)
    propose(box := start_box(host.config))
    with pytest.raises(RateLimited):
        propose(box, term="Rock Pool")
    assert [p.state for p in box.call(api.ScanForElevation()).proposals] == ["scored"]


def test_a_restored_box_sends_nothing_until_resumed_and_never_its_old_queue(start_box, host):
    host.go_down()
    box = start_box(host.config + "memory_flash = true")
    box.call(DecideApproval(propose(box).approval, "approve"))
    box.stop()
    box.home.hold.touch()
    host.up = True
    box.start().call(StoreMemory("k", "v"), box.agent())
    assert "on hold" in box.cli("host", "status")
    assert host.logins == host.heard == []
    box.cli("resume")
    eventually(lambda: box.call(GetHost()).queued == 0)
    assert [action["metadata"]["verb"] for action in host.actions] == ["store"]
    assert (host.posts, len(settled(box, "expired"))) == ([], 1)
