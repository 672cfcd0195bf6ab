"""Through MCP's own client."""

import json
from contextlib import asynccontextmanager

import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from agentbox.api.access import CreateToken
from agentbox.api.harness_tools import TOOLS
from agentbox.api.memory import GetMemory


@asynccontextmanager
async def connected(box, mode):
    headers = {"Authorization": f"Bearer {box.call(CreateToken('assistant')).token}"}
    async with create_mcp_http_client(headers=headers) as http:
        transport = streamable_http_client(f"{box.url}/mcp", http_client=http)
        async with mcp.Client(transport, mode=mode) as client:
            yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_lists_and_calls_the_tools_as_the_tokens_agent(box, mode):
    async with connected(box, mode) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == set(TOOLS)
        await client.call_tool("memory_store", {"key": "tide", "value": "six"})
        await client.call_tool("kernel_exec", {"code": "x = 6"})
        cell = await client.call_tool("kernel_exec", {"code": "print(x * 7)"})
        refused = await client.call_tool("memory_store", {})
    assert json.loads(cell.content[0].text)["stdout"] == "42\n"
    assert refused.is_error
    assert box.call(GetMemory("tide"), box.agent()).value == "six"


def test_only_a_credential_that_may_act_gets_in(box):
    chat = {"Authorization": f"Bearer {box.call(CreateToken('assistant', chat=True)).token}"}
    assert box.http("POST", "/mcp", content="{}").status_code == 401
    assert box.http("POST", "/mcp", content="{}", headers=chat).status_code == 403
    assert box.http("GET", "/mcp", box.agent()).status_code == 405
