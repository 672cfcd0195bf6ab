"""From a box with no model to a first answer, with no terminal."""

import os
import re
import shutil
import socket

import pytest

from agentbox.api.agent_setup import GetAgent
from agentbox.api.agents import Chat
from agentbox.api.console import CreateSignInLink
from agentbox.api.secrets import ListSecrets
from tests.agents.models.test_real_servers import LLAMA, servers  # noqa: F401
from tests.agents.test_setup import KEY, WRONG_KEY, holders_of, provider  # noqa: F401
from tests.support.http_server import serving
from tests.support.long import long

pytestmark = [long, pytest.mark.usefixtures("provider")]
STORED = "JSON.stringify([{...localStorage}, {...sessionStorage}, location.href, history.state])"


def use(page):
    return page.get_by_role("button", name="Test and use")


def runtime(box):
    return box.call(GetAgent("assistant")).agent.runtime


def test_a_new_user_attaches_a_provider_and_chats_and_the_key_is_kept_nowhere_else(box, console):
    page = console.page
    page.goto(box.call(CreateSignInLink()).url)
    assert console.sees("Welcome to agentbox")
    console.check("welcome-choices")
    console.press(page.get_by_role("link", name="Anthropic"))
    page.get_by_label("API key").fill(WRONG_KEY)
    assert console.sees("refused the API key")
    page.get_by_label("Model").fill("claude-haiku-4-5")
    page.keyboard.press("Enter")
    assert console.sees("Check the key, and enter it again")
    assert (runtime(box), box.call(ListSecrets())) == ("built-in", [])
    console.check("welcome-refused")

    page.get_by_label("API key").fill(KEY)
    assert console.sees("It has 2 models")
    assert "-key-" not in page.evaluate(STORED)
    console.check("welcome-form")
    console.press(use(page))
    assert console.sees("claude-haiku-4-5 answers, with tools")
    assert KEY not in page.content() + page.evaluate(STORED)
    assert holders_of(KEY, box) == ["ANTHROPIC_API_KEY"]
    console.check("welcome-ready")

    console.press(page.get_by_role("link", name="Start chatting"))
    page.get_by_role("textbox").first.fill("hello")
    page.get_by_role("button", name="Send").click()
    assert console.sees("pong")


def test_a_local_server_that_is_down_or_empty_says_so_and_is_asked_again(box, desktop, monkeypatch):
    answers = [(500, {}), (200, {"data": None}), (200, {"data": [{"id": "llama3.2:3b"}]})]
    with serving(lambda _: answers.pop(0)) as ollama:
        monkeypatch.setenv("OLLAMA_BASE_URL", ollama.url)
        page = desktop.sign_in(box, "welcome?provider=ollama")
        for words in ("answered HTTP 500", "has no model yet"):
            assert desktop.sees(words)
            page.get_by_role("button", name="Look again").click()
        assert desktop.sees("It has 1 model")
        assert page.get_by_label("Model").input_value() == "llama3.2:3b"


def test_a_coding_agent_that_is_not_installed_says_how_to_get_it(box, desktop, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    page = desktop.sign_in(box, "welcome")
    page.get_by_role("link", name=re.compile("Codex.*Not installed")).click()
    assert desktop.sees("npm install -g @agentclientprotocol/codex-acp")
    desktop.check("welcome-install")


@pytest.mark.timeout(600)
def test_the_real_claude_code_is_tested_with_its_key(box, desktop):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a network namespace that has only loopback")
    if not shutil.which("claude-agent-acp"):
        pytest.skip("needs npm install -g @agentclientprotocol/claude-agent-acp")
    page = desktop.sign_in(box, "welcome")
    page.set_default_timeout(130_000)
    page.get_by_role("link", name=re.compile("Claude Code.*Installed")).click()
    desktop.check("welcome-preset")
    page.get_by_label("An API key, billed by use").check()
    for key, words in ((WRONG_KEY, "Enter a key that works"), (KEY, "starts, and answers")):
        page.get_by_label("API key", exact=True).fill(key)
        use(page).click()
        assert desktop.sees(words)
    assert box.call(Chat("assistant", "hello")).text == "pong"
    assert (holders_of(KEY, box), holders_of(WRONG_KEY, box)) == (["ANTHROPIC_API_KEY"], [])


@pytest.mark.timeout(600)
@pytest.mark.parametrize("choice", ["Ollama", "Another server"])
def test_a_real_server_lists_its_model_and_passes_the_test(servers, box, desktop, choice):  # noqa: F811
    page = desktop.sign_in(box, "welcome")
    page.set_default_timeout(130_000)
    page.get_by_role("link", name=choice).click()
    if choice != "Ollama":
        page.get_by_label("Address").fill(LLAMA.removeprefix("http://"))
        page.keyboard.press("Tab")
    assert desktop.sees("It has 1 model")
    use(page).click()
    assert desktop.sees(re.compile("smol.* answers, with tools"))
