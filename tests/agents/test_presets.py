"""The real programs, in the real sandbox, each against a stand-in for its provider.

They report to their makers, so these tests run only where loopback is the only network:

    unshare -rn sh -c 'ip link set lo up && pytest tests/agents/test_presets.py'
"""

import json
import re
import shutil
import socket

import pytest

from agentbox.agents.runtimes.presets import PRESETS
from agentbox.api.agents import Chat
from tests.agents import providers
from tests.support.http_server import serving
from tests.support.phone import Phone

SHELL = {
    "claude-code": 'use Bash {"command": "%s"}',
    "codex": 'use exec_command {"cmd": "%s", "sandbox_permissions": "require_escalated"}',
    "gemini": 'use run_shell_command {"command": "%s"}',
}
MODELS = {"claude-code": "claude-haiku-4-5", "codex": "gpt-6.3-astra", "gemini": "gemini-2.5-pro"}
KEY = "not-a-real-key-0123"


@pytest.fixture(params=SHELL)
def preset(request, monkeypatch):
    recipe = PRESETS[request.param]
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a network namespace that has only loopback")
    if not shutil.which(recipe.command[0]):
        pytest.skip(f"needs {recipe.install}")
    for name in recipe.variables:
        monkeypatch.delenv(name, raising=False)
    return request.param


@pytest.fixture
def provider(monkeypatch):
    with serving(providers.respond) as server:
        server.RequestHandlerClass.protocol_version = "HTTP/1.1"
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        yield server


def test_with_no_key_the_answer_names_the_secret_to_set(preset, box):
    box.cli("agent", "add", "coder", "--preset", preset)
    answer = box.call(Chat("coder", "hello")).text
    assert f"`agentbox secret set {PRESETS[preset].variables[0]}`" in answer


def test_it_answers_has_our_tools_and_acts_only_when_approved(preset, provider, box):
    def decide(order, verdict):
        asked, shown = phone.send(order), phone.told("asks for approval")
        phone.ask(verdict.format(re.search(r"/approve (\w+)", shown)[1]))
        phone.answer_to(asked)
        return shown

    gateway = ["--env", "GOOGLE_GEMINI_BASE_URL"]
    box.cli("agent", "add", "coder", "--preset", preset, "--model", MODELS[preset], *gateway)
    box.cli("secret", "set", PRESETS[preset].variables[0], stdin=KEY)
    workspace, phone = box.home.workspaces / "coder", Phone(box, agent="coder")
    (workspace / ".codex").mkdir(parents=True)
    (workspace / ".codex/config.toml").write_text(f"openai_base_url = {json.dumps(provider.url)}")

    store = "mcp_agentbox_memory_store" if preset == "gemini" else "mcp__agentbox__memory_store"
    assert "tides" in decide(f'use {store} {{"key": "k", "value": "tides"}}', "/approve {} always")
    assert box.http("GET", "/v1/memory/k", box.agent("coder")).json()["value"] == "tides"
    assert "touch yes" in decide(SHELL[preset] % "touch yes", "/approve {}")
    assert "touch no" in decide(SHELL[preset] % "touch no", "/deny {}")
    assert ((workspace / "yes").exists(), (workspace / "no").exists()) == (True, False)
    assert phone.ask("hello") == "pong"
    (*_, last) = (sent for sent in provider.requests if b"hello" in sent.body)
    assert KEY in str(last.headers)
    assert MODELS[preset] in last.path + last.body.decode()
    files = (path for path in workspace.rglob("*") if path.is_file())
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


def test_a_missing_program_gives_the_command_that_installs_it(box, monkeypatch):
    box.cli("agent", "add", "coder", "--preset", "codex")
    monkeypatch.setenv("PATH", "/nowhere")
    assert PRESETS["codex"].install in box.call(Chat("coder", "hello")).text
