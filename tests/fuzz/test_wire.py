"""Spoilt HTTP requests and relay messages, sent to a running box."""

import json
import re
import socket
from base64 import urlsafe_b64encode
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.api.console import StartSession
from agentbox.identity.did import did
from tests.access.support import Wire
from tests.access.test_walk import ROUTES
from tests.fuzz.support import examples, spliced, spoilt, spoilt_tags
from tests.references import operations
from tests.relay.client import Peer, make

ID = "ab" * 32
BYTES = [
    b"\xff",
    b"\xed\xa0\x80",
    b"%ff",
    b"%00",
    b"%ED%A0%80",
    b"\xc2\xb2",
    b"9" * 5000,
    b"[",
    b"",
]
HEADERS = {
    "Host": b"localhost:1",
    "Origin": b"http://localhost",
    "Accept": b"text/turtle;q=0.5, */*",
    "Content-Type": b"text/turtle; charset=utf-8",
    "Range": b"bytes=0-1",
    "If-Match": b'"a", *',
    "If-None-Match": b'W/"a"',
    "If-Modified-Since": b"Sat, 01 Jan 2000 00:00:00 GMT",
    "If-Unmodified-Since": b"Sat, 01 Jan 2050 00:00:00 GMT",
    "Link": b'<http://www.w3.org/ns/ldp#BasicContainer>; rel="type"',
    "Slug": b"name",
    "Expect": b"100-continue",
    "Content-Encoding": b"identity",
    "Access-Control-Request-Method": b"PUT",
    "Access-Control-Request-Headers": b"a, b",
    "Upgrade": b"websocket",
    "Authorization": b"Nostr e30=",
}
TURTLE = b"<#a> <#b> <#c> ."


@pytest.fixture(scope="module")
def token(target):
    target.http("PUT", target.pod + "a", target.operator, TURTLE, {"Content-Type": "text/turtle"})
    return target.call(StartSession()).token


def status_of(box, request):
    with socket.create_connection(("127.0.0.1", box.port), timeout=20) as connection:
        connection.sendall(request)
        with connection.makefile("rb") as answer:
            while (line := answer.readline()).startswith((b"HTTP/1.1 100", b"\r\n")):
                pass
    assert line, "the box hung up without an answer"
    return int(line.split()[1])


def request(token, method, path, **changed):
    body = TURTLE if method in ("PUT", "POST", "PATCH") else b""
    headers = {"Host": b"a", "Authorization": f"Bearer {token}".encode()}
    headers |= {"Content-Type": b"text/turtle", "Content-Length": b"%d" % len(body), **changed}
    lines = [b"%s: %s" % (name.encode(), value) for name, value in headers.items()]
    return b"\r\n".join([b"%s %s HTTP/1.1" % (method.encode(), path), *lines, b"", body])


def test_no_bytes_in_a_path_or_query_make_a_route_fail(target, token):
    read = [kind.route for kind in operations() if kind.route.method == "GET"]
    routes = [*ROUTES, *(f"GET {route.path}" for route in read if route.parameters)]
    routes += [f"{verb} /pods/{target.operator.pubkey}/{{name}}" for verb in ("PUT", "GET")]
    routes += ["GET /v1/memory?namespace={}", "GET /v1/agent-events/stream?since={}", "GET /{}"]
    routes += ["GET /v1/status?{}=1", "GET http://{}/", "GET {}", "CONNECT {}", "OPTIONS *{}"]
    for method, path in (route.replace("* ", "GET ").split() for route in routes if "{" in route):
        for bad in BYTES:
            sent = re.sub(rb"{\w*}", lambda _, bad=bad: bad, path.encode())
            assert status_of(target, request(token, method, sent)) != 500, sent


@pytest.mark.parametrize("name", HEADERS)
def test_no_bytes_in_a_header_make_a_route_fail(target, token, name):
    pod, sound = f"/pods/{target.operator.pubkey}/", HEADERS[name]
    routes = [("GET", pod + "a"), ("PUT", pod + "a"), ("POST", pod), ("OPTIONS", pod), ("GET", "/")]
    for method, path in [*routes, ("POST", "/"), ("GET", "/v1/status"), ("GET", "/pay/.info")]:
        for value in (sound + b"\xff", sound + b"9" * 5000, b"\xff" + sound, b"\xc2\xb2", b""):
            sent = request(token, method, path.encode(), **{name: value})
            assert status_of(target, sent) != 500, (method, path, value[:100])


SOUND = b"POST /v1/console/links/redeem?a=b HTTP/1.1\r\nHost: a\r\n"
REQUESTS = [
    SOUND + b"Content-Length: 2\r\n\r\n{}",
    SOUND + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
]


@examples(100)
@given(spliced(*REQUESTS, pieces=[*BYTES, b"\r\n", b" ", b"\x16\x03\x01"]))
def test_a_malformed_request_is_refused_and_leaves_no_traceback(target, data):
    with socket.create_connection(("127.0.0.1", target.port), timeout=20) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        with suppress(ConnectionError):
            assert b" 500 " not in connection.recv(20)


@pytest.mark.parametrize("value", [b"upgrade", b"websocket", b"13", b"AAAA=="])
def test_a_websocket_handshake_that_is_not_ascii_is_refused(target, value):
    sent = REQUESTS[-1].replace(value + b"\r\n", value + b"\xff\r\n")
    assert status_of(target, sent) in (200, 400)  # With no upgrade, it is a plain GET.


JWT = [
    {"alg": "ES256", "typ": "dpop+jwt", "kid": "a", "jwk": {"kty": "EC", "crv": "P-256", "x": "a"}},
    {
        "htm": "GET",
        "htu": "a",
        "jti": "a",
        "iat": 1,
        "exp": 1,
        "aud": ["solid"],
        "cnf": {"jkt": "a"},
    },
]


@examples(60)
@given(spoilt(JWT))
def test_any_solid_oidc_token_that_nobody_signed_is_unauthorised(target, parts):
    """It names no issuer and no WebID, so there is nothing to dial."""
    parts = [*parts, "a"] if isinstance(parts, list) else [parts]
    jwt = b".".join(urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    headers = {"Authorization": b"DPoP " + jwt, "DPoP": jwt}
    assert status_of(target, request("", "GET", f"/pods/{ID}/".encode(), **headers)) in (401, 404)


@pytest.fixture(scope="module")
def client(target):
    peer = Peer(target.relay, target.operator)
    with peer.socket:
        yield peer


FILTER = {"ids": [ID], "authors": [ID], "kinds": [1], "#t": ["a"], "since": 1, "until": 2}
MESSAGES = [
    ["REQ", "a", FILTER, {"limit": 1, "search": "a"}],
    ["COUNT", "a", {"kinds": [1], "search": "a", "since": 1}],
    ["NEG-OPEN", "a", {"kinds": [1], "limit": 1}, "61"],
    ["NEG-MSG", "a", "6100000200"],
    ["NEG-CLOSE", "a"],
    ["CLOSE", "a"],
]


@examples(200)
@given(data=st.data())
def test_the_relay_answers_any_message_and_goes_on(target, client, data):
    event = make(target.operator, content="a", tags=[["t", "a"]], at=1)
    client.socket.send(json.dumps(data.draw(spoilt(*MESSAGES, ["EVENT", event], ["AUTH", event]))))
    assert client.count({"ids": [ID]}) == 0


TAGS = [["d", "a"], ["e", ID], ["p", ID], ["a", f"30000:{ID}:a"], ["k", "1"], ["relay", "a"]]
TAGS += [["expiration", "9999999999"], ["priority", "low"], ["title", "a"]]
KINDS = [0, 1, 3, 5, 62, 1059, 10002, 10050, 20000, 30023, 30078, *range(31400, 31406)]
CONTENT = {"name": "a", "fields": {"a": 1}, "action": "approve", "reasoning": "a"}


@examples(200)
@given(st.sampled_from(KINDS), st.just(CONTENT) | spoilt(CONTENT), spoilt_tags(TAGS))
def test_the_relay_gives_a_verdict_on_any_signed_event(target, client, kind, content, tags):
    taken, reason = client.offer(make(target.operator, kind, json.dumps(content), tags))
    assert taken or re.match("(invalid|restricted|blocked|duplicate): ", reason), reason


ACL = "http://www.w3.org/ns/auth/acl#"
RULE = {"@id": "#a", "@type": "acl:Authorization", "acl:agent": {"@id": did(ID)}}
RULE |= {"acl:accessTo": {"@id": "./"}, "acl:mode": [{"@id": "acl:Read"}], "acl:origin": "a"}
RULE |= {"acl:condition": {"@type": "acl:PaymentCondition", "acl:costSats": 1}}
ACLS = [
    {"@context": {"acl": ACL}, "@graph": [RULE]},
    {"@delegation": {"agent": did(ID), "modes": ["acl:Read"]}},
]
PATCHES = {
    "text/n3": b"@prefix s: <http://www.w3.org/ns/solid/terms#>. _:p a s:InsertDeletePatch; "
    b's:where { ?a <#b> <#c> }; s:deletes { ?a <#b> <#c> }; s:inserts { ?a <#b> <#c>, "d"@en }.',
    "application/sparql-update": b'PREFIX a: <#> INSERT DATA { a:a a:b 1, "\\u0041" }; '
    b"DELETE { ?a a:b ?c } INSERT { ?a a:b ?c } WHERE { ?a a:b ?c }",
}
RDF_PIECES = [b"{", b"}", b"<", b'"', b"?", b"_:b", b"(", b"[]", b"<<(", b"\\ud800", b"=>", b"^^"]


@examples(80)
@given(spoilt(*ACLS))
def test_any_acl_is_stored_or_refused_and_never_shuts_the_owner_out(target, token, acl):
    path, headers = (
        f"/pods/{target.operator.pubkey}/c/.acl",
        {"Content-Type": "application/ld+json"},
    )
    with closing(Wire(target)) as wire:
        wire.send("PUT", path.removesuffix(".acl") + "a", token, b"{}", headers)
        assert wire.send("PUT", path, token, json.dumps(acl).encode(), headers)[0] < 500
        assert wire.send("DELETE", path, token)[0] in (200, 204, 205, 404)


@examples(120)
@given(st.sampled_from(list(PATCHES)), st.data())
def test_after_any_patch_the_document_can_still_be_read(target, token, media_type, data):
    path, patch = f"/pods/{target.operator.pubkey}/a", PATCHES[media_type]
    with closing(Wire(target)) as wire:
        body = data.draw(spliced(patch, pieces=RDF_PIECES))
        assert wire.send("PATCH", path, token, body, {"Content-Type": media_type})[0] < 500
        assert wire.send("GET", path, token, headers={"Accept": "application/ld+json"})[0] == 200


def test_nesting_that_only_just_fits_the_parser_is_refused_and_spoils_no_list(target, token):
    agent = target.agent()
    with closing(Wire(target)) as wire:
        for depth in (101, *range(900, 1000, 3)):
            deep = '{"a":' * depth + "1" + "}" * depth
            for path, body in (
                ("/v1/messages", '{"to": "assistant", "body": {"text": "a", "b": %s}}'),
                ("/v1/acsp/events", '{"kind": 31402, "d": "a", "content": {"fields": %s}}'),
            ):
                status, _ = wire.send("POST", path, agent, (body % deep).encode())
                assert status == 400, (path, depth)
        for path in ("/v1/inbox", "/v1/approvals", "/v1/acsp/events"):
            assert wire.send("GET", path, token)[0] == 200
