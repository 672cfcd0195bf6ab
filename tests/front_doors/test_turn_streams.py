import subprocess

import httpx
import pytest

from agentbox.api.access import RevokeToken
from agentbox.api.agents import Answer, Chat, GetRun, StartRun
from agentbox.api.turns import AnswerText
from agentbox.client import Client
from agentbox.client.aio import AsyncClient
from agentbox.errors import Forbidden, NotFound, Unavailable
from tests.console.test_sign_in import Browser
from tests.support.long import long

MESSAGE = "The tide \nwait\nturns."


def test_the_blocking_client_gets_text_before_the_turn_has_ended(speaker):
    events = Client(speaker.url, speaker.operator).stream(Chat("assistant", MESSAGE))
    assert next(events) == AnswerText("The tide ")
    speaker.go()
    *pieces, answer = events
    assert pieces == [AnswerText("turns.")]
    assert (answer.text, answer.ok) == ("The tide turns.", True)


async def test_the_asyncio_client_follows_a_run_that_was_started_earlier(speaker):
    run = speaker.call(StartRun("assistant", MESSAGE))
    async with AsyncClient(speaker.url, speaker.operator) as client:
        events = client.stream(GetRun(run.task_id))
        assert await anext(events) == AnswerText("The tide ")
        speaker.go()
        assert [event async for event in events][-1].text == "The tide turns."
        with pytest.raises(NotFound):
            await anext(client.stream(Chat("nobody", "hi")))


def test_the_command_prints_text_as_it_comes_and_nothing_twice(speaker):
    command = [*speaker.command, "chat", MESSAGE]
    with subprocess.Popen(command, env=speaker.environment, stdout=subprocess.PIPE) as chat:
        assert chat.stdout.read(8) == b"The tide"
        speaker.go()
        assert chat.stdout.read() == b" turns.\n"
    assert chat.returncode == 0


def test_a_secret_that_is_split_across_pieces_never_leaves(speaker):
    speaker.cli("secret", "set", "PASSWORD", stdin="correct horse battery")
    message = "It is cor|rect \nwait\nhorse battery, I think."
    events = Client(speaker.url, speaker.operator).stream(Chat("assistant", message))
    assert next(events) == AnswerText("It is ")
    speaker.go()
    [answer] = events
    assert isinstance(answer, Answer)
    assert not answer.ok
    assert "privacy filter" in answer.text


def test_a_stream_that_breaks_off_is_an_error(speaker):
    events = Client(speaker.url, speaker.operator).stream(Chat("assistant", MESSAGE))
    next(events)
    speaker.stop()
    with pytest.raises(Unavailable):
        list(events)


def test_a_chat_token_cannot_reach_the_operators_conversation(speaker):
    with pytest.raises(Forbidden):
        next(Client(speaker.url, speaker.chat_token.token).stream(Chat("assistant", "/status")))


@long
@pytest.mark.parametrize("is_earlier", [False, True])
def test_a_stream_ends_when_its_browser_signs_out(speaker, is_earlier):
    browser = Browser(speaker)
    method, path = "POST", "/v1/agents/assistant/chat/stream"
    if is_earlier:
        run = speaker.call(StartRun("assistant", MESSAGE))
        method, path = "GET", f"/v1/tasks/{run.task_id}/stream"
    options = {"headers": browser.headers(method, path), "trust_env": False, "timeout": 20}
    with httpx.stream(method, speaker.url + path, json={"text": MESSAGE}, **options) as answer:
        lines = answer.iter_lines()
        assert next(lines) == "event: text"
        speaker.call(RevokeToken(browser.session.id))
        speaker.go()
        assert "turns." not in "".join(lines)
