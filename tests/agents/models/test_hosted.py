import json
import socket

import pytest

from agentbox.agents.models import failures
from agentbox.api.agents import ChangeAgent, Chat
from agentbox.api.usage import ListUsage
from agentbox.errors import Invalid
from agentbox.identity.secrets import Secrets
from tests.agents.models.hosted import HOSTED, SIGNATURE
from tests.agents.models.support import pieces_of
from tests.support.http_server import serving
from tests.support.long import long

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")
KEY = "a-key-for-the-stand-in"


@pytest.fixture
def provider(request, start_box, monkeypatch):
    hosted = HOSTED[request.param]
    monkeypatch.setattr(failures, "RETRY_SECONDS", (0, 0, 0))
    monkeypatch.delenv(hosted.key_name, raising=False)

    def respond(request):
        return server.faults.pop(0) if server.faults and request.body else hosted.reply(request)

    with serving(respond) as server:
        server.hosted, server.faults = hosted, []
        server.box = start_box(
            f'[agents.assistant]\nmodel = "{hosted.model}"\nendpoint = "{server.url}{hosted.base}"'
        )
        Secrets(server.box.home).set(hosted.key_name, KEY)
        yield server


@pytest.mark.parametrize("provider", HOSTED, indirect=True)
@long
def test_a_provider_streams_uses_tools_and_is_metered(provider):
    hosted, box = provider.hosted, provider.box
    assert pieces_of(box, "When?") == (["[memory_search]", "At ", "six."], "At six.")
    first, second = provider.requests
    assert (first.path, len(first.body) < 6000) == (hosted.path, True)
    assert first.headers[hosted.key_header].endswith(KEY)
    assert SIGNATURE.encode() in second.body or not hosted.signs
    [row] = box.call(ListUsage())
    assert (row.input_tokens, row.cached_tokens, row.output_tokens) == (2000, 800, 200)
    assert row.cost_usd > 0


@pytest.mark.parametrize("provider", HOSTED, indirect=True)
def test_a_providers_errors_are_got_over_or_explained(provider):
    hosted = provider.hosted

    def answer_after(*faults, text="When?"):
        provider.faults = [hosted.error(*fault) for fault in faults]
        return provider.box.call(Chat("assistant", text)).text

    assert answer_after((429, "Slow down."), (503, "Overloaded.")) == "At six."
    assert answer_after((400, "prompt is too long"), text="word " * 5000) == "At six."
    assert "HTTP 503: Overloaded" in answer_after(*[(503, "Overloaded.")] * 4)
    assert "No such model. Check the model's name" in answer_after((404, "No such model."))
    refused = answer_after((401, f"{KEY} is not valid."))
    assert (f"secret set {hosted.key_name}" in refused, KEY in refused) == (True, False)
    Secrets(provider.box.home).remove(hosted.key_name)
    assert f"missing. Run `agentbox secret set {hosted.key_name}`" in answer_after()


@pytest.mark.parametrize("provider", ["Anthropic", "OpenRouter"], indirect=True)
def test_a_provider_that_caches_only_when_asked_is_asked(provider):
    provider.box.call(Chat("assistant", "When?"))
    assert b'"cache_control"' in provider.requests[0].body


@pytest.mark.parametrize("provider", ["OpenRouter"], indirect=True)
def test_openrouters_404_for_tools_means_going_on_without_them(provider):
    provider.faults = [provider.hosted.error(404, "No endpoints found that support tool use.")]
    assert provider.box.call(Chat("assistant", "When?")).ok
    assert "tools" not in json.loads(provider.requests[1].body)


@pytest.mark.parametrize("provider", ["Anthropic"], indirect=True)
def test_a_fallback_at_another_provider_takes_over_in_mid_turn_with_its_own_key(
    provider, monkeypatch
):
    hosted = provider.hosted
    with serving(HOSTED["OpenAI"].reply) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("OPENAI_API_KEY", "the-other-providers-key")
        provider.box.call(ChangeAgent("assistant", {"fallback_model": "openai:gpt-5"}))
        provider.box.call(Chat("assistant", "When?"))
        provider.faults = [hosted.reply(provider.requests[0]), *[hosted.error(529, "Busy.")] * 2]
        assert provider.box.call(Chat("assistant", "When?")).text == "At six."
    [request] = other.requests
    assert request.headers["Authorization"] == "Bearer the-other-providers-key"


def test_a_new_provider_is_not_given_the_old_ones_endpoint_or_key(start_box, model):
    box = start_box(model.config + 'api_key_secret = "OLD_KEY"')
    assert box.call(ChangeAgent("assistant", {"model": "qwen3:4b"})).runtime == "model qwen3:4b"
    assert "OLD_KEY" in box.home.config.read_text()
    box.call(ChangeAgent("assistant", {"model": "anthropic:claude-sonnet-4-5"}))
    assert "endpoint" not in box.home.config.read_text()
    assert "OLD_KEY" not in box.home.config.read_text()
    with pytest.raises(Invalid, match="PROVIDER:MODEL"):
        box.call(ChangeAgent("assistant", {"model": "antropic:claude"}))


def test_an_endpoint_that_asks_for_the_responses_api_is_given_it(start_box):
    hosted = HOSTED["OpenAI"]

    def respond(request):
        refusal = hosted.error(400, "Function tools are not supported here. Use /v1/responses.")
        return hosted.reply(request) if request.path == hosted.path else refusal

    with serving(respond) as server:
        box = start_box(f'[agents.assistant]\nendpoint = "{server.url}/v1"\nmodel = "gpt-5"')
        assert box.call(Chat("assistant", "When?")).text == "At six."


def test_a_server_that_is_down_is_named(start_box):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unserved.getsockname()[1]}"
        box = start_box(f'[agents.assistant]\nendpoint = "{url}"\nmodel = "ollama:smol"')
        answer = box.call(Chat("assistant", "hi")).text
    assert f"the connection to {url}/v1 failed" in answer
    assert "Check that it is running" in answer


NO_CREDIT = "Your credit balance is too low to access the Anthropic API."
BAD_KEY = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}


@pytest.mark.parametrize(
    ("provider", "status", "fields", "cure"),
    [
        ("OpenAI", 429, {"code": "insufficient_quota"}, "Add credit"),
        ("Anthropic", 400, {"message": NO_CREDIT}, "Add credit"),
        ("OpenRouter", 402, {}, "Add credit"),
        ("Gemini", 400, {"details": [BAD_KEY]}, "secret set GEMINI_API_KEY"),
    ],
    indirect=["provider"],
)
def test_a_fault_of_the_account_comes_with_its_cure_at_once(provider, status, fields, cure):
    fault = provider.hosted.error(status, "No.")
    fault[1]["error"] |= fields
    provider.faults = [fault]
    assert cure in provider.box.call(Chat("assistant", "When?")).text
