"""The real programs, in the real sandbox, each against a stand-in for its provider.

They report to their makers, so these tests run only where loopback is the only network:

    unshare -rn sh -c 'ip link set lo up && pytest tests/agents/test_presets.py'
"""

import json
import re
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentbox.agents.runtimes.presets import PRESETS
from agentbox.api.agent_setup import ConnectAgent
from agentbox.api.agents import AddAgent, ChangeAgent, Chat
from agentbox.api.governance import ListApprovals
from agentbox.api.usage import ListUsage
from agentbox.config.agents import AgentSettings
from tests.agents import providers
from tests.agents.files.support import fetch, picture, upload
from tests.agents.mcp import support as servers
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.phone import Phone

SHELL = {
    "claude-code": 'use Bash {"command": "%s"}',
    "codex": 'use exec_command {"cmd": "%s", "sandbox_permissions": "require_escalated"}',
    "gemini": 'use run_shell_command {"command": "%s"}',
}
MODELS = {"claude-code": "claude-haiku-4-5", "codex": "gpt-6.3-astra", "gemini": "gemini-2.5-pro"}
SECRETS = {
    "claude-code": "ANTHROPIC_API_KEY",
    "codex": "OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
}
KEY = "not-a-real-key-0123"


@pytest.fixture(params=SHELL)
def preset(request):
    recipe = PRESETS[request.param]
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a network namespace that has only loopback")
    if not shutil.which(recipe.command[0]):
        pytest.skip(f"needs {recipe.install}")
    return request.param


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    def respond(request):
        if "a-wrong-key" in str(request.headers):
            return 401, {"error": {"message": "Invalid key"}}
        return providers.respond(request)

    with serving(respond) as server:
        server.RequestHandlerClass.protocol_version = "HTTP/1.1"
        providers.point_at(server.url, monkeypatch)
        yield server


def add_coder(box, preset, secret, value):
    box.cli("secret", "set", secret, stdin=value)
    box.call(AddAgent("coder", AgentSettings(preset=preset, model=MODELS[preset])))


def files_that_hold(text, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [str(path.relative_to(folder)) for path in files if text.encode() in path.read_bytes()]


def test_with_no_key_the_answer_names_the_secret_to_set(preset, box):
    box.cli("agent", "add", "coder", "--preset", preset)
    answer = box.call(Chat("coder", "hello")).text
    assert f"`agentbox secret set {SECRETS[preset]}`" in answer


def test_it_answers_has_our_tools_and_acts_only_when_approved_and_never_has_the_key(
    preset, provider, box, new_home, tmp_path
):
    def decide(order, verdict):
        asked, shown = phone.send(order), phone.told("asks for approval")
        phone.ask(verdict.format(re.search(r"/approve (\w+)", shown)[1]))
        phone.answer_to(asked)
        return shown

    add_coder(box, preset, SECRETS[preset], KEY)
    workspace, phone = box.home.workspaces / "coder", Phone(box, agent="coder")

    store = "mcp_agentbox_memory_store" if preset == "gemini" else "mcp__agentbox__memory_store"
    assert "tides" in decide(f'use {store} {{"key": "k", "value": "tides"}}', "/approve {} always")
    assert box.http("GET", "/v1/memory/k", box.agent("coder")).json()["value"] == "tides"
    assert "touch yes" in decide(SHELL[preset] % "touch yes", "/approve {}")
    decide(SHELL[preset] % "cp /proc/self/environ environment", "/approve {}")
    assert "touch no" in decide(SHELL[preset] % "touch no", "/deny {}")
    assert ((workspace / "yes").exists(), (workspace / "no").exists()) == (True, False)
    assert phone.ask("hello") == "pong"
    (*_, last) = (sent for sent in provider.requests if b"hello" in sent.body)
    assert KEY in str(last.headers)
    assert MODELS[preset] in last.path + last.body.decode()
    assert "--network" not in box.cli("agent", "logs", "coder")

    assert b"/gateway" in (workspace / "environment").read_bytes()
    box.cli("backup", tmp_path / "backup")
    new_home.cli("restore", tmp_path / "backup")
    for home in (box.home, new_home.home):
        assert files_that_hold(KEY, home.path) == [f"secrets/{SECRETS[preset]}"]

    def is_all_counted():
        asked = [sent for sent in provider.requests if sent.body and "count" not in sent.path]
        counted = sum(row.input_tokens for row in box.call(ListUsage("coder")))
        return counted == len(asked) * providers.INPUT_TOKENS

    assert eventually(is_all_counted)
    assert any(row.cost_usd for row in box.call(ListUsage("coder")))


def test_its_model_gets_a_picture_and_a_text_and_it_sends_a_file_back(preset, provider, box):
    add_coder(box, preset, SECRETS[preset], KEY)
    files = {"red.png": picture(), "parts.csv": b"bolts,412", "tool.bin": bytes(9)}
    ids = tuple(upload(box, name, data, "coder").id for name, data in files.items())
    assert box.call(Chat("coder", "hello", ids)).text == "pong"
    # Codex also sends the text alone to a second model, at a time of its own choosing.
    wanted = (b"bolts,412", b"iVBORw0KGgo", b"tool.bin")
    assert any(all(part in sent.body for part in wanted) for sent in provider.requests)

    (box.home.workspaces / "coder" / "out.txt").write_text("made")
    tool = "mcp_agentbox_file_send" if preset == "gemini" else "mcp__agentbox__file_send"
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(box.call, Chat("coder", f'use {tool} {{"path": "out.txt"}}'))
        (asked,) = eventually(lambda: box.call(ListApprovals()).approvals, 60)
        box.cli("approve", asked.code)
        assert [fetch(box, file) for file in answer.result().files] == [b"made"]


def test_a_wrong_key_and_a_spent_budget_each_end_the_turn_with_the_cure(preset, box):
    add_coder(box, preset, SECRETS[preset], "a-wrong-key-0123456")
    assert f"`agentbox secret set {SECRETS[preset]}`" in box.call(Chat("coder", "hello")).text
    box.call(ChangeAgent("coder", {"daily_budget_usd": 0}))
    assert "--daily-budget-usd" in box.call(Chat("coder", "hello")).text


@pytest.mark.parametrize("preset", ["claude-code", "codex"], indirect=True)
def test_a_subscription_passes_through_the_box_and_costs_nothing(preset, provider, box):
    box.cli("secret", "set", SECRETS[preset], stdin=KEY)
    tokens = providers.chatgpt_sign_in(time.time() + 3600)
    if preset == "codex":
        add_coder(box, preset, "CODEX_AUTH_JSON", json.dumps({"tokens": tokens}))
    else:
        add_coder(box, preset, "CLAUDE_CODE_OAUTH_TOKEN", tokens["access_token"])

    assert box.call(Chat("coder", "hello")).text == "pong"
    last = provider.requests[-1]
    assert last.headers["Authorization"] == f"Bearer {tokens['access_token']}"
    assert "oauth" in last.headers.get("anthropic-beta", "") or "backend-api" in last.path
    assert KEY not in str(last.headers)
    assert "--network" not in box.cli("agent", "logs", "coder")
    assert files_that_hold(tokens["access_token"], box.home.workspaces) == []
    assert {row.cost_usd for row in eventually(lambda: box.call(ListUsage("coder")))} == {None}


def test_a_missing_program_gives_the_command_that_installs_it(box, monkeypatch):
    box.call(AddAgent("coder", AgentSettings(preset="codex")))
    monkeypatch.setenv("PATH", "/nowhere")
    assert PRESETS["codex"].install in box.call(Chat("coder", "hello")).text


def test_an_mcp_servers_tool_asks_once_and_a_read_only_one_never(preset, box):
    def use(name):
        call = json.dumps({"name": name, "arguments": {"text": "tides"}})
        return box.call(Chat("coder", f"use {tool} {call}"))

    add_coder(box, preset, SECRETS[preset], KEY)
    servers.add(box, agent="coder")
    tool = "mcp_agentbox_tool_call" if preset == "gemini" else "mcp__agentbox__tool_call"
    answer = servers.started(use, "post__send")
    (asked,) = eventually(lambda: box.call(ListApprovals()).approvals, 60)
    box.cli("approve", asked.code)
    assert "mcp:post__send" in str(asked)
    assert answer.result(30).ok
    assert servers.started(use, "post__echo").result(30).ok


def test_it_is_given_to_an_agent_only_with_a_sign_in_that_works(preset, box):
    def connect(key, credential="key"):
        order = ConnectAgent("assistant", "", "", preset, credential, MODELS[preset], key)
        return box.call(order)

    assert "Enter a key that works" in connect("a-wrong-key-0123456").message
    assert files_that_hold("a-wrong-key-0123456", box.home.path) == []
    if preset == "codex":
        tokens = providers.chatgpt_sign_in(time.time() + 3600)
        assert connect(json.dumps({"tokens": tokens}, indent=2), "subscription").ok
    else:
        assert connect(KEY).ok
    assert box.call(Chat("assistant", "hello")).text == "pong"
