"""What strangers cost the box is bounded, and the operator is served meanwhile."""

import json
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
from agentbox.core import connections
from agentbox.nostr import nip98
from agentbox.nostr.keys import SecretKey
from tests.relay.client import Peer
from tests.support.box import AGENTBOX, BoxProcess, eventually
from tests.support.long import long
from tests.support.phone import Phone

GET = b"GET /livez HTTP/1.1\r\nHost: box\r\n"
HEADER = b"X-Padding: " + b"x" * 65_000 + b"\r\n"
POST = b"POST /v1/console/links/redeem HTTP/1.1\r\nHost: box\r\nContent-Length: 65000\r\n\r\n"
UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: box\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n\r\n"
)
SMALL_HEADERS = b"".join(b"X%d: %s\r\n" % (n, b"a" * 50) for n in range(120))
WIDE_HEADER = b"X-Wide: " + "\N{GRINNING FACE}".encode() + b"x" * 7000 + b"\r\n"
FILTER = json.dumps(["REQ", "a", {"kinds": [0], "#t": [*map(str, range(900))]}]).encode()


def frame(text):
    length = b"\xfe" + len(text).to_bytes(2) if len(text) > 125 else bytes([128 + len(text)])
    return b"\x81" + length + bytes(4) + text


def with_headers(request, headers):
    return request.replace(b"\r\n", b"\r\n" + headers, 1)


UNFINISHED = {
    "silence": b"",
    "idle after a request": GET + b"\r\n",
    "head": GET + HEADER,
    "head behind a request": GET + b"\r\n" + GET + HEADER,
    "body": POST + b"x" * 60_000,
    "idle WebSocket": UPGRADE,
    "frame": UPGRADE + b"\x81\xff" + (500_000).to_bytes(8) + b"mask" + b"x" * 60_000,
    "small headers": GET + SMALL_HEADERS,
    "small headers behind a request": GET + b"\r\n" + GET + SMALL_HEADERS,
    "small headers and a body": with_headers(POST, SMALL_HEADERS) + b"{",
    "small headers on a WebSocket": with_headers(UPGRADE, SMALL_HEADERS),
    "empty headers and a body": with_headers(POST, b"ab:\r\n" * 120) + b"{",
    "wide characters": with_headers(POST, WIDE_HEADER) + b"{",
    "a few headers on a WebSocket": with_headers(UPGRADE, WIDE_HEADER[:1500] + b"\r\n"),
    "not HTTP": b"\x81" + b"x" * 60_000,
    "bad chunk": POST.replace(b"Content-Length: 65000", b"Transfer-Encoding: chunked")
    + b"z" * 60_000,
    "many requests": (GET + b"\r\n") * 8 + POST,
    "subscription": UPGRADE + frame(FILTER),
    "small frames": UPGRADE + frame(b"[]") * 200,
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
    said = bytearray()
    with suppress(ConnectionError):
        while data := wire.recv(65536):
            said += data
    return said


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(shape, marks=[] if shape == "small headers and a body" else long)
        for shape in ["all in turn", *UNFINISHED]
    ],
)
@long
def test_5000_unfinished_connections_cost_under_50_mb_and_a_phone_is_answered(
    start_box, dial, shape
):
    shapes = [UNFINISHED[shape]] if shape in UNFINISHED else UNFINISHED.values()
    box = start_box(process=True)
    phone = Phone(box)
    phone.ask("/status")
    before = most = memory(box)

    for data in islice(cycle(shapes), 5000):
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


@long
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


@long
def test_a_box_that_is_out_of_descriptors_closes_a_stranger_to_let_the_operator_in(start_box, dial):
    box = start_box(process=True)
    process = psutil.Process(box.process.pid)
    box.call(GetStatus())
    limit = process.num_fds() + 20
    process.rlimit(psutil.RLIMIT_NOFILE, (limit, limit))

    oldest, *_ = [dial(box) for _ in range(40)]

    assert last_words(oldest) == b""
    assert box.call(GetStatus()).agents
    assert box.output().count("the last of what the system allows") == 1
    assert "Traceback" not in box.output()


def test_strangers_who_do_not_read_are_closed_but_for_the_newest(box, dial, monkeypatch, caplog):
    monkeypatch.setattr(connections, "STRANGERS_OUTPUT_BYTES", 1)
    turtle, size = {"Content-Type": "text/turtle"}, 30_000_000
    box.http("PUT", f"{box.pod}drop/.acl", box.operator, PUBLIC_ACL, turtle).raise_for_status()
    box.http("PUT", f"{box.pod}drop/film", None, bytes(size), {"Content-Type": "video/mp4"})
    path = f"/pods/{box.operator.pubkey}/drop/film".encode()
    request = GET.replace(b"/livez", path) + b"Connection: close\r\n\r\n"
    older = dial(box, request)
    older.recv(1)

    newer = dial(box, request)

    eventually(lambda: "unread output" in caplog.text)
    assert len(last_words(older)) < size < len(last_words(newer))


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


@long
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
