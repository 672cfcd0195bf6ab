"""Giving an agent a model, with its key, through the operations that the console uses."""

import json

import pytest

from agentbox.api.agent_setup import ConnectAgent, GetAgent, ListProviderModels, ListRuntimes
from agentbox.api.agents import AddAgent, ChangeAgent, Chat
from agentbox.api.secrets import ListSecrets, SetSecret
from agentbox.errors import Invalid, Unavailable
from agentbox.identity.secrets import Secrets
from tests.agents import providers
from tests.agents.models.support import chat_stream
from tests.support.http_server import serving
from tests.support.long import long

KEY, WRONG_KEY = "a-right-key-0123456", "a-wrong-key-0123456"


def as_providers_do(request):
    """Each provider's list of models and its answers, for the right key only."""
    sent = request.headers
    if KEY not in str(sent):
        if "x-goog-api-key" in sent:
            return 400, {"error": {"message": "API key not valid", "status": "API_KEY_INVALID"}}
        return 401, {"error": {"message": f"Incorrect API key provided: {sent['Authorization']}"}}
    if request.path.startswith("/v1beta/models?"):
        chat = {"name": "models/gemini-2.5-pro", "supportedGenerationMethods": ["generateContent"]}
        return 200, {"models": [chat, {"name": "models/aqa", "supportedGenerationMethods": []}]}
    if request.path.startswith("/v1/models"):
        dates = {"old": 1, "text-embedding-3": 2, "new": 3}
        return 200, {"data": [{"id": name, "created": at} for name, at in dates.items()]}
    if request.path.endswith("/chat/completions"):
        is_known = json.loads(request.body)["model"] in ("old", "new")
        return chat_stream("pong") if is_known else (404, {"error": "no such model"})
    return providers.respond(request)


@pytest.fixture
def provider(monkeypatch):
    with serving(as_providers_do) as server:
        providers.point_at(server.url, monkeypatch)
        yield server


def holders_of(text, box):
    files = (path for path in box.home.path.rglob("*") if path.is_file())
    return [path.name for path in files if text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "models"),
    [("anthropic", ["new", "old"]), ("openai", ["new", "old"]), ("gemini", ["gemini-2.5-pro"])],
)
def test_a_provider_lists_its_chat_models_for_a_key_that_is_not_stored(box, provider, name, models):
    with pytest.raises(Invalid, match="needs an API key"):
        box.call(ListProviderModels(name))
    with pytest.raises(Unavailable, match="refused the API key"):
        box.call(ListProviderModels(name, key=WRONG_KEY))
    assert box.call(ListProviderModels(name, key=f"\ufeff {KEY}\r\n")) == models
    assert box.call(ListSecrets()) == []


def test_a_server_is_found_however_its_address_is_typed(box, provider):
    bare = provider.url.removeprefix("http://")
    for typed in (bare, f" {provider.url}/ ", f"{bare}/v1", f"{provider.url}/v1/chat/completions"):
        assert box.call(ListProviderModels(endpoint=typed, key=KEY)) == ["new", "old"]
    with pytest.raises(Unavailable, match="needs an API key"):
        box.call(ListProviderModels(endpoint=bare))


@long
def test_a_model_and_its_key_are_kept_only_once_it_has_answered(box, provider):
    def connect(model, key):
        return box.call(ConnectAgent("assistant", endpoint=provider.url, model=model, key=key))

    for model, key, cure in (
        ("new", "", "Enter its API key"),
        ("new", WRONG_KEY, "Check the key, and enter it again"),
        ("absent", KEY, "Check the model's name"),
    ):
        found = connect(model, key)
        assert not found.ok and cure in found.message
        assert "`agentbox" not in found.message and WRONG_KEY not in found.message
        assert box.call(GetAgent("assistant")).agent.runtime == "built-in"
    assert holders_of(KEY, box) == holders_of(WRONG_KEY, box) == []

    assert connect("new", KEY).ok
    assert not connect("new", WRONG_KEY).ok
    assert connect("old", "").ok
    assert box.call(Chat("assistant", "hello")).text == "pong"
    assert holders_of(KEY, box) == ["ASSISTANT_MODEL_KEY"]


@long
def test_a_servers_key_goes_to_no_other_server(box, provider):
    assert box.call(ConnectAgent("assistant", endpoint=provider.url, model="new", key=KEY)).ok
    with serving(lambda _: chat_stream("pong")) as other:
        assert box.call(ConnectAgent("assistant", endpoint=other.url, model="new")).ok
        for name, url, key in (("a-b", other.url, "its-own"), ("a_b", provider.url, KEY)):
            box.call(AddAgent(name))
            assert box.call(ConnectAgent(name, endpoint=url, model="new", key=key)).ok
        assert box.call(Chat("a-b", "hello")).text == "pong"
        assert other.requests and not [one for one in other.requests if KEY in str(one.headers)]


@long
def test_a_provider_by_name_keeps_its_key_under_the_usual_name(box, provider):
    assert box.call(ConnectAgent("assistant", "anthropic", model="claude-haiku-4-5", key=KEY)).ok
    assert box.call(GetAgent("assistant")).settings["model"] == "anthropic:claude-haiku-4-5"
    assert [one.name for one in box.call(ListRuntimes()).providers if one.has_key] == ["anthropic"]
    assert box.cli_json("agent", "models", "anthropic") == ["new", "old"]
    assert "ANTHROPIC_API_KEY is set" in box.cli("agent", "runtimes")
    assert "anthropic:claude-haiku-4-5" in box.cli("agent", "show", "assistant")


def test_a_stored_secret_is_in_its_own_file_and_in_no_answer(box):
    assert box.call(SetSecret(" my_key ", KEY)).name == "MY_KEY"
    assert (box.call(ListSecrets()), Secrets(box.home).get("MY_KEY")) == (["MY_KEY"], KEY)
    assert holders_of(KEY, box) == ["MY_KEY"]


def test_a_command_line_may_be_given_as_it_is_typed(box):
    box.call(ChangeAgent("assistant", {"command": "echo 'a b' pyproject.toml"}))
    assert box.call(GetAgent("assistant")).settings["command"] == ["echo", "a b", "pyproject.toml"]
