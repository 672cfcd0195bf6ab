"""Only what the operator named is dialled on a private network."""

import pytest

from tests.mesh.network import PlainRelay
from tests.relay.client import make
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.phone import Phone


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_a_private_relay_that_only_a_phone_names_is_not_dialled(start_box, running, caplog, host):
    named, private = running(PlainRelay()), running(serving(lambda _: (404, b"")))
    phone = Phone(start_box(f'[federation]\nrelays = ["{named.url}"]'))
    listed = [["relay", f"ws://{host}:{private.server_port}/"], ["relay", named.url]]
    phone.peer.publish(make(phone.key, 10050, "", listed))

    phone.ask("/status")

    eventually(lambda: private.requests or "is on a private network" in caplog.text)
    assert private.requests == []
    assert eventually(lambda: named.offers)


def test_a_named_relay_cannot_redirect_the_box_to_another_host(box, running):
    private = running(serving(lambda _: (404, b"")))
    elsewhere = {"Location": f"ws://127.0.0.1:{private.server_port}/"}
    named = running(serving(lambda _: (302, b"", elsewhere)))
    named.RequestHandlerClass.protocol_version = "HTTP/1.1"

    refusal = box.cli("relay", "sync", f"ws://127.0.0.1:{named.server_port}/", fails=True)

    assert private.requests == []
    assert "redirects to" in refusal
