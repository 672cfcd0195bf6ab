import json

import pytest

from agentbox.api import harness_tools
from agentbox.api.agents import Chat
from agentbox.api.tool_output import render
from agentbox.clip import clip
from agentbox.errors import Invalid
from tests.agents.models.support import tool_call


def test_a_model_finds_a_tool_and_calls_it_either_way(start_box, model):
    box = start_box(model.config)
    model.script = [
        tool_call("tool_search", '{"query": "add to the knowledge graph"}'),
        tool_call("tool_call", json.dumps({"name": "kg_add", "arguments": '{"term": "tide"}'})),
        tool_call("kernel_list_vars", "null"),
        tool_call("nonsense", ""),
    ]
    box.call(Chat("assistant", "go"))
    found, added, listed, unknown = (ask["messages"][-1]["content"] for ask in model.asked[1:])
    assert json.loads(found.splitlines()[0])["name"] == "kg_add"
    assert ("tide" in added, "error" in added + listed) == (True, False)
    assert "tool_search" in unknown
    assert all(request["tools"] == model.asked[0]["tools"] for request in model.asked)


@pytest.mark.parametrize("name", harness_tools.TOOLS)
def test_a_schema_has_only_keywords_that_every_provider_takes(name):
    schema = json.dumps(harness_tools.input_schema(harness_tools.TOOLS[name]))
    for refused in ('"pattern": "', "Length", "$ref", "propertyNames", "exclusive", '"null"'):
        assert refused not in schema


def test_arguments_are_taken_where_their_meaning_is_plain():
    call = harness_tools.tool_call
    assert call("memory_search", {"query": "1", "limit": None}).limit == 10
    assert call("kg_add", {"term": "a", "links": '[{"target": "b"}]'}).links[0].target == "b"
    assert call("memory_store", {"key": "k", "value": "[1]"}).value == "[1]"
    with pytest.raises(Invalid, match="query"):
        call("memory_search", {"query": None})


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("\r 10%\r 50%\r100%\ndone\r\n", "100%\ndone\n"),
        ("a long line\r\x1b[Kshort", "short"),
        ("\x1b[1;31mred\x1b[0m \x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\", "red link"),
        ("a 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[2Kb 2\n", "a 2\nb 2\n"),
        ("|\b/\b-", "-"),
    ],
)
def test_output_is_what_a_terminal_would_finally_show(output, shown):
    assert render(output) == shown


def test_a_model_sees_only_the_end_of_a_progress_bar(start_box, model):
    code = r"for n in range(1001): print(f'\r\x1b[32m{n}\x1b[0m', end='')"
    model.script = [tool_call("kernel_exec", json.dumps({"code": code}))]
    assert '"stdout":"1000"' in start_box(model.config).call(Chat("assistant", "go")).text


def test_a_clipped_progress_bar_shows_only_its_end_wherever_it_was_cut():
    output = "start\n" + "".join(f"\r\x1b[32m{n}%\x1b[0m" for n in range(5000))
    for limit in range(1000, 1040):
        first, gap, last = render(clip(output, limit)).split("\n")
        assert (first, "left out" in gap, last) == ("start", True, "4999%")
