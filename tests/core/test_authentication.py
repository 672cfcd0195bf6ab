import base64
import resource
import sys
import time
from hashlib import sha256

import msgspec
import pytest

from agentbox.api.access import CreateToken, ListGrants, RevokeToken
from agentbox.api.agents import PauseAgent
from agentbox.api.system import GetStatus
from agentbox.errors import Forbidden, Unauthorized
from agentbox.nostr import event, nip98
from agentbox.nostr.keys import SecretKey
from tests.support.long import long


def header(key, url, method="GET", kind=27235, age=0, tags=(), **forged):
    signed = event.sign(
        key, kind, "", [["u", url], ["method", method], *tags], int(time.time()) - age
    )
    token = event.encode(msgspec.structs.replace(signed, **forged))
    return {"Authorization": f"Nostr {base64.b64encode(token).decode()}"}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"kind": 1}, "kind 1"),
        ({"age": 90}, "ago"),
        ({"age": -90}, "ahead"),
        ({"method": "POST"}, "Sign GET"),
        ({"sig": "0" * 128}, "signature"),
        ({"tags": [["payload", "0" * 64]]}, "this body"),
        ({"tags": [["x", "y" * 49_200]]}, "over 65536 bytes"),
    ],
)
def test_a_bad_token_is_401_with_its_reason(box, change, reason):
    reply = box.http(
        "GET", url := f"{box.url}/v1/status", headers=header(box.operator, url, **change)
    )
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Nostr")
    assert reason in reply.json()["message"]


@pytest.mark.parametrize("signed", ["{}/v1/grants", "http://other.example/v1/grants?role=agent"])
def test_the_whole_url_must_match(box, signed):
    headers = header(box.operator, signed.format(box.url))
    assert box.http("GET", "/v1/grants?role=agent", headers=headers).status_code == 401


def test_a_body_needs_its_payload_tag(box):
    url, body = f"{box.url}/v1/tokens", b'{"agent": "assistant"}'
    assert (
        box.http("POST", url, content=body, headers=header(box.operator, url, "post")).status_code
        == 401
    )
    headers = header(box.operator, url, "post", tags=[["payload", sha256(body).hexdigest()]])
    assert box.http("POST", url, content=body, headers=headers).status_code == 201


@long
def test_a_token_is_good_once_even_across_a_crash(start_box):
    box = start_box(process=True)
    headers = {"Authorization": nip98.authorization(box.operator, "GET", f"{box.url}/v1/status")}
    assert box.http("GET", "/v1/status", headers=headers).status_code == 200
    box.kill()
    box.start()
    assert "replay" in box.http("GET", "/v1/status", headers=headers).json()["message"]
    assert box.http("GET", "/v1/status", box.operator).status_code == 200


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@long
def test_a_token_used_on_a_full_disk_is_not_good_again_after_a_restart(start_box):
    box = start_box(process=True)
    headers = header(box.operator, f"{box.url}/v1/status", age=5)
    resource.prlimit(box.process.pid, resource.RLIMIT_FSIZE, (1, 1))
    assert box.http("GET", "/v1/status", headers=headers).status_code == 200
    box.kill()
    box.start()
    assert box.http("GET", "/v1/status", headers=headers).status_code == 401
    assert box.http("GET", "/v1/status", box.operator).status_code == 200


def test_a_used_token_is_not_good_again_when_the_clock_is_set_back(box, skip_ahead, monkeypatch):
    headers, real = header(box.operator, f"{box.url}/v1/status"), time.monotonic
    assert box.http("GET", "/v1/status", headers=headers).status_code == 200
    for passed in (200, 400):
        skip_ahead(200)
        monkeypatch.setattr(time, "monotonic", lambda passed=passed: real() + passed)
        assert box.call(GetStatus()).agents
    skip_ahead(-400)
    assert box.http("GET", "/v1/status", headers=headers).status_code == 401
    assert box.call(GetStatus()).agents


def test_a_request_through_a_proxy_is_checked_against_the_public_urls(start_box):
    box = start_box('[server]\npublic_urls = ["https://a.example", "https://b.example:8443/box/"]')
    for base, status in [("https://b.example:8443/box", 200), ("https://c.example", 401)]:
        headers = header(box.operator, f"{base}/v1/status") | {"Host": "c.example"}
        assert box.http("GET", "/v1/status", headers=headers).status_code == status


def test_a_signature_alone_gives_no_right_and_nor_does_loopback(box):
    assert box.http("GET", "/v1/status").status_code == 401
    for key in (SecretKey.generate(), box.member()):
        assert box.http("GET", "/v1/status", key).status_code == 403


def test_a_bearer_token_acts_as_its_agent_until_it_ends(box, skip_ahead):
    lasting, brief = box.call(CreateToken("assistant")), box.call(CreateToken("assistant", 10))
    assert box.call(GetStatus(), brief.token).agents
    with pytest.raises(Forbidden):
        box.call(ListGrants(), lasting.token)
    skip_ahead(11)
    box.call(RevokeToken(lasting.id))
    for token, reason in [
        (brief.token, "expired"),
        (lasting.token, "revoked"),
        ("abx_x", "no such"),
    ]:
        with pytest.raises(Unauthorized, match=reason):
            box.call(GetStatus(), token)


def test_a_token_that_ended_long_ago_is_forgotten_and_a_lasting_one_is_not(box, skip_ahead):
    lasting, brief = box.call(CreateToken("assistant")), box.call(CreateToken("assistant", 10))
    skip_ahead(8 * 86400)
    assert box.restart().call(GetStatus(), lasting.token).agents
    with pytest.raises(Unauthorized, match="no such"):
        box.call(GetStatus(), brief.token)


def test_a_paused_agents_token_is_refused(box):
    token = box.call(CreateToken("assistant")).token
    box.call(PauseAgent("assistant"))
    with pytest.raises(Forbidden, match="paused"):
        box.call(GetStatus(), token)
