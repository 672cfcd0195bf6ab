import json

import pytest

from agentbox.agents.runtimes import endpoint
from agentbox.agents.turns import runtime_call
from agentbox.api.agents import Chat
from agentbox.nostr import nip19
from tests.support.box import eventually
from tests.support.phone import Phone

THINKING = {"content": "<think>Let me see"}
OVERFLOWS = {
    "OpenAI": (400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}}),
    "llama.cpp": (400, {"error": {"message": "Too long.", "type": "exceed_context_size_error"}}),
}


def said(request):
    return [message["content"] for message in request["messages"][1:]]


def tool_call(name, arguments):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"content": None, "tool_calls": [call]}


def test_a_conversation_keeps_its_context_across_restarts_until_new(start_box, model):
    box = start_box(model.config)
    for text in ("one", "/status"):
        box.call(Chat("assistant", text))
    box.restart().call(Chat("assistant", "two"))
    assert said(model.asked[-1]) == ["one", "echo: one", "two"]
    assert (model.requests[-1].path, model.asked[-1]["model"]) == (
        "/v1/chat/completions",
        "scripted",
    )
    box.call(Chat("assistant", "/new"))
    box.call(Chat("assistant", "three"))
    assert said(model.asked[-1]) == ["three"]


def test_the_api_key_comes_from_the_secret_store_and_never_shows(start_box, model):
    box = start_box(model.config + 'api_key_secret = "MODEL_KEY"')
    assert "secret set MODEL_KEY" in box.call(Chat("assistant", "hello")).text
    box.cli("secret", "set", "model_key", stdin="hunter2-hunter2\r\n")
    model.script = [(401, {"error": "bad key hunter2-hunter2"})]
    answer = box.call(Chat("assistant", "hello"))
    assert model.requests[-1].headers["Authorization"] == "Bearer hunter2-hunter2"
    assert "HTTP 401" in answer.text
    assert "hunter2" not in answer.text + box.cli("agent", "logs", "assistant")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ((500, b"out of memory"), "HTTP 500: out of memory"),
        ((200, b"<html>"), "did not send a chat completion"),
        ((200, {"choices": []}), "did not send a chat completion"),
        ((429, {"error": {"code": "insufficient_quota", "message": "Pay."}}), "HTTP 429: Pay."),
        ((429, b"slow down", {"Retry-After": "3600"}), "HTTP 429: slow down"),
        ((200, {"choices": [{"message": THINKING, "finish_reason": "length"}]}), "out of tokens"),
        ({"content": " "}, "nothing to say"),
        ({"content": nip19.encode("nsec", b"\x02" * 32)}, "privacy filter"),
    ],
)
def test_a_failing_model_gives_one_clear_answer_and_can_be_retried(start_box, model, step, cause):
    model.script = [step]
    phone = Phone(start_box(model.config))
    assert cause in phone.ask("hello")
    assert phone.ask("/retry") == "echo: hello"
    assert said(model.asked[-1]) == ["hello"]


def test_the_model_uses_the_boxs_tools_and_hears_of_its_mistakes(start_box, model):
    model.script = [
        tool_call("memory_store", "{oops"),
        tool_call("memory_store", json.dumps({"key": "tide", "value": "high at noon"})),
        tool_call("memory_search", json.dumps({"query": "noon"})),
    ]
    assert "high at noon" in start_box(model.config).call(Chat("assistant", "go")).text
    assert "memory_store" in [tool["function"]["name"] for tool in model.asked[0]["tools"]]
    assert "not a JSON object" in model.asked[1]["messages"][-1]["content"]


def test_a_model_that_cannot_use_tools_is_asked_without_them(start_box, model):
    model.script = [(400, {"error": {"message": "tiny does not support tools"}})]
    assert start_box(model.config).call(Chat("assistant", "hi")).text == "echo: hi"
    assert ["tools" in request for request in model.asked] == [True, False]


@pytest.mark.parametrize("server", OVERFLOWS)
def test_a_full_context_costs_the_oldest_exchanges_and_then_the_tools(start_box, model, server):
    box = start_box(model.config)
    for text in "abc":
        box.call(Chat("assistant", text))
    model.script = [OVERFLOWS[server]]
    assert box.call(Chat("assistant", "d")).text == "echo: d"
    assert said(model.asked[-1]) == ["c", "echo: c", "d"]
    model.script = [OVERFLOWS[server]] * 5
    assert "Too long. Ask for less" in box.call(Chat("assistant", "e")).text
    assert (said(model.asked[-1]), "tools" in model.asked[-1]) == (["e"], False)
    box.call(Chat("assistant", "f"))
    assert "tools" in model.asked[-1]


def test_a_tool_result_that_overflows_the_context_keeps_its_start_and_end(start_box, model):
    printing = json.dumps({"code": "print('start', 'x' * 9000, 'end')"})
    model.script = [tool_call("kernel_exec", printing), OVERFLOWS["OpenAI"]]
    answer = start_box(model.config).call(Chat("assistant", "go")).text
    assert ("start x" in answer, "x end" in answer, len(answer) < 5000) == (True, True, True)


def test_a_busy_or_loading_server_is_asked_again_a_few_times(start_box, model, monkeypatch):
    monkeypatch.setattr(endpoint, "RETRY_SECONDS", (0, 0))
    box, loading = start_box(model.config), (503, {"error": {"message": "Loading model"}})
    model.script = [(429, b"", {"Retry-After": "0"}), loading]
    assert box.call(Chat("assistant", "hi")).text == "echo: hi"
    model.script = [loading] * 3
    assert "HTTP 503: Loading model" in box.call(Chat("assistant", "hi")).text


@pytest.mark.parametrize(
    "content", ["<think>hm</think>Yes.", [{"type": "thinking"}, {"type": "text", "text": "Yes."}]]
)
def test_a_models_thinking_is_left_out_of_its_answer(start_box, model, content):
    model.script = [{"content": content}]
    assert start_box(model.config).call(Chat("assistant", "hi")).text == "Yes."


def test_a_long_turn_says_that_it_is_working_and_stop_ends_it(start_box, model, monkeypatch):
    monkeypatch.setattr(runtime_call, "FIRST_NOTICE_SECONDS", 0.05)
    phone = Phone(start_box(model.config))
    asked, queued = phone.send("hang"), phone.send("next")
    assert "Still working" in phone.answer_to(asked)
    monkeypatch.undo()  # Or the next turn, on a busy machine, would say so too.
    phone.ask("/stop")
    assert (phone.answer_to(asked), phone.answer_to(queued)) == ("Stopped.", "Stopped.")


@pytest.mark.parametrize(("script", "answer"), [([], "echo: hang"), (["tool"], "partly done")])
def test_a_turn_cut_by_a_kill_runs_again_only_if_it_had_done_nothing(
    start_box, model, script, answer
):
    box = start_box(model.config, process=True)
    sleeping = json.dumps({"code": "import time; time.sleep(60)"})
    model.script = [tool_call("kernel_exec", sleeping) for _ in script]
    if script:
        model.release.set()
    asked = (phone := Phone(box)).send("hang")
    eventually(
        lambda: "kernel_exec" in box.cli("agent", "logs", "assistant") if script else model.asked
    )
    box.kill()
    model.release.set()
    box.start()
    answers = [m.content for m in phone.connect().everything() if m.value("e") == asked.id]
    assert len(answers) == 1
    assert answer in answers[0]
