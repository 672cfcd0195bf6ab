import os
import pty
import subprocess
import time
from functools import partial
from uuid import uuid4

import httpx
import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from agentbox.api import console as api
from agentbox.api.access import CreateToken, InviteDevice, ListGrants, RevokeToken, UnpairDevice
from agentbox.api.agents import AddAgent
from agentbox.api.devices import GetInvitation, InviteBrowser, ListDevices, RenameDevice
from agentbox.api.notices import Notify
from agentbox.api.system import GetStatus
from agentbox.console.sessions import SESSION_SECONDS
from agentbox.errors import Forbidden, Unauthorized
from agentbox.nostr.nip19 import npub
from tests.support.box import eventually
from tests.support.long import long


def code(box):
    return box.call(api.CreateSignInLink()).url.partition("#code=")[2]


def redeem(box, code):
    return box.http("POST", "/v1/console/links/redeem", content=f'{{"code": "{code}"}}')


def test_a_link_signs_in_once_and_only_while_it_is_fresh(box, skip_ahead):
    first, late = code(box), code(box)
    assert box.call(ListGrants(), redeem(box, first).json()["token"])
    assert redeem(box, first).status_code == 401
    skip_ahead(api.LINK_SECONDS)
    assert redeem(box, late).status_code == 401


def test_a_devices_session_has_its_rights_and_ends_with_its_pairing(box):
    token = box.call(api.StartSession(), device := box.device()).token
    assert box.call(GetStatus(), token)
    with pytest.raises(Forbidden):
        box.call(api.CreateSignInLink(), token)
    box.call(UnpairDevice(device.pubkey))
    with pytest.raises(Unauthorized):
        box.call(GetStatus(), token)


def test_no_agent_or_member_gets_a_session(box):
    for key in (box.agent(), box.member()):
        with pytest.raises(Forbidden):
            box.call(api.StartSession(), key)


def test_only_the_consoles_own_files_are_served(box):
    assert (
        "frame-ancestors 'none'" in box.http("GET", "/console/").headers["Content-Security-Policy"]
    )
    assert box.http("GET", "/console/..%2Fserver.py").status_code == 404


class Browser:
    """Signs each request as the console does, by a JOSE library."""

    def __init__(self, box, link=None):
        self.box, self.key = box, ECKey.generate_key("P-256")
        link = link or box.call(api.CreateSignInLink()).url
        self.redeem = api.RedeemSignInLink(link.partition("=")[2], self.key.thumbprint(), "Laptop")
        self.session = box.call(self.redeem)

    def headers(self, method, path, key=None, **changes):
        key, terms = key or self.key, self.box.call(api.GetNonce())
        claims = {"jti": uuid4().hex, "htm": method, "htu": terms.base + path}
        claims |= {"iat": terms.now, "nonce": terms.nonce, **changes}
        header = {"typ": "dpop+jwt", "alg": "ES256", "jwk": key.as_dict(private=False)}
        proof = jwt.encode(header, claims, key)
        return {"Authorization": f"DPoP {self.session.token}", "DPoP": proof}

    def __call__(self, operation):
        method, (path, body) = operation.route.method, operation.to_http()
        answer = self.box.http(method, path, content=body, headers=self.headers(method, path))
        return operation.from_http(answer.status_code, answer.content)


def status_with(box, headers):
    return box.http("GET", "/v1/status", headers=headers).status_code


def test_a_browsers_token_works_only_with_a_fresh_proof_by_its_key_for_that_request(box):
    browser = Browser(box)
    proof = partial(browser.headers, "GET", "/v1/status")
    used, before_restart = proof(), proof()
    assert status_with(box, used) == 200
    wrong = [
        used,
        {"Authorization": f"Bearer {browser.session.token}"},
        {"Authorization": f"DPoP {browser.session.token}"},
        proof(key=ECKey.generate_key("P-256")),
        proof(htm="POST"),
        proof(htu=f"{box.url}/v1/peers"),
        proof(iat=time.time() - 600),
        proof(nonce="other"),
        proof(nonce=7),
    ]
    assert [status_with(box, headers) for headers in wrong] == [401] * len(wrong)
    box.restart()
    assert [status_with(box, each) for each in (used, proof(), before_restart)] == [401, 200, 401]


def test_a_browser_may_name_a_program_unless_a_bearer_token_signed_it_in(box):
    order, browser = AddAgent("second"), Browser(box)
    bearer = browser(api.StartSession()).token
    with pytest.raises(Forbidden):
        box.call(order, bearer)
    with pytest.raises(Forbidden):
        Browser(box, box.call(api.CreateSignInLink(), bearer).url)(order)
    assert Browser(box, browser(api.CreateSignInLink()).url)(order).name == "second"


@pytest.mark.parametrize("ending", ["sign-out", "expiry", "revocation"])
def test_no_credential_that_a_browser_made_outlasts_its_session(box, skip_ahead, ending):
    browser = Browser(box)
    second = Browser(box, browser(api.CreateSignInLink()).url)
    makers = api.StartSession(), CreateToken("assistant"), CreateToken("assistant", chat=True)
    bearers = [{"Authorization": f"Bearer {browser(maker).token}"} for maker in makers]
    unused = browser(api.CreateSignInLink()).url, browser(InviteBrowser()).url
    browser(InviteDevice())
    assert second(GetStatus()) and box.call(GetInvitation())
    assert [status_with(box, bearer) for bearer in bearers[:2]] == [200] * 2

    if ending == "sign-out":
        browser(api.EndSession(browser.session.token))
    elif ending == "expiry":
        skip_ahead(SESSION_SECONDS + 1)
    else:
        box.call(RevokeToken(browser.session.id))
    assert box.call(GetInvitation()) is None
    for link in unused:
        with pytest.raises(Unauthorized):
            Browser(box, link)
    box.restart()
    for ended in (browser, second):
        with pytest.raises(Unauthorized):
            ended(GetStatus())
    assert [status_with(box, bearer) for bearer in bearers] == [401] * 3


def test_a_phone_that_a_browser_paired_stays_when_that_signs_out(box):
    browser = Browser(box)
    phone = Browser(box, browser(InviteBrowser()).url)
    browser(api.EndSession(browser.session.token))
    assert phone(GetStatus())


def test_a_paired_browser_has_a_devices_rights_until_it_is_unpaired(box, skip_ahead):
    invitation = box.call(InviteBrowser())
    phone = Browser(box, "=" + invitation.code.lower().replace("-", " "))
    with pytest.raises(Unauthorized):
        Browser(box, invitation.url)
    skip_ahead(400 * 86400)
    assert phone(GetStatus())
    with pytest.raises(Forbidden):
        phone(InviteBrowser())
    assert box.call(Notify("hello")).devices == 0  # It reads no mail.
    (listed,) = box.call(ListDevices()).devices
    assert (listed.kind, listed.name, listed.until) == ("browser", "Laptop", None)
    box.call(UnpairDevice(listed.id))
    with pytest.raises(Unauthorized):
        phone(GetStatus())


def test_a_paired_browser_that_signs_out_is_unpaired(box):
    phone = Browser(box, box.call(InviteBrowser()).url)
    phone(api.EndSession(phone.session.token))
    assert box.call(ListDevices()).total == 0


def test_devices_are_named_found_and_paged(box):
    keys = [box.device() for _ in range(5)]
    box.call(RenameDevice(npub(keys[2].pubkey), " Work\r\nphone "))
    box.call(GetStatus(), keys[2])
    (found,) = box.call(ListDevices("WORK")).devices
    assert (found.name, found.npub) == ("Work phone", npub(keys[2].pubkey))
    assert found.used_at >= found.since
    first = box.call(ListDevices(limit=3))
    rest = box.call(ListDevices(limit=3, after=first.next))
    assert (first.total, rest.next) == (5, None)
    assert sorted(one.id for one in first.devices + rest.devices) == sorted(k.pubkey for k in keys)


def test_the_stream_tells_of_changes_and_ends_with_its_session(box):
    browser = Browser(box)
    headers = browser.headers("GET", path := "/v1/console/stream")
    with httpx.stream("GET", box.url + path, headers=headers, trust_env=False) as stream:
        data = (line for line in stream.iter_lines() if line.startswith("data: "))
        assert next(data) == "data: []"
        member = box.member()
        assert any(member.pubkey in line for line in data)
        browser(api.EndSession(browser.session.token))
        assert not any(member.pubkey in line for line in data)


@long
def test_up_prints_a_sign_in_link_to_a_terminal_and_never_to_a_log(start_box):
    box = start_box(process=True)
    eventually(lambda: "Ctrl-C" in box.output())
    assert "/console/" in box.output() and "#code" not in box.output()
    box.stop()
    ours, theirs = pty.openpty()
    command = [*box.command, "up", "--port", str(box.port)]
    box.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, env=box.environment)
    os.close(theirs)
    with os.fdopen(ours) as terminal:
        link = next(line.strip() for line in terminal if "#code=" in line)
        assert Browser(box, link)(GetStatus())
        assert [one["name"] for one in box.cli_json("device", "list")] == ["Laptop"]
