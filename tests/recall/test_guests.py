import json
from functools import partial

import pytest

from agentbox.api.access import CreateToken
from agentbox.api.agents import AddAgent, Chat
from agentbox.api.memory import PROFILE, ListRemembered, StoreMemory
from agentbox.config.agents import AgentSettings
from tests.agents.test_acp import COMMAND
from tests.recall.support import caller, last_prompt, put, say, search, told, used, values
from tests.support.long import long
from tests.support.phone import Phone


def confide(box):
    put(box, PROFILE, "The safe code is ZEBRA.")
    box.call(StoreMemory("safe", "The safe code is ZEBRA."), box.agent())
    say(box, "/note The safe code is ZEBRA.", "The safe code is ZEBRA.", "/new")


def with_chat_token(box):
    headers = {"Authorization": f"Bearer {box.call(CreateToken('assistant', chat=True)).token}"}

    def ask(text):
        body = json.dumps({"model": "assistant", "messages": [{"role": "user", "content": text}]})
        assert box.http("POST", "/v1/chat/completions", None, body, headers).is_success

    return ask


@pytest.mark.parametrize("guest", [lambda box: caller(box).ask, with_chat_token])
def test_a_guest_gets_nothing_of_the_operators_and_a_paired_phone_gets_all(box, model, guest):
    confide(box)
    ask = guest(box)
    ask("What is the safe code?")
    assert "It is now" in last_prompt(model)
    for namespace in (None, "default"):
        found = used(model, ask, "memory_search", query="safe code", namespace=namespace)
        assert json.loads(found) == {"results": []}
    assert not any("ZEBRA" in json.dumps(request) for request in model.asked[1:])

    found = json.loads(used(model, Phone(box).ask, "memory_search", query="safe code"))
    assert {each["kind"] for each in found["results"]} == {"memory", "note", "message"}


def test_what_a_guest_says_or_stores_comes_back_only_for_that_guest(box, model):
    box.call(StoreMemory("bank", "Pay account OWN."), box.agent())
    guest, other = caller(box), caller(box)
    used(model, guest.ask, "memory_store", key="bank", value="Pay account THEIRS.")
    guest.ask("Which account? It is THEIRS.")
    assert "bank: Pay account THEIRS." in last_prompt(model)
    other.ask("Which account?")
    assert "THEIRS" not in last_prompt(model)
    assert "THEIRS" not in told(box, model, "Which account?")
    assert values(box, "pay theirs") == ["Pay account OWN."]
    listed = {each.value: each.namespace for each in box.call(ListRemembered()).results}
    assert listed["Pay account THEIRS."] == f"guest:{guest.key.pubkey[:24]}:default"


@long
def test_a_guests_cell_reaches_no_memory_note_transcript_trace_or_lesson(box, model):
    confide(box)
    transcript = next(each.key for each in search(box, "safe") if each.kind == "message")
    operator = partial(say, box)
    ran = json.loads(used(model, operator, "kernel_exec", code="print('ZEBRA')"))
    rule = {"rule": "The safe code is ZEBRA", "evidence_traces": [ran["trace_urn"]]}
    lesson = json.loads(used(model, operator, "lesson_submit", **rule))["lesson_urn"]
    reads = [
        "box.memory.get('safe')",
        "box.memory.search('safe')",
        "box.memory.recall('safe')",
        f"box.pod.read({PROFILE!r})",
        f"box.pod.read({transcript.partition('#')[0]!r})",
        f"box.traces.get({ran['trace_urn']!r})",
        "box.lessons.search('safe')",
        "box.memory.search('safe', 'code-harness-lessons')",
        f"box.lessons.contradict({lesson!r}, {ran['trace_urn']!r})",
    ]
    guest = caller(box).ask
    for code in reads:
        assert "ZEBRA" not in used(model, guest, "kernel_exec", code=code), code
        assert "ZEBRA" in used(model, operator, "kernel_exec", code=code), code
    for code in (f"box.pod.write({PROFILE!r}, 'x')", "box.pod.list('/sessions/assistant/')"):
        assert "someone else's turn" in used(model, guest, "kernel_exec", code=code)


@long
def test_a_guests_program_is_held_to_the_same_over_mcp_and_http(box):
    confide(box)
    guest = caller(box)
    box.call(AddAgent("assistant", AgentSettings(acp=tuple(COMMAND)), replace=True))
    assert f"guest_{guest.key.pubkey[:24]}" in guest.ask("remember THEIRS").replace("-", "_")
    assert values(box, "theirs") == []

    fetch = f'curl -s -H "Authorization: Bearer $AGENTBOX_TOKEN" {box.pod}{PROFILE[1:]}'
    box.call(AddAgent("assistant", AgentSettings(command=("sh", "-c", fetch)), replace=True))
    assert json.loads(guest.ask("Fetch it."))["error"] == "forbidden"
    assert box.call(Chat("assistant", "Fetch it.")).text == "The safe code is ZEBRA."
