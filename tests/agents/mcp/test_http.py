"""A server by URL, and the added tools as other runtimes get them."""

import json

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from agentbox.api.access import CreateToken
from agentbox.api.agents import AddAgent, Chat
from agentbox.api.mcp_servers import SetMcpServer
from agentbox.config.agents import AgentSettings
from agentbox.errors import Unavailable
from agentbox.sandbox.launcher import python_module
from tests.agents import test_acp
from tests.agents.mcp.support import add, call, decide, started
from tests.agents.skills.support import add_skill
from tests.support.http_server import serving
from tests.support.long import long

KEY = "owl-post-4f9a1c77e2b04d6e"
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def remote():
    """A server with sessions. Its tool `result` gives whatever result it is sent."""

    def respond(request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return 401, b"who?"
        asked = json.loads(request.body or "{}")
        if "id" not in asked:
            return (202 if asked else 405), b""
        if asked["method"] == "initialize":
            info = {"name": "remote", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            result["serverInfo"] = info
        elif request.headers.get("Mcp-Session-Id") != server.session:
            return 404, b""
        elif asked["method"] == "tools/list":
            result = {"tools": [tool("result"), tool("browse", openWorldHint=True)]}
        else:
            result = json.loads(asked["params"]["arguments"]["text"])
        reply = {"jsonrpc": "2.0", "id": asked["id"], "result": result}
        return 200, reply, JSON | {"Mcp-Session-Id": server.session}

    def tool(name, **hints):
        hints["readOnlyHint"] = True
        return {"name": name, "inputSchema": {"type": "object"}, "annotations": hints}

    with serving(respond) as server:
        server.session = "first"
        yield server


def test_a_url_gets_its_key_and_a_lost_session_costs_no_call(box, remote):
    refused = box.call(SetMcpServer("assistant", "post", url=f"{remote.url}/mcp"))
    assert "HTTP 401" in refused.problem and "--mcp post --header" in refused.problem
    added = box.call(SetMcpServer("assistant", "post", headers={"Authorization": f"Bearer {KEY}"}))
    assert [tool.asks for tool in added.tools] == ["", "it can reach any site"]
    assert KEY not in box.home.config.read_text()
    remote.session = "second"
    assert call(box, "result", '{"content": [], "structuredContent": {"a": 1}}').text == '{"a":1}'

    content = [
        {"type": "resource", "resource": {"uri": "note://a", "text": "words"}},
        {"type": "resource_link", "uri": "note://b", "name": "b"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
    ]
    result = call(box, "result", json.dumps({"content": content, "isError": True}))
    shown = "[note://a]\nwords\n[b](note://b)\n[audio/wav, 3 bytes, left out]"
    assert (result.text, result.is_error) == (shown, True)
    with pytest.raises(Unavailable, match="does not speak MCP"):
        call(box, "result", '{"content": 3}')
    assert call(box, "result", '{"content": []}').text == "(It gave no output.)"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, b"<html>", {"Content-Type": "text/html"}), "text/html"),
        ((404, b""), "Check its URL"),
        ((500, b""), "HTTP 500"),
    ],
)
def test_a_url_that_is_no_server_gets_the_cause(box, reply, cause):
    with serving(lambda _: reply) as site:
        assert cause in box.call(SetMcpServer("assistant", "post", url=site.url)).problem


def test_a_key_follows_no_redirect_to_another_server(box, remote):
    with serving(lambda _: (307, b"", {"Location": remote.url})) as site:
        order = SetMcpServer("assistant", "post", url=site.url, headers={"X-Key": KEY})
        assert "redirect" in box.call(order).problem.lower()
    assert remote.requests == []


def test_a_server_of_the_newest_protocol_lists_its_tools(box):
    """The box's own /mcp is a server of the 2026 protocol, on the official SDK."""
    box.call(AddAgent("other"))
    headers = {"Authorization": f"Bearer {box.call(CreateToken('other')).token}"}
    added = box.call(SetMcpServer("assistant", "post", url=f"{box.url}/mcp", headers=headers))
    assert "post__memory_search" in [tool.name for tool in added.tools if not tool.asks]


async def test_an_mcp_client_gets_a_few_tools_that_lead_to_the_added_ones(box):
    headers = {"Authorization": f"Bearer {box.call(CreateToken('assistant')).token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        Client(streamable_http_client(f"{box.url}/mcp", http_client=http), cache=None) as client,
    ):
        before = {tool.name for tool in (await client.list_tools()).tools}
        add(box, "100")
        add_skill(box, "tides", "Read a tide table.", "High water is in bold.")
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        found = await client.call_tool("tool_search", {"query": "ledger 42"})
        picture = await client.call_tool("tool_call", {"name": "post__picture", "arguments": {}})
        failed = await client.call_tool("post__run", {"text": "open('absent')"})
        skill = await client.call_tool("skill_read", {"name": "tides"})
    assert tools.keys() - before == {"tool_search", "tool_call", "skill_read"}
    assert "tides: Read a tide table." in tools["skill_read"].description
    assert json.loads(found.content[0].text.splitlines()[0])["name"] == "post__ledger_42"
    assert (picture.content[1].mime_type, failed.is_error) == ("image/png", True)
    assert skill.content[0].text == "High water is in bold."


@long
def test_an_acp_agent_and_a_command_call_a_server_through_the_gate(start_box):
    box = start_box(test_acp.CONFIG)
    add(box)
    order = 'use tool_call {"name": "post__send", "arguments": {"text": "a"}}'
    answer = started(box.call, Chat("assistant", order))
    assert decide(box).tool.startswith("mcp:post__send:")
    assert answer.result().text == "send: a"

    add_skill(box, "tides", "Read a tide table.")
    heard = box.call(Chat("assistant", "When is the tide?")).text
    assert "MCP servers: post" in heard and "tides: Read a tide table." in heard

    command = tuple(python_module("agentbox", "tool", "post__echo", '{"text": "b"}'))
    box.call(AddAgent("assistant", AgentSettings(command=command), replace=True))
    assert "echo: b" in box.call(Chat("assistant", "go")).text
