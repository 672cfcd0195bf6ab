"""The routes that need no one right, as every kind of caller."""

import json
import re
from hashlib import sha256

import pytest

from agentbox.api.access import CreateToken
from agentbox.identity.rights import Right
from agentbox.nostr.keys import SecretKey
from tests.access.support import example
from tests.access.test_walk import BY_PROTOCOL, HOLDERS, ROUTES, credentials, guarded
from tests.support import blossom
from tests.support.long import long

MAY_TALK = {"operator", "device", "guest"}
TALKING = {
    "POST /v1/chat/completions": ("POST", "/v1/chat/completions"),
    "GET /v1/models": ("GET", "/v1/models"),
    "GET /v1/models/{name}": ("GET", "/v1/models/other"),
    "POST /v1/agents/{name}/files": ("POST", "/v1/agents/other/files"),
    "POST /v1/files": ("POST", "/v1/files"),
    "GET /v1/files/{id}/content": ("GET", "/v1/files/x/content"),
    "DELETE /v1/files/{id}": ("DELETE", "/v1/files/x"),
}
BY_SECRET_URL = {
    "POST /v1/hooks/{token}": ("POST", "/v1/hooks/x"),
    "GET /v1/pod/downloads/{code}": ("GET", "/v1/pod/downloads/x"),
    "* /files/{secret}/{name}": ("GET", f"/files/x/{'a' * 64}"),
    "* /pods/.notifications/{token}": ("GET", "/pods/.notifications/x"),
    "* /gateway/{path}": ("POST", "/gateway/v1/messages"),  # Its secret is a program's token.
}
WALKED_BELOW = {"* /upload", "POST /v1/work/transfers"}
LEFT_TO_OTHER_TESTS = {
    "tests/relay/test_access.py": {"GET /"},
    "tests/mesh/blossom": {"* /list/{key}", "* /{name}"},
    "tests/pod": {"* /pods/{path}", "* /pods/.storage/{pod}", "* /pods/.notifications/"},
    "tests/solid_apps": {route for route in ROUTES if " /oidc/" in route},
}


@pytest.fixture(scope="module")
def guest(world):
    """A token that may only talk to the agent `other`."""
    return world.call(CreateToken("other", chat=True)).token


@pytest.fixture(scope="module")
def callers(world, guest):
    return [*credentials(world), ("guest", guest)]


def test_every_route_with_rules_of_its_own_is_walked():
    walked = {*TALKING, *BY_SECRET_URL, *WALKED_BELOW}.union(*LEFT_TO_OTHER_TESTS.values())
    assert {route for route in ROUTES if ROUTES[route] == BY_PROTOCOL} <= walked


@long
@pytest.mark.parametrize("route", TALKING)
def test_a_front_door_admits_those_who_may_talk_to_the_agent(callers, wire, route):
    method, path = TALKING[route]
    for who, credential in callers:
        fits = not (route == "POST /v1/files" and isinstance(credential, SecretKey))
        status, answer = wire.send(method, path, credential)
        assert (status not in (401, 403)) == (who in MAY_TALK and fits), (who, status, answer)
        assert status != 500


@long
def test_a_guest_is_refused_by_every_operation_and_route_that_needs_a_right(world, guest, wire):
    for kind in guarded(world):
        assert wire.call(kind, example(kind), guest)[0] == 403, kind
    for route, right in ROUTES.items():
        if right in HOLDERS and route != "POST /":  # That one first wants its media type.
            assert wire.send(*re.sub(r"{\w+}", "x", route).split(), guest)[0] == 403, route


def test_a_guest_reaches_no_other_agent_than_its_own(guest, wire):
    asked = json.dumps({"model": "assistant", "messages": [{"role": "user", "content": "a"}]})
    assert wire.send("POST", "/v1/chat/completions", guest, asked.encode())[0] == 404
    assert wire.send("POST", "/v1/agents/assistant/files", guest, b"a")[0] == 403


@long
@pytest.mark.parametrize("route", BY_SECRET_URL)
def test_no_credential_takes_the_place_of_a_routes_own_secret(callers, wire, route):
    for who, credential in callers:
        status, answer = wire.send(*BY_SECRET_URL[route], credential)
        assert status in (401, 403, 404), (who, status, answer)


def test_only_those_who_may_use_the_relay_upload_to_the_blossom_server(world, wire):
    def status(key):
        allowed = blossom.token(key, "upload", ["x", sha256(b"a").hexdigest()])
        return wire.send("PUT", "/upload", None, b"a", allowed)[0]

    assert {who for who, key in world.keys.items() if status(key) < 300} == HOLDERS[Right.RELAY]


def test_only_a_peers_operator_asks_for_the_pieces_of_a_record(callers, wire):
    for who, credential in callers:
        status, answer = wire.send("POST", "/v1/work/transfers", credential, b"{}")
        assert status in ((400,) if who == "peer" else (401, 403)), (who, status, answer)
