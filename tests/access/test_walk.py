"""Every operation and route, by every interface, as every kind of caller."""

import json
import re
from functools import partial

import msgspec
import pytest
from mcp import types

from agentbox.api.harness_tools import CELL_CALLS, TOOLS
from agentbox.client.aio import AsyncClient
from agentbox.errors import Forbidden
from agentbox.front_doors.mcp_tools import Tools
from agentbox.harness.kernels.box_calls import BoxCalls
from agentbox.harness.wire import Call
from agentbox.identity.did import did
from agentbox.identity.rights import Right
from agentbox.mesh.protocol import envelope
from agentbox.nostr import nip59
from agentbox.nostr.event import encode, make_rumor, sign
from agentbox.nostr.keys import SecretKey
from tests.access.support import example, operation
from tests.references import operations
from tests.relay.client import Peer
from tests.support.long import THOROUGH, long

HOLDERS = {
    Right.RELAY: {"operator", "agent", "device", "member"},
    Right.OBSERVE: {"operator", "agent", "device"},
    Right.ACT: {"operator", "agent"},
    Right.COMMAND: {"operator", "device"},
    Right.OPERATE: {"operator"},
    Right.USE_AS_BACKEND: {"tenant"},
    Right.USE_A_MANDATE: {"agent"},
}
STRIDE = 1 if THOROUGH else 4  # A quick run gives each operation a different share of the callers.
OPEN_TO_ANYONE = {
    "GetLiveness",
    "GetReadiness",
    "GetHealth",
    "GetMeta",
    "RedeemSignInLink",
    "GetNonce",
}

ANY_KEY = "any key that signs, about its own account"
BY_PROTOCOL = "decided for each resource or message, by rules that have their own tests"
ROUTES = {
    "GET /": BY_PROTOCOL,
    "POST /": Right.OPERATE,
    "OPTIONS /": Right.PUBLIC,
    "GET /metrics": Right.OBSERVE,
    "GET /v1/openapi.json": Right.PUBLIC,
    "GET /v1/console/stream": Right.COMMAND,
    "GET /console": Right.PUBLIC,
    "GET /console/{name}": Right.PUBLIC,
    "GET /.well-known/did/nostr/{key}.json": Right.PUBLIC,
    "GET /.well-known/x402.json": Right.PUBLIC,
    "GET /v1/pay/info": Right.PUBLIC,
    "GET /pay/.info": Right.PUBLIC,
    "GET /.well-known/webledgers/webledgers.json": ANY_KEY,
    "GET /v1/pay/balance": ANY_KEY,
    "GET /pay/.balance": ANY_KEY,
    "POST /v1/pay/deposit": ANY_KEY,
    "GET /v1/pay/deposit/{hash}": ANY_KEY,
    "GET /v1/pay/sales/{key}": ANY_KEY,
    "POST /v1/pay/sales/{key}/close": ANY_KEY,
    "GET /v1/uri/{name}": Right.OBSERVE,
    "GET /v1/agent-events/stream": Right.OBSERVE,
    "GET /v1/work/artifacts/{sha256}": Right.OBSERVE,
    "POST /v1/work/artifacts": Right.ACT,
    "POST /v1/work/pieces": Right.ACT,
    "POST /v1/work/transfers": BY_PROTOCOL,
    "GET /v1/work/traces/{id}/packet": Right.COMMAND,
    "GET /v1/tasks/{id}/logs/stream": Right.COMMAND,
    "GET /v1/tasks/{id}/stream": Right.COMMAND,
    "POST /v1/agents/{name}/chat/stream": Right.COMMAND,
    "POST /mcp": Right.ACT,
    "POST /v1/chat/completions": BY_PROTOCOL,
    "POST /v1/agents/{name}/files": BY_PROTOCOL,
    "POST /v1/files": BY_PROTOCOL,
    "DELETE /v1/files/{id}": BY_PROTOCOL,
    "GET /v1/files/{id}/content": BY_PROTOCOL,
    "GET /v1/models": BY_PROTOCOL,
    "GET /v1/models/{name}": BY_PROTOCOL,
    "POST /v1/hooks/{token}": BY_PROTOCOL,
    "* /gateway/{path}": BY_PROTOCOL,
    "GET /v1/pod/downloads/{code}": BY_PROTOCOL,
    "GET /v1/pod/export": Right.OPERATE,
    "PUT /v1/pod/import": Right.OPERATE,
    "GET /v1/events.jsonl": Right.COMMAND,
    "* /upload": BY_PROTOCOL,
    "* /list/{key}": BY_PROTOCOL,
    "* /{name}": BY_PROTOCOL,
    "* /files/{secret}/{name}": BY_PROTOCOL,
    "GET /.well-known/openid-configuration": Right.PUBLIC,
    "OPTIONS /.well-known/openid-configuration": Right.PUBLIC,
    "GET /oidc/keys": Right.PUBLIC,
    "OPTIONS /oidc/keys": Right.PUBLIC,
    "POST /oidc/register": Right.PUBLIC,
    "OPTIONS /oidc/register": Right.PUBLIC,
    "POST /oidc/token": BY_PROTOCOL,
    "OPTIONS /oidc/token": Right.PUBLIC,
    "POST /oidc/revoke": BY_PROTOCOL,
    "OPTIONS /oidc/revoke": Right.PUBLIC,
    "GET /oidc/authorize": BY_PROTOCOL,
    "POST /oidc/authorize": BY_PROTOCOL,
    "GET /oidc/wait/{code}": BY_PROTOCOL,
    "GET /oidc/wait/{code}/status": BY_PROTOCOL,
    "GET /oidc/logout": BY_PROTOCOL,
    "POST /oidc/logout": BY_PROTOCOL,
    "* /pods/{path}": BY_PROTOCOL,
    "* /pods/.storage/{pod}": BY_PROTOCOL,
    "* /pods/.notifications/": BY_PROTOCOL,
    "* /pods/.notifications/{token}": BY_PROTOCOL,
}

OURS = {"operator", "agent", "device", "peer", "peer's agent"}
MAIL = {
    "chat": ({"text": "/status"}, OURS),  # Only from those who command is it more than filed.
    "mesh_ping": ({}, OURS),
    "tool_result": ({"status": "ok"}, OURS),
    "knowledge_link": ({"subject_urn": "urn:x", "claim": "linked"}, OURS),
    "moderation": ({"action": "warn", "target": did("ab" * 32)}, HOLDERS[Right.COMMAND]),
    "tool_invoke": ({"tool": "memory_search", "args": {"query": "x"}}, set()),
}


def credentials(world):
    return [("nobody", None), *world.keys.items(), *world.tokens.items(), ("app", world.app)]


def guarded(world):
    return [k for k in world.core.operations.handlers if k.route.right is not Right.PUBLIC]


def test_every_operation_that_is_served_is_listed_with_its_right(world):
    served = set(world.core.operations.handlers)
    assert served == set(operations())
    assert {kind.__name__ for kind in served - set(guarded(world))} == OPEN_TO_ANYONE
    assert {kind.route.right for kind in guarded(world)} == HOLDERS.keys()


@long
def test_over_http_an_operation_admits_the_holders_of_its_right_and_nobody_else(world, wire):
    for number, kind in enumerate(guarded(world)):
        for who, credential in credentials(world)[number % STRIDE :: STRIDE]:
            fits = not (kind.route.signed_only and isinstance(credential, str))
            if who in HOLDERS[kind.route.right] and fits:
                # The unknown field keeps it from taking effect.
                status, body = wire.call(kind, example(kind, unknown=1), credential)
                assert status == 400 and b"unknown field" in body, (kind, who, body)
            else:
                status, body = wire.call(kind, example(kind), credential)
                assert status in (401, 403), (kind, who, body)


def test_inside_the_box_an_operation_refuses_the_same_callers(world):
    async def walk():
        for kind in guarded(world):
            for who in world.keys.keys() - HOLDERS[kind.route.right]:
                with pytest.raises(Forbidden, match=r"may not|is banned"):
                    await world.core.operations.call(world.keys[who].pubkey, operation(kind))

    world.inside(walk())


def test_every_other_route_has_a_stated_right(world):
    routes = (route for part in world.parts.parts for route in part.routes())
    served = {re.sub(r"{(\w+):.*}", r"{\1}", f"{route.method} {route.path}") for route in routes}
    assert served == ROUTES.keys()


@pytest.mark.parametrize("route", [route for route in ROUTES if ROUTES[route] != BY_PROTOCOL])
def test_another_route_admits_those_that_are_stated_and_nobody_else(world, wire, route):
    (method, path), right = re.sub(r"{\w+}", "x", route).split(), ROUTES[route]
    body = b'{"method": "supportedmethods"}' if method == "POST" else b""
    headers = {"Content-Type": "application/nostr+json+rpc"}
    for who, credential in credentials(world):
        signs = isinstance(credential, SecretKey)
        if right == ANY_KEY:
            admitted = signs or who in ("operator", "agent", "device")
        else:
            admitted = right is Right.PUBLIC or (who in HOLDERS[right] and (signs or path != "/"))
        status, answer = wire.send(method, path, credential, body, headers)
        assert (status not in (401, 403)) == admitted and status != 500, (who, status, answer)


def test_a_new_pod_is_closed_to_all_but_its_owner_and_the_operator(world, wire):
    for who, credential in credentials(world):
        for owner in (world.operator, world.agent()):
            for method, path in (("GET", ""), ("GET", ".acl"), ("PUT", "x"), ("PUT", ".acl")):
                if who != "operator":
                    status, _ = wire.send(method, f"/pods/{owner.pubkey}/{path}", credential, b"")
                    assert status in (401, 403), (who, method, path, status)


def test_agents_are_offered_only_what_is_their_right():
    offered = {*TOOLS.values(), *CELL_CALLS.values()}
    assert {kind.route.right for kind in offered} == {Right.ACT, Right.OBSERVE}


async def test_an_mcp_tool_refuses_whoever_lacks_its_right(world):
    for name, kind in TOOLS.items():
        for who in world.tokens.keys() - HOLDERS[kind.route.right]:
            tools = Tools(partial(send_as, world.url, world.tokens[who]))
            request = types.CallToolRequestParams(name=name, arguments=example(kind))
            result = await tools.call(None, request)
            assert result.is_error, (name, who)
            assert re.search("may not|banned|paused|token", result.content[0].text), (name, who)


def test_a_cell_reaches_only_the_offered_calls_and_only_while_its_owner_may_act(world):
    def status(key, name, arguments):
        call = Call(1, name, msgspec.Raw(json.dumps(arguments)))
        return world.inside(bridge.serve(key.pubkey, call)).status

    bridge, keys = BoxCalls(world.core, world.parts.pods), world.keys
    keys = keys | {"paused agent": world.agent("paused")}
    for name, kind in CELL_CALLS.items():
        for who in keys.keys() - HOLDERS[kind.route.right]:
            assert status(keys[who], name, example(kind)) == 403, (name, who)
    for verb in ("read", "write", "list", "delete"):
        for who in keys.keys() - HOLDERS[Right.ACT]:
            assert status(keys[who], f"pod.{verb}", {"own": True, "path": "x"}) == 403, (verb, who)
    for kind in world.core.operations.handlers:
        assert status(keys["agent"], kind.__name__, example(kind)) in (400, 404), kind


def offer_mail(world, key, content, kind=14):
    """A member hands it to the relay, so that only the key that sealed it is judged."""
    agent, relay = world.agent().pubkey, Peer(world.relay, world.keys["member"])
    rumor = make_rumor(key.pubkey, kind, content, [["p", agent]])
    with relay.socket:
        return relay.offer(msgspec.to_builtins(nip59.wrap(rumor, key, agent)))


def test_every_kind_of_mail_has_stated_senders(world):
    never_from_outside = {"host", "silence"}
    unenveloped = {"record", "reaction", "deletion"}
    assert world.parts.mesh.inbox.handlers.keys() - never_from_outside == {*MAIL, *unenveloped}


@pytest.mark.parametrize("kind", [5, 7])
def test_deletions_and_reactions_are_taken_from_those_who_may_wake_the_agent(world, kind):
    taken = {who for who, key in world.keys.items() if offer_mail(world, key, "+", kind)[0]}
    assert taken - {"agent"} == HOLDERS[Right.COMMAND]  # Its own copy is only stored.


@pytest.mark.parametrize("kind", MAIL)
def test_mail_is_taken_from_its_stated_senders_and_nobody_else(world, kind):
    body, senders = MAIL[kind]
    for who, key in world.keys.items():
        letter = envelope.make(key.pubkey, world.agent().pubkey, kind, body)
        taken, reason = offer_mail(world, key, letter.encode())
        assert taken == (who in senders), (who, reason)


def test_a_work_record_is_refused_from_whoever_is_not_enrolled(world):
    for who in world.keys.keys() - (OURS - {"device"}):
        record = encode(sign(key := world.keys[who], 1, "")).decode()
        taken, reason = offer_mail(world, key, record, kind=8631)
        assert not taken and re.search("enrolled|banned", reason), (who, reason)


def test_no_tool_runs_by_mail_without_a_grant_for_it(world):
    key = world.keys["peer"]
    for name, kind in TOOLS.items():
        body = {"tool": name, "args": example(kind)}
        letter = envelope.make(key.pubkey, world.agent().pubkey, "tool_invoke", body)
        taken, reason = offer_mail(world, key, letter.encode())
        assert not taken and "no grant to run" in reason, name


async def send_as(url, token, operation):
    async with AsyncClient(url, token) as client:
        return await client(operation)
