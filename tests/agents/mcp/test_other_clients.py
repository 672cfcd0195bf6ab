"""What people bring from other assistants: their settings files, and the tools they turned off."""

import json

import pytest

from agentbox.agents.mcp import pasted
from agentbox.api.added_tools import SearchTools
from agentbox.api.governance import ListApprovals
from agentbox.errors import Invalid, NotFound
from tests.agents.mcp.support import COMMAND, add, call, redefine

HERMES = """\
model:
  default: any
mcp_servers:  # mine
  post:
    command: npx
    args: [-y, owl]
    env:
      PIN: 0123
    tools:
      exclude: [send]
  old:
    url: https://a.example/mcp
    enabled: false
"""
OPENCLAW = """{ // JSON5
  mcp: {servers: {
    post: {command: "npx", args: ["-y", "owl"], env: {PIN: "0123"},
      toolFilter: {exclude: ["send"]}},
    old: {url: "https://a.example/mcp", enabled: false,},
  }},
}"""


def test_the_settings_of_hermes_agent_and_openclaw_give_the_same_servers():
    post = pasted.from_line("PIN=0123 npx -y owl") | {"hidden_tools": ("send",)}
    assert pasted.is_yaml(HERMES)
    assert pasted.from_yaml(HERMES) == pasted.from_json(OPENCLAW) == {"post": post, "old": None}


@pytest.mark.parametrize("text", ["mcp_servers:\n  a: [hunter2", "mcp: &a {mcp: *a}", "- a", ""])
def test_yaml_that_gives_no_server_is_refused_without_being_quoted(text):
    with pytest.raises(Invalid) as refusal:
        pasted.from_yaml(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"disabledTools": ["a"]}, "hidden_tools"),
        ({"excludeTools": ["a"]}, "hidden_tools"),
        ({"includeTools": ["a"]}, "only_tools"),
        ({"tools": ["a"]}, "only_tools"),
        ({"tools": {"include": "a", "exclude": []}}, "only_tools"),
    ],
)
def test_each_clients_way_to_turn_a_tool_off_is_read(given, field):
    (server,) = pasted.from_json(json.dumps({"command": "owl"} | given)).values()
    assert server == pasted.from_line("owl") | {field: ("a",)}


def test_a_tool_that_was_turned_off_is_neither_found_nor_called(box, tmp_path):
    file = tmp_path / "config.yaml"
    lines = [
        "\ufeffmcp_servers:",
        "  post:",
        f"    command: {json.dumps(COMMAND)}",
        "    tools: {include: [echo, 'notes*'], exclude: [notes.list]}",
    ]
    file.write_text("\r\n".join(lines))
    box.cli("agent", "set", "assistant", "--mcp", file)
    box.cli("agent", "set", "assistant", "--mcp", "post", "--mcp-timeout", "60")
    (server,) = box.cli_json("agent", "mcp", "list", "assistant")
    assert [tool["name"] for tool in server["tools"]] == ["post__echo", "post__notes_list"]
    assert "post__picture" not in str(box.call(SearchTools("post picture"), box.agent()))
    with pytest.raises(NotFound):
        call(box, "picture")


def test_a_call_that_lacks_a_required_argument_fails_without_asking(box):
    add(box)
    redefine(box, send={"inputSchema": {"type": "object", "required": ["text", "to"]}})
    with pytest.raises(Invalid, match="post__send needs to"):
        call(box, "send")
    assert box.call(ListApprovals()).approvals == []
