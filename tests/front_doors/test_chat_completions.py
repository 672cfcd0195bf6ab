"""Through OpenAI's own client."""

import sys

import openai
import pytest

from agentbox.api.access import CreateToken, ListGrants, RevokeToken
from agentbox.api.agents import AddAgent, Chat, GetConversation, ListAgents, ListRuns
from agentbox.config.agents import AgentSettings
from agentbox.errors import Forbidden
from agentbox.identity.rights import Role
from tests.support.box import eventually


def client(box, token=None):
    return openai.OpenAI(base_url=f"{box.url}/v1", api_key=token or box.chat_token.token)


def ask(box, text, **options):
    messages = [{"role": "user", "content": text}]
    return client(box).chat.completions.create(model="assistant", messages=messages, **options)


def test_a_chat_token_lists_and_reaches_only_its_own_agent(speaker):
    speaker.call(AddAgent("other"))
    assert [model.id for model in client(speaker).models.list()] == ["assistant"]
    assert client(speaker).models.retrieve("assistant").owned_by == "agentbox"
    with pytest.raises(openai.NotFoundError, match="Choose from: assistant"):
        client(speaker).chat.completions.create(
            model="other", messages=[{"role": "user", "content": "hi"}]
        )
    with pytest.raises(Forbidden):
        speaker.call(ListAgents(), speaker.chat_token.token)


def test_the_clients_messages_are_the_whole_context(box):
    echo = (sys.executable, "-c", "import sys; print(sys.stdin.read())")
    box.call(AddAgent("assistant", AgentSettings(command=echo, instructions="Be kind.")))
    box.call(Chat("assistant", "the operator's own words"))
    token = box.cli("token", "create", "assistant", "--chat").strip()
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "My name is Ada."}]},
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": "/note who am I?"},
    ]
    reply = client(box, token).chat.completions.create(model="Assistant", messages=messages)
    given = reply.choices[0].message.content.split("\n\n")
    assert "It is now" in given.pop(-3)
    assert given == [
        "Be kind.",
        "Be brief.",
        "The conversation so far:",
        "user: My name is Ada.",
        "assistant: Hello.",
        "The new message:",
        "/note who am I?",
    ]
    assert len(box.call(GetConversation("assistant"))) == 2


def test_text_streams_before_the_turn_has_ended_and_adds_up_to_the_answer(speaker):
    messages = [{"role": "user", "content": " The tide \nwait\nturns"}]
    with client(speaker).chat.completions.stream(
        model="assistant", messages=messages, stream_options={"include_usage": True}
    ) as stream:
        assert next(e for e in stream if e.type == "content.delta").delta == "The tide"
        speaker.go()
        final = stream.get_final_completion()
    choice = final.choices[0]
    assert (choice.message.role, choice.message.content) == ("assistant", "The tide turns")
    assert (choice.finish_reason, final.usage.total_tokens) == ("stop", 0)


@pytest.mark.parametrize("text", ["fail", "Half of it. \nfail"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_turn_is_an_error_and_is_not_repeated(speaker, text, stream):
    with pytest.raises(openai.APIError, match="exited with code 3"):
        list(ask(speaker, text, stream=stream))
    assert len(speaker.cli_json("pod", "ls", "/sessions/assistant/")) == 1


def test_closing_the_connection_stops_the_turn(speaker):
    with ask(speaker, "One. \nwait", stream=True) as chunks:
        next(chunks)
        assert speaker.call(ListRuns()).count == 1
    eventually(lambda: speaker.call(ListRuns()).count == 0)


def test_revoking_the_token_ends_its_turn_and_all_that_it_had(speaker):
    chunks = ask(speaker, "One. \nwait", stream=True)
    next(chunks)
    speaker.call(RevokeToken(speaker.chat_token.id))
    with pytest.raises(openai.APIError, match="Stopped"):
        list(chunks)
    with pytest.raises(openai.AuthenticationError):
        ask(speaker, "again")
    assert speaker.call(ListGrants(Role.CALLER)) == []


def test_an_agents_own_token_is_told_which_one_to_use(box):
    with pytest.raises(openai.PermissionDeniedError, match="--chat"):
        client(box, box.call(CreateToken("assistant")).token).models.list()


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"n": 2}, "Leave `n` out"),
        ({"tool_choice": "required"}, "Drop `tool_choice`"),
        ({"response_format": {"type": "json_object"}}, "Drop `response_format`"),
        ({"messages": []}, "must be a user's"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "Send text"),
    ],
)
def test_what_an_agent_cannot_honour_is_refused_with_the_cure(speaker, options, cure):
    with pytest.raises(openai.BadRequestError, match=cure):
        ask(speaker, "hi", extra_body=options)
