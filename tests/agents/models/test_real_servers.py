"""The real llama-server and Ollama, with a model too small for its words to be judged.

Ollama reports to its maker, so these run only where loopback is the only network. `.ci/models`
fills the folder that AGENTBOX_LLM names:

    unshare -rn sh -c 'ip link set lo up && pytest -n0 tests/agents/models/test_real_servers.py'
"""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from agentbox.api import harness_tools
from agentbox.api.agents import ChangeAgent, Chat
from agentbox.api.usage import ListUsage
from tests.agents.files.support import picture, send
from tests.agents.models.support import pieces_of
from tests.support.box import eventually

pytestmark = pytest.mark.timeout(600)
TEMPLATES = Path(__file__).with_name("templates")
LLAMA, OLLAMA = "http://127.0.0.1:8080", "http://127.0.0.1:11434"
WINDOW = 4096
OPTIONS = {
    "llama-server": ("--endpoint", f"{LLAMA}/v1", "--model", "any"),
    "Ollama": ("--model", "ollama:smol"),
    "Ollama as an endpoint": ("--endpoint", f"{OLLAMA}/v1", "--model", "smol"),
}


@contextmanager
def running(command, ready_at, **variables):
    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(ready_at, trust_env=False).is_success

    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            eventually(is_ready, 120)
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a network namespace that has only loopback")
    if not os.environ.get("AGENTBOX_LLM"):
        pytest.skip("set AGENTBOX_LLM to the folder that .ci/models fills")
    llm = Path(os.environ["AGENTBOX_LLM"])
    llama = [llm / "bin/llama-server", "-m", llm / "model/smol.gguf", "--port", "8080"]
    llama += ["--chat-template-file", TEMPLATES / "tools.jinja", "--temp", "0", "-n", "32"]
    llama += ["--ctx-size", str(WINDOW), "--threads", "1"]
    with (
        running(llama, f"{LLAMA}/health"),
        running(
            [llm / "ollama/bin/ollama", "serve"],
            OLLAMA,
            HOME=str(tmp_path_factory.mktemp("ollama")),
            OLLAMA_MODELS=str(llm / "model/ollama"),
            OLLAMA_NO_CLOUD="1",
        ),
    ):
        yield


@pytest.mark.parametrize("server", OPTIONS)
def test_a_real_server_takes_the_tools_and_a_prompt_that_fits_its_window(
    servers, start_box, server
):
    box = start_box()
    assert "answers, with tools" in box.cli("agent", "add", "assistant", *OPTIONS[server])
    pieces, answer = pieces_of(box, "hi")
    assert len(pieces) > 1
    assert "".join(pieces).strip() == answer
    table = "".join(f"Row {number} holds {number * 7919}.\n" for number in range(900))
    assert box.call(Chat("assistant", f"{table}What is in these rows?")).ok
    log = box.cli("agent", "logs", "assistant")
    assert ("leaving out" in log, "HTTP" in log) == (True, False)
    *_, last = box.call(ListUsage(by_turn=True))
    assert WINDOW / 2 < last.input_tokens < WINDOW - 256
    assert last.cost_usd is None


@pytest.mark.parametrize("server", OPTIONS)
def test_a_real_server_with_no_vision_answers_and_the_user_is_told(servers, start_box, server):
    box = start_box()
    box.cli("agent", "add", "assistant", *OPTIONS[server], "--no-check")
    box.call(ChangeAgent("assistant", {"tools": False}))
    answer = send(box, "What is this?", {"red.png": picture()})
    assert answer.text.endswith("(The model did not see red.png: it takes no pictures.)")
    assert box.call(Chat("assistant", "Never mind.")).ok


def test_llama_server_makes_a_grammar_of_every_tools_schema(servers):
    tools = [
        {
            "type": "function",
            "function": {"name": name, "parameters": harness_tools.input_schema(kind)},
        }
        for name, kind in harness_tools.TOOLS.items()
    ]
    for half in (tools[::2], tools[1::2]):  # All at once would not fit the window.
        asked = {"messages": [{"role": "user", "content": "hi"}], "tools": half, "max_tokens": 1}
        reply = httpx.post(f"{LLAMA}/v1/chat/completions", json=asked, trust_env=False, timeout=300)
        assert reply.status_code == 200, reply.text
