import json
from base64 import b64decode
from hashlib import sha256

import nostr_sdk
import pytest

from agentbox.api.host import ProvisionAgent
from agentbox.errors import Forbidden, Invalid, Unavailable
from tests.support.http_server import serving


def forum(request):
    asked = json.loads(request.body)
    if request.path.endswith("/revoke"):
        return 200, {"ok": True, "pubkey": asked["pubkey"], "active": False}
    return 200, {"pubkey": asked["pubkey"], "cohorts": asked["cohorts"], "registered": True}


def test_the_operator_signs_an_agents_registration_and_its_end(box):
    with serving(forum) as server:
        there = ("--forum", f"{server.url}/")
        assert box.cli_json("agent", "provision", "assistant", *there)["registered"]
        assert not box.cli_json("agent", "deprovision", box.agent().pubkey, *there)["active"]
    request = server.requests[0]
    assert json.loads(request.body) == {
        "pubkey": box.agent().pubkey,
        "name": "assistant",
        "cohorts": ["agents"],
        "description": "",
        "rate_limit_per_min": 60,
    }
    proof = nostr_sdk.Event.from_json(b64decode(request.headers["Authorization"][6:]).decode())
    assert (proof.verify(), proof.author().to_hex()) == (True, box.operator.pubkey)
    tags = dict(json.loads(proof.as_json())["tags"])
    assert tags["u"] == f"{server.url}/api/governance/agents/provision"
    assert tags["payload"] == sha256(request.body).hexdigest()


@pytest.mark.parametrize(
    ("answer", "refusal", "cause"),
    [
        ((403, {"error": "not an admin"}), Forbidden, "as an admin"),
        ((400, {"error": "no such cohort"}), Invalid, "no such cohort"),
        ((200, b"<html>"), Unavailable, "base URL"),
    ],
)
def test_a_forums_refusal_is_explained(box, answer, refusal, cause):
    with serving(lambda _: answer) as server, pytest.raises(refusal, match=cause):
        box.call(ProvisionAgent("assistant", server.url))


def test_an_agent_cannot_provision(box):
    with serving(forum) as server, pytest.raises(Forbidden):
        box.call(ProvisionAgent("assistant", server.url), box.agent())
    assert server.requests == []
