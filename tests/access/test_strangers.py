"""What strangers cost the box is bounded, and the operator is served meanwhile."""

import resource
import secrets
import socket
import time
from contextlib import ExitStack, suppress
from hashlib import sha256
from itertools import cycle, islice

import psutil
import pytest

from agentbox.api.system import GetStatus
from agentbox.nostr import nip98
from agentbox.nostr.keys import SecretKey
from tests.relay.client import Peer
from tests.support.box import AGENTBOX, BoxProcess
from tests.support.phone import Phone

GET = b"GET /livez HTTP/1.1\r\nHost: box\r\n"
HEADER = b"X-Padding: " + b"x" * 65_000 + b"\r\n"
POST = b"POST /v1/console/links/redeem HTTP/1.1\r\nHost: box\r\nContent-Length: 65000\r\n\r\n"
UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: box\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n\r\n"
)
UNFINISHED = {
    "silence": b"",
    "idle after a request": GET + b"\r\n",
    "head": GET + HEADER,
    "head behind a request": GET + b"\r\n" + GET + HEADER,
    "body": POST + b"x" * 60_000,
    "idle WebSocket": UPGRADE,
    "frame": UPGRADE + b"\x81\xff" + (500_000).to_bytes(8) + b"mask" + b"x" * 60_000,
}
PUBLIC_ACL = """@prefix acl: <http://www.w3.org/ns/auth/acl#> .
<#all> a acl:Authorization; acl:agentClass <http://xmlns.com/foaf/0.1/Agent>;
    acl:accessTo <./>; acl:default <./>; acl:mode acl:Read, acl:Write ."""


@pytest.fixture
def dial():
    """Opens a connection, sends what the box will take, and holds it until the test ends."""

    def dial(box, data=b""):
        wire = stack.enter_context(socket.create_connection(("127.0.0.1", box.port), timeout=20))
        with suppress(ConnectionError):
            wire.sendall(data)
        return wire

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    with ExitStack() as stack:
        yield dial


@pytest.fixture
def cramped(tmp_path):
    """A box that the system allows 256 descriptors."""
    box = BoxProcess(tmp_path / "home")
    box.command = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *AGENTBOX]
    yield box.start()
    box.kill()


def memory(box):
    return psutil.Process(box.process.pid).memory_info().rss / 1e6


def last_words(wire):
    said = b""
    with suppress(ConnectionError):
        while data := wire.recv(65536):
            said += data
    return said


def test_5000_unfinished_connections_cost_under_50_mb_and_a_phone_is_answered(start_box, dial):
    box = start_box(process=True)
    phone = Phone(box)
    phone.ask("/status")
    before = most = memory(box)

    for data in islice(cycle(UNFINISHED.values()), 5000):
        dial(box, data)
        most = max(most, memory(box))

    assert "assistant" in phone.ask("/status")
    assert "assistant" in Phone(box).ask("/status")
    print(f"memory grew by {(growth := max(most, memory(box)) - before):.1f} MB")
    assert growth < 50


def test_a_head_that_never_ends_is_refused_and_the_largest_token_still_fits(box, dial):
    with suppress(ConnectionError):
        (wire := dial(box, GET + HEADER)).sendall(HEADER)
    wire.settimeout(5)

    assert last_words(wire).startswith(b"HTTP/1.1 431 ")
    largest = {"Authorization": "Nostr " + "x" * nip98.MAX_TOKEN_BYTES}
    assert box.http("GET", "/v1/status", headers=largest).status_code == 401


def test_a_slow_head_is_cut_off_and_a_connection_between_requests_is_not(box, dial, monkeypatch):
    slow, silent, between = dial(box, GET), dial(box), dial(box, GET + b"\r\n")
    assert between.recv(65536).startswith(b"HTTP/1.1 200 ")
    clock = time.monotonic

    monkeypatch.setattr(time, "monotonic", lambda: clock() + 31)

    assert last_words(slow) == last_words(silent) == b""
    between.sendall(GET + b"Connection: close\r\n\r\n")
    assert b"HTTP/1.1 200 " in last_words(between)


@pytest.mark.parametrize("kind", ["silence", "body", "idle WebSocket"])
def test_newcomers_get_in_while_strangers_hold_every_place_and_it_is_logged_once(
    cramped, dial, kind
):
    phone = Phone(cramped)

    for _ in range(400):
        dial(cramped, UNFINISHED[kind])

    assert cramped.call(GetStatus()).agents
    assert "assistant" in phone.ask("/status")
    assert "assistant" in Phone(cramped).ask("/status")
    assert psutil.Process(cramped.process.pid).num_fds() < 200
    assert cramped.output().count("strangers have taken") == 1


def test_a_key_with_no_grant_keeps_no_place_and_a_request_with_one_does(cramped, dial):
    guest, url = Peer(cramped.relay, SecretKey.generate()), f"{cramped.pod}slow"
    proof = nip98.authorization(cramped.operator, "PUT", url, sha256(b"ab").hexdigest())
    head = (
        f"PUT {url.removeprefix(cramped.url)} HTTP/1.1\r\nHost: box\r\nAuthorization: {proof}\r\n"
        "Content-Type: text/plain\r\nContent-Length: 2\r\n\r\n"
    )
    upload = dial(cramped, head.encode() + b"a")
    cramped.call(GetStatus())

    for _ in range(100):
        dial(cramped)

    assert guest.last_words() == []
    upload.sendall(b"b")
    assert upload.recv(65536).startswith(b"HTTP/1.1 201 ")


def test_strangers_signatures_are_limited_and_the_operators_are_not(cramped, dial):
    def request():
        url = f"{cramped.url}/v1/status"
        proof = nip98.authorization(SecretKey.generate(), "GET", url, nip98.EMPTY_BODY)
        return f"GET /v1/status HTTP/1.1\r\nHost: box\r\nAuthorization: {proof}\r\n\r\n".encode()

    def ask_many():
        many = b"".join(request() for _ in range(100))
        return last_words(dial(cramped, many + GET + b"Connection: close\r\n\r\n"))

    assert ask_many().count(b"HTTP/1.1 403 ") == 100
    assert any(b"HTTP/1.1 429 " in ask_many() for _ in range(60))

    assert all(cramped.call(GetStatus()).agents for _ in range(50))
    assert cramped.http("GET", "/health").status_code == 200


def test_a_public_upload_is_not_taken_for_input_that_is_held_in_memory(box, dial):
    turtle, size = {"Content-Type": "text/turtle"}, 30_000_000
    box.http("PUT", f"{box.pod}drop/", box.operator, headers=turtle).raise_for_status()
    box.http("PUT", f"{box.pod}drop/.acl", box.operator, PUBLIC_ACL, turtle).raise_for_status()
    head = (
        f"PUT /pods/{box.operator.pubkey}/drop/{{}} HTTP/1.1\r\nHost: box\r\n"
        f"Content-Type: video/mp4\r\nContent-Length: {size + 1}\r\n\r\n"
    )

    uploads = [dial(box, head.format(name).encode() + bytes(size)) for name in "ab"]

    for upload in uploads:
        upload.sendall(b"x")
        assert upload.recv(65536).startswith(b"HTTP/1.1 201 ")


def test_metrics_need_a_token_and_the_one_for_prometheus_opens_nothing_else(box):
    bearer = {"Authorization": f"Bearer {(token := secrets.token_hex(32))}"}
    for headers in ({}, bearer, {"Authorization": "Bearer None"}):
        refusal = box.http("GET", "/metrics", headers=headers)
        assert refusal.status_code == 401 and "METRICS_TOKEN" in refusal.text

    box.cli("secret", "set", "METRICS_TOKEN", stdin=token + "\n")

    assert "agentbox_relay_connections" in box.http("GET", "/metrics", headers=bearer).text
    assert box.http("GET", "/v1/status", headers=bearer).status_code == 401
    assert box.http("GET", "/metrics", headers={"Authorization": "Bearer x"}).status_code == 401
