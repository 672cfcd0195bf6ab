import pytest

from agentbox.api import console as api
from agentbox.api.access import ListGrants, UnpairDevice
from agentbox.api.system import GetStatus
from agentbox.console import server
from agentbox.errors import Forbidden, Unauthorized


def code(box):
    return box.call(api.CreateSignInLink()).url.partition("#code=")[2]


def redeem(box, code):
    return box.http("POST", "/v1/console/links/redeem", content=f'{{"code": "{code}"}}')


def test_a_link_signs_in_once_and_only_while_it_is_fresh(box, skip_ahead):
    first, late = code(box), code(box)
    assert box.call(ListGrants(), redeem(box, first).json()["token"])
    assert redeem(box, first).status_code == 401
    skip_ahead(server.LINK_SECONDS)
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
