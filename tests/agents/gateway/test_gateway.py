"""What the box passes on between a program and its provider."""

import gzip
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from agentbox.agents.gateway.apis import model_asked
from agentbox.api.agents import ChangeAgent, PauseAgent
from agentbox.api.usage import ListUsage
from agentbox.identity.secrets import Secrets
from tests.agents.providers import INPUT_TOKENS, OUTPUT_TOKENS, chatgpt_sign_in
from tests.support.box import eventually

KEY = "not-a-real-key-0123"
MESSAGE = json.dumps({"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": "hi"}]})
RESPONSE = json.dumps({"model": "gpt-5", "input": [{"content": []}]})


@pytest.fixture
def token(start):
    return start({"ANTHROPIC_API_KEY": KEY}, preset="claude-code")["ANTHROPIC_API_KEY"]


def ask(box, token, path="/v1/messages", method="POST", body=MESSAGE, **headers):
    return box.http(method, f"/gateway{path}", None, body, {"x-api-key": token, **headers})


def usage(box):
    return eventually(lambda: box.call(ListUsage()))


@contextmanager
def by_hand(monkeypatch, variable):
    """A listener in the place of a provider or a proxy, which the test reads and writes itself."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(20)
        monkeypatch.setenv(variable, f"http://127.0.0.1:{listener.getsockname()[1]}")
        yield listener, pool


def test_the_box_swaps_the_token_for_the_key_and_counts_the_reply(box, provider, token):
    path = f"/v1/messages?beta=true&key={token}"
    reply = ask(box, token, path, **{"anthropic-beta": "a,b", "X-HTTP-Method-Override": "DELETE"})

    (sent,) = provider.requests
    assert (sent.path, sent.body) == ("/v1/messages?beta=true", MESSAGE.encode())
    assert (sent.headers["x-api-key"], sent.headers["anthropic-beta"]) == (KEY, "a,b")
    assert token not in str(sent.headers)
    assert "X-HTTP-Method-Override" not in sent.headers
    assert "pong" in reply.text
    (row,) = usage(box)
    assert (row.agent, row.input_tokens, row.output_tokens) == (
        "coder",
        INPUT_TOKENS,
        OUTPUT_TOKENS,
    )
    assert row.cost_usd > 0


def test_only_model_routes_are_passed_on(box, provider, token):
    for line in (
        "POST /v1/files",
        "GET /v1/files",
        "POST /v1/messages/batches",
        "GET /v1/organizations/api_keys",
        "POST /api/oauth/claude_cli/create_api_key",
        "DELETE /v1/models/claude",
        "GET /v1/models/%2E%2E",
        "GET /v1/models/a%2F..%2F..%2Ffiles",
        "GET /v1/models/a%252F..%252Ffiles",
        "POST /v1/messages%0A",
        "POST /v1/responses",
    ):
        method, path = line.split()
        assert ask(box, token, path, method).status_code in (403, 404), line
    assert provider.requests == []


def test_a_token_opens_only_the_gateway_and_only_while_its_program_runs(box, provider, token):
    assert box.http("GET", "/v1/agents", headers={"Authorization": f"Bearer {token}"}).is_error
    for other in ("", KEY, box.cli_json("token", "create", "coder")["token"]):
        assert ask(box, other).status_code == 401
    box.call(PauseAgent("coder"))
    assert ask(box, token).status_code == 401
    assert provider.requests == []


def test_an_error_comes_back_whole_but_for_the_key_and_costs_nothing(box, provider, token):
    error = gzip.compress(json.dumps({"error": {"message": f"Slow down, {KEY}"}}).encode())
    limits = {"retry-after": "7", "anthropic-ratelimit-tokens-remaining": "0"}
    provider.script.append((429, error, {**limits, "Content-Encoding": "gzip", "x-echo": KEY}))

    reply = ask(box, token)
    assert (reply.status_code, reply.json()) == (429, {"error": {"message": "Slow down, [SECRET]"}})
    assert limits.items() <= dict(reply.headers).items()
    assert reply.headers["x-echo"] == "[SECRET]"
    ask(box, token)
    assert usage(box)[0].input_tokens == INPUT_TOKENS


def test_a_redirect_is_not_followed(box, provider, token):
    provider.script.append((307, {}, {"Location": f"{provider.url}/elsewhere"}))
    assert "redirects" in ask(box, token).json()["error"]["message"]
    assert len(provider.requests) == 1


def test_each_event_arrives_before_the_next_is_sent_and_a_cut_reply_is_counted(
    box, token, monkeypatch
):
    event = b'data: {"message": {"model": "m", "usage": {"input_tokens": 55}}}\n\n'
    with by_hand(monkeypatch, "ANTHROPIC_BASE_URL") as (listener, pool), httpx.Client() as client:
        url = f"{box.url}/gateway/v1/messages"
        request = client.build_request("POST", url, headers={"x-api-key": token})
        asked = pool.submit(client.send, request, stream=True)
        with listener.accept()[0] as upstream:
            upstream.recv(65536)
            upstream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + event)
            pieces = asked.result().iter_raw()
            assert next(pieces) == event
        with pytest.raises(httpx.TransportError):
            next(pieces)
    assert usage(box)[0].input_tokens == 55


def test_the_box_reaches_the_provider_through_its_own_https_proxy(box, token, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://provider.invalid")
    with by_hand(monkeypatch, "HTTPS_PROXY") as (listener, pool):
        asked = pool.submit(ask, box, token)
        with listener.accept()[0] as proxy:
            head = proxy.recv(65536).decode()
            proxy.sendall(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")
        assert head.startswith("CONNECT provider.invalid:443 ")
        assert KEY not in head + asked.result().text
        assert "provider.invalid cannot be reached" in asked.result().text


def test_at_the_budget_the_provider_is_asked_no_more(box, provider, token):
    box.call(ChangeAgent("coder", {"daily_budget_usd": 0.0001}))
    assert ask(box, token).status_code == 200
    assert "--daily-budget-usd" in ask(box, token).json()["error"]["message"]
    assert len(provider.requests) == 1


def test_a_new_key_applies_at_once_and_so_does_its_removal(box, provider, token):
    Secrets(box.home).set("ANTHROPIC_API_KEY", "the-next-key-0123456")
    ask(box, token)
    Secrets(box.home).remove("ANTHROPIC_API_KEY")
    assert "agentbox secret set ANTHROPIC_API_KEY" in ask(box, token).text
    assert [sent.headers["x-api-key"] for sent in provider.requests] == ["the-next-key-0123456"]


@pytest.mark.parametrize(
    ("model", "host", "path", "key"),
    [
        ("anthropic/m", "ANTHROPIC_HOST", "/v1/messages", KEY),
        ("openai/m", "OPENAI_HOST", "/v1/chat/completions", f"Bearer {KEY}"),
        ("ollama/m", "OLLAMA_HOST", "/v1/chat/completions", None),
    ],
)
def test_goose_reaches_its_provider_by_the_variables_that_it_reads(
    provider, start, model, host, path, key
):
    env = start({"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}, preset="goose", model=model)
    token = env.get(host.replace("HOST", "API_KEY"))
    provider.script.append((200, {}))
    reply = httpx.post(env[host] + path, headers={"x-api-key": token} if token else {})

    (sent,) = provider.requests
    assert (reply.status_code, sent.path) == (200, path)
    assert (sent.headers["x-api-key"] or sent.headers["Authorization"]) == key
    assert KEY not in str(env)


def test_a_chatgpt_sign_in_is_renewed_once_and_kept(box, provider, start):
    old = json.dumps({"OPENAI_API_KEY": None, "tokens": chatgpt_sign_in(time.time())})
    token = start({"CODEX_AUTH_JSON": old}, preset="codex")["AGENTBOX_GATEWAY_TOKEN"]
    new = chatgpt_sign_in(time.time() + 3600, "the-next-refresh-token")
    provider.script.append((200, new | {"account_id": None}))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: ask(box, token, "/v1/responses", body=RESPONSE), range(3)))

    renewal, *asked = provider.requests
    assert json.loads(renewal.body)["refresh_token"] == "refresh-token-0123456"
    assert [
        (sent.path, sent.headers["Authorization"], sent.headers["ChatGPT-Account-ID"])
        for sent in asked
    ] == [("/backend-api/codex/responses", f"Bearer {new['access_token']}", "acct-1")] * 3
    assert json.loads(Secrets(box.home).get("CODEX_AUTH_JSON")) == {"tokens": new}
    assert usage(box)[0].cost_usd is None

    for broken in (old, "{"):
        Secrets(box.home).set("CODEX_AUTH_JSON", broken)
        provider.script[:] = [(401, {})]
        assert "codex-acp cli login" in ask(box, token, "/v1/responses", body=RESPONSE).text


def test_a_reply_that_names_no_model_is_priced_as_the_one_asked_for(box, provider, token):
    provider.script = [(200, {"usage": {"input_tokens": 1000, "output_tokens": 10}})]
    ask(box, token)
    (row,) = usage(box)
    assert (row.model, row.cost_usd > 0) == ("claude-haiku-4-5", True)
    assert model_asked("/v1beta/models/gemini-2.5-pro:generateContent", b"{}") == "gemini-2.5-pro"
