import json
import random
from itertools import pairwise

import pytest

from agentbox.agents.models import history
from agentbox.agents.turns.request import Earlier
from agentbox.api.agents import AddAgent, Chat
from agentbox.config.agents import AgentSettings
from tests.agents.models.support import pieces_of, said, tool_call

PASTE = "first " + "a long paste " * 1970 + "last"
SERVERS = {
    "llama.cpp": {"/props": (200, {"default_generation_settings": {"n_ctx": 4096}})},
    "vLLM": {"/v1/models": (200, {"data": [{"id": "scripted", "max_model_len": 4096}]})},
}
OVERFLOWS = {
    "OpenAI": (400, {"error": {"message": "No.", "code": "context_length_exceeded"}}),
    "in a list": (400, [{"error": {"message": "The input is too long"}}]),
    "in unknown words": (422, {"detail": "Zu viel."}),
    "as a fault": (500, b"Compute error"),
}


def size(request):
    return len(json.dumps(request))


def test_a_first_short_message_sends_under_6000_bytes(start_box, model):
    start_box(model.config).call(Chat("assistant", "hi"))
    [request] = model.requests
    assert len(request.body) < 6000


@pytest.mark.parametrize("server", SERVERS)
def test_a_long_message_is_clipped_to_the_servers_window_and_is_still_history(
    start_box, model, server
):
    model.pages, model.usual = SERVERS[server], lambda _: {"content": "Read."}
    box = start_box(model.config)
    box.call(Chat("assistant", PASTE))
    box.call(Chat("assistant", "And so?"))
    for request in model.asked:
        assert size(request) < 4 * 4096
        assert said(request)[0].startswith("first a long")
        assert said(request)[0].endswith("paste last")
    assert said(model.asked[-1])[1:] == ["Read.", "And so?"]


def test_a_program_gets_a_long_message_as_shortened_history(start_box):
    box = start_box()
    box.call(AddAgent("assistant", AgentSettings(command=("head", "-c", "60"))))
    box.call(Chat("assistant", PASTE))
    assert "user: first a long" in box.call(Chat("assistant", "And so?")).text


@pytest.mark.parametrize("wording", OVERFLOWS)
def test_an_overflow_is_recovered_from_however_it_is_worded(start_box, model, wording):
    model.usual = lambda asked: OVERFLOWS[wording] if size(asked) > 22_000 else {"content": "Yes."}
    box = start_box(model.config)
    for text in (PASTE, "one", "two"):
        assert box.call(Chat("assistant", text)).text == "Yes."
    assert (said(model.asked[-1])[-1], "tools" in model.asked[-1]) == ("two", True)


def test_a_request_that_is_refused_at_any_size_gives_the_servers_words(start_box, model):
    model.usual = lambda _: OVERFLOWS["in a list"]
    box = start_box(model.config)
    assert "The input is too long. Ask for less" in box.call(Chat("assistant", PASTE)).text
    assert "tools" not in model.asked[-1]


def test_the_question_stays_through_many_long_tool_results(start_box, model):
    def printing(seed):
        digits = random.Random(seed).randbytes(8).hex()
        return tool_call(
            "kernel_exec", json.dumps({"code": f"print('go', '{digits}' * 500, 'end')"})
        )

    model.script = [printing(seed) for seed in range(20)]
    answer = start_box(model.config + "context_tokens = 4096").call(Chat("assistant", "Why?")).text
    assert ("go " in answer, " end" in answer) == (True, True)
    assert all(said(request)[0].startswith("Why?") for request in model.asked)
    assert max(map(size, model.asked)) < 3 * 4096


def test_what_falls_out_is_summarised_and_the_prompts_start_seldom_changes(
    start_box, model, monkeypatch
):
    def answer(asked):
        is_summary = asked["messages"][0]["content"].startswith("Summarise")
        return {"content": f"Tea: {'tea' in said(asked)[0].lower()}" if is_summary else "Fine."}

    monkeypatch.setattr(history, "MAX_MESSAGES", 20)
    model.usual = answer
    box = start_box(model.config)
    for text in ["I like tea.", *(f"{number} " + "word " * 200 for number in range(25))]:
        box.call(Chat("assistant", text))
    box.restart().call(Chat("assistant", "What do I like?"))
    turns = [said(request) for request in model.asked if "tools" in request]
    assert turns[-1][0].endswith("Tea: True")
    assert max(map(len, turns)) <= 23
    changes = sum(after[: len(before)] != before for before, after in pairwise(turns))
    assert changes == len(model.asked) - len(turns) == 3


def test_a_clients_own_messages_are_the_context_and_its_instructions_come_last(start_box, model):
    earlier = tuple(Earlier(by_agent=bool(n % 2), text=f"message {n}") for n in range(2000))
    fields = {"conversation": None, "history": earlier, "instructions": "Rhyme."}
    pieces_of(start_box(model.config + 'instructions = "Be kind."'), "hi", **fields)
    [request] = model.asked
    assert request["messages"][0]["content"] == "Be kind.\n\nRhyme."
    assert "message 0" in said(request)[0]
    assert said(request)[-2:] == ["message 1999", "hi"]
