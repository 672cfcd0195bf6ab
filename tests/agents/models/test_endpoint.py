import json
import socket

import openai
import pytest

from agentbox.agents.turns import runtime_call
from agentbox.api.access import CreateToken
from agentbox.api.agents import ChangeAgent, Chat, CheckAgent
from agentbox.api.usage import ListUsage
from agentbox.errors import Invalid
from agentbox.nostr import nip19
from tests.agents.models.support import chat_stream, pieces_of, said, tool_call
from tests.support.box import eventually
from tests.support.long import long
from tests.support.phone import Phone

THINKING = {"content": "<think>Let me see"}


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
    model.script = [step] * 4
    phone = Phone(start_box(model.config))
    assert cause in phone.ask("hello")
    model.script = []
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


def test_a_busy_or_loading_server_is_asked_again_a_few_times(start_box, model):
    box, loading = start_box(model.config), (503, {"error": {"message": "Loading model"}})
    model.script = [(429, b"", {"Retry-After": "0"}), loading]
    assert box.call(Chat("assistant", "hi")).text == "echo: hi"
    model.script = [loading] * 4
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
    assert "Still working" in phone.wait(lambda said: said.value("e") == asked.id).content
    monkeypatch.undo()  # Or the next turn, on a busy machine, would say so too.
    phone.ask("/stop")
    assert (phone.answer_to(asked), phone.answer_to(queued)) == ("Stopped.", "Stopped.")


@pytest.mark.parametrize(("script", "answer"), [([], "echo: hang"), (["tool"], "partly done")])
@long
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


def test_the_answer_is_streamed_and_is_its_pieces_joined(start_box, model):
    box = start_box(model.config)
    looking = tool_call("memory_search", '{"query": "x"}') | {"content": "Let me look."}
    model.script = [looking, chat_stream("<thi", "nk>hm</think>\n", "Nothing", " is there.")]
    pieces, answer = pieces_of(box, "go")
    assert (pieces[1], len(pieces) > 3) == ("[memory_search]", True)
    assert "".join(pieces).replace("[memory_search]", "") == answer
    assert answer == "Let me look.\n\nNothing is there."


def test_reasoning_with_no_opening_tag_is_never_the_answer_and_is_then_held_back(start_box, model):
    box = start_box(model.config)
    model.script = [chat_stream("Let me", " see.</think>", "Yes.")] * 2
    assert pieces_of(box, "one")[1] == "Yes."
    assert pieces_of(box, "two") == (["Yes."], "Yes.")


PASSING_FAULTS = {
    "a 500": (500, b"oops"),
    "an error in a 200": (200, {"error": {"message": "Upstream error", "code": 502}}),
    "an error event": (200, b'data: {"error": {"message": "Upstream error"}}\n\n'),
    "an empty reply": (200, b""),
    "a dropped connection": (200, b": waiting\n\n", {"Content-Length": 999}),
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_is_tried_again(start_box, model, fault):
    model.script = [PASSING_FAULTS[fault]]
    assert start_box(model.config).call(Chat("assistant", "hi")).text == "echo: hi"
    assert "tools" in model.asked[-1]


def test_a_reply_that_breaks_off_says_so_and_starts_again(start_box, model):
    model.script = [chat_stream("It is", finish=None)]
    pieces, answer = pieces_of(start_box(model.config), "hi")
    assert answer == "".join(pieces) == "It is\n\n(The model's reply broke off here.)\n\necho: hi"


def test_an_answer_that_was_cut_says_why(start_box, model):
    box = start_box(model.config)
    for finish, cause in (("length", "tokens"), ("content_filter", "filter"), ("error", "error")):
        model.script = [chat_stream("It is", finish=finish)]
        answer = box.call(Chat("assistant", "hi")).text
        assert answer.startswith("It is\n\n(The model")
        assert cause in answer


def test_half_a_call_is_not_sent_back_and_the_model_hears_why(start_box, model):
    half = {"message": tool_call("memory_store", '{"key": "a", "val'), "finish_reason": "length"}
    model.script = [(200, {"choices": [half]})]
    assert "smaller steps" in start_box(model.config).call(Chat("assistant", "go")).text
    assert model.asked[1]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    ("refusal", "field", "value"),
    [
        ("Function tools with reasoning_effort are not supported", "reasoning_effort", "none"),
        ("Unrecognized request argument supplied: stream_options", "stream", False),
    ],
)
def test_a_request_is_changed_as_the_server_asks(start_box, model, refusal, field, value):
    model.script = [(400, {"error": {"message": refusal}})]
    assert start_box(model.config).call(Chat("assistant", "hi")).text == "echo: hi"
    assert (model.asked[-1][field], "tools" in model.asked[-1]) == (value, True)


def test_an_endpoint_keeps_its_query_and_gets_no_key_that_was_not_named(
    start_box, model, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-another-service")
    box = start_box(model.config.replace("/v1", "/v1/chat/completions?api-version=2024-10-21"))
    assert box.call(Chat("assistant", "hi")).text == "echo: hi"
    assert model.requests[-1].path == "/v1/chat/completions?api-version=2024-10-21"
    assert "Authorization" not in model.requests[-1].headers


def test_the_proxy_variables_are_obeyed_except_for_loopback(start_box, model, monkeypatch):
    monkeypatch.setenv("http_proxy", model.url)
    monkeypatch.setenv("no_proxy", "")
    box = start_box(model.config)
    box.call(Chat("assistant", "hi"))
    box.call(ChangeAgent("assistant", {"endpoint": "http://model.invalid/v1"}))
    assert box.call(Chat("assistant", "hi")).text == "echo: hi"
    paths = [request.path for request in model.requests]
    assert paths == ["/v1/chat/completions", "http://model.invalid/v1/chat/completions"]


def test_the_fallback_answers_when_the_model_fails(start_box, model):
    box = start_box(model.config + 'fallback_model = "spare"')
    model.script = [(503, b"down")] * 2 + [tool_call("memory_search", '{"query": "x"}')]
    assert box.call(Chat("assistant", "hi")).ok
    assert box.call(Chat("assistant", "again")).ok
    asked = [request["model"] for request in model.asked]
    assert asked == ["scripted", "scripted", "spare", "spare", "scripted"]


def test_a_long_turn_goes_on_until_the_budget_ends_it(start_box, model):
    box = start_box(model.config + "daily_budget_usd = 40")
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 1}
    choice = {"message": tool_call("tool_search", '{"query": "x"}')}
    model.script = [(200, {"choices": [choice], "usage": usage})] * 50
    answer = box.call(Chat("assistant", "go"))
    assert (answer.ok, len(model.asked)) == (False, 40)
    assert "daily budget of $40" in answer.text
    assert box.call(ListUsage())[0].input_tokens == 40_000_000
    model.script = []
    box.call(ChangeAgent("assistant", {"daily_budget_usd": 50}))
    assert box.call(Chat("assistant", "/retry")).text == "echo: go"


def test_add_and_set_try_the_model_and_set_changes_one_thing(start_box, model):
    box = start_box()
    options = ("--endpoint", f"{model.url}/v1", "--model", "m1", "--instructions", "Be brief.")
    assert "m1 answers, with tools" in box.cli("agent", "add", "coder", *options)
    assert "m2 answers" in box.cli("agent", "set", "coder", "--model", "m2")
    assert model.asked[-1]["messages"][0]["content"] == "Be brief."
    box.cli("agent", "set", "coder", "--unset", "instructions", "--no-check")
    assert "Be brief" not in box.home.config.read_text()
    model.script = [(404, {"error": {"message": "No such model."}})]
    assert "No such model. Check the model's name" in box.call(CheckAgent("coder")).message


def test_a_reply_with_no_tag_ends_the_holding_back(start_box, model):
    box = start_box(model.config)
    model.script = [chat_stream("reasoning</think>answer"), *[chat_stream("It ", "is.")] * 2]
    assert pieces_of(box, "one")[1] == "answer"
    assert pieces_of(box, "two")[0] == ["It is."]
    assert len(pieces_of(box, "three")[0]) == 2


@pytest.mark.parametrize(
    ("broken", "failure", "other"),
    [("scripted", "its model scripted", "spare"), ("spare", "its fallback spare", "scripted")],
)
def test_a_check_says_which_of_two_models_fails(start_box, model, broken, failure, other):
    box = start_box(model.config + 'fallback_model = "spare"')
    model.script = [
        (500, b"boom") if name == broken else {"content": "OK"} for name in ("scripted", "spare")
    ]
    found = box.call(CheckAgent("assistant"))
    assert not found.ok
    assert f"{failure} fails: {model.url}/v1 answered HTTP 500: boom" in found.message
    assert f"{other} answers" in found.message


def test_a_model_that_ollama_lacks_is_to_be_pulled(start_box, model):
    box = start_box(model.config.replace('"scripted"', '"ollama:llama3.2"'))
    model.script = [(404, {"error": {"message": "model 'llama3.2' not found"}})]
    assert "`ollama pull llama3.2`" in box.call(CheckAgent("assistant")).message


def test_a_dropped_connection_and_an_unknown_host_are_told_apart(start_box, model, monkeypatch):
    def resolve(host, *rest, real=socket.getaddrinfo, **options):
        if host in ("model.invalid", b"model.invalid"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setenv("no_proxy", "*")
    box = start_box(model.config)
    model.script = [PASSING_FAULTS["a dropped connection"]]
    assert "it broke off" in box.call(CheckAgent("assistant")).message
    box.call(ChangeAgent("assistant", {"endpoint": "http://model.invalid/v1"}))
    assert "no address was found" in box.call(CheckAgent("assistant")).message


def test_a_value_out_of_bounds_is_refused_in_plain_words(start_box, model):
    box = start_box(model.config)
    with pytest.raises(Invalid, match=r"^text must have at most 262,144 characters\.$"):
        box.call(Chat("assistant", "x" * 400_000))
    with pytest.raises(Invalid, match=r"^--daily-budget-usd must be at least 0\.$"):
        box.call(ChangeAgent("assistant", {"daily_budget_usd": -1}))


@pytest.mark.parametrize(
    "changes",
    [
        {"credential": "key"},
        {"read_paths": ["/srv"]},
        {"command": ["cat"], "context_tokens": 2048},
    ],
)
def test_a_setting_that_the_runtime_would_ignore_is_refused(start_box, model, changes):
    box = start_box(model.config + 'env = ["LEFT_OVER"]')
    with pytest.raises(Invalid, match="is only for"):
        box.call(ChangeAgent("assistant", changes))
    assert box.call(ChangeAgent("assistant", {"model": "other"})).runtime == "model other"


def test_an_openai_client_hears_of_a_cut_answer_and_of_no_slash_command(start_box, model):
    box = start_box(model.config)
    token = box.call(CreateToken("assistant", chat=True)).token
    model.script = [chat_stream("It is", finish="length")] * 2 + [(404, b"gone")]
    asked = {"model": "assistant", "messages": [{"role": "user", "content": "hi"}]}
    with openai.OpenAI(base_url=f"{box.url}/v1", api_key=token) as client:
        create = client.chat.completions.create
        assert create(**asked).choices[0].finish_reason == "length"
        assert list(create(**asked, stream=True))[-1].choices[0].finish_reason == "length"
        with pytest.raises(openai.InternalServerError, match="Send it again"):
            create(**asked)
