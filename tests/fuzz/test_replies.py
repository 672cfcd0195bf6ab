"""A server that the box relies on answers with a part spoilt. The box says so, and goes on."""

import json
import re
from contextlib import closing

import pytest

from agentbox.agents.models import failures
from agentbox.agents.usage.prices import charge_for_reply
from agentbox.api.added_tools import CallMcpTool
from agentbox.api.agent_setup import ListProviderModels
from agentbox.api.agents import Chat
from agentbox.api.mcp_servers import SetMcpServer
from agentbox.api.usage import ListUsage
from agentbox.api.web import WebSearch
from agentbox.identity.secrets import Secrets
from tests.access.support import Wire
from tests.agents.models.hosted import HOSTED
from tests.agents.models.support import EVENTS
from tests.fuzz.support import EFFORT, STRIDE, each_spoilt
from tests.support.http_server import serving
from tests.support.long import long

pytestmark = [long, pytest.mark.filterwarnings("ignore")]  # The SDKs warn of what they are sent.

APIS = ["Anthropic", "OpenAI", "OpenAI's chat", "Gemini"]
QUESTION = {"model": "a", "messages": [{"role": "user"}], "input": [], "contents": []}
CALL = {"index": 0, "id": "a", "type": "function"}
JSON = {"Content-Type": "application/json"}


def as_stream(events):
    def one(event):
        name = event.get("type") if isinstance(event, dict) else None
        heading = f"event: {name}\n" if isinstance(name, str) and name.isascii() else ""
        return f"{heading}data: {json.dumps(event)}\n\n"

    return "".join(map(one, events if isinstance(events, list) else [events])).encode()


def status_of(box, kind, credential, **fields):
    with closing(Wire(box)) as wire:
        return wire.call(kind, fields, credential)[0]


@pytest.mark.parametrize("api", APIS)
def test_any_stream_from_a_provider_ends_the_turn_with_an_answer_or_a_cause(
    start_box, monkeypatch, api
):
    def respond(request):
        return (200, script.pop(), EVENTS) if script and request.body else hosted.reply(request)

    hosted, script = HOSTED[api], []
    monkeypatch.setattr(failures, "RETRY_SECONDS", (0, 0, 0))
    with serving(respond) as server:
        box = start_box(
            f'[agents.assistant]\nmodel = "{hosted.model}"\nendpoint = "{server.url}{hosted.base}"'
        )
        Secrets(box.home).set(hosted.key_name, "a-key-for-the-stand-in")
        for events in each_spoilt(hosted.events(QUESTION), stride=max(1, 530 // EFFORT)):
            box.call(Chat("assistant", "/new"))
            script[:] = [as_stream(events)]
            assert box.call(Chat("assistant", "When?")).text
            server.requests.clear()
        assert box.call(Chat("assistant", "When?")).text.endswith("At six.")
        assert all(min(row.input_tokens, row.output_tokens) >= 0 for row in box.call(ListUsage()))


@pytest.mark.parametrize(
    "spoilt",
    [
        {"choices": [{"delta": {"content": "a\ud800"}}]},
        {"choices": [{"delta": {"tool_calls": [CALL | {"function": {"name": 5}}]}}]},
        {"choices": [], "usage": {"prompt_tokens": 2**63 - 1, "completion_tokens": 2**64}},
    ],
)
def test_a_servers_slip_spoils_no_turn_and_no_budget(start_box, monkeypatch, spoilt):
    end = {"choices": [{"delta": {"content": "b"}, "finish_reason": "stop"}]}
    monkeypatch.setattr(failures, "RETRY_SECONDS", (0, 0, 0))
    with serving(lambda _: (200, as_stream([spoilt, end]), EVENTS)) as server:
        box = start_box(f'[agents.assistant]\nendpoint = "{server.url}/v1"\nmodel = "a"')
        for _ in range(2):
            assert re.search("b$|without naming it", box.call(Chat("assistant", "a")).text)
        assert box.call(ListUsage())[0].input_tokens < 100_000


@pytest.mark.parametrize("api", APIS)
def test_any_reply_through_the_gateway_has_a_charge_that_can_be_stored(api):
    for events in each_spoilt(HOSTED[api].events(QUESTION), stride=STRIDE):
        charge = charge_for_reply(None, "gpt-5", 100, as_stream(events))
        counts = (charge.input_tokens, charge.output_tokens, charge.cached_tokens)
        assert all(0 <= count < 2**31 for count in counts), events
        assert 0 <= charge.counted_usd < 10_000 and charge.model.encode(), events


def test_any_list_of_models_or_search_results_is_read_or_refused(start_box):
    models = {"data": [{"id": "a", "created": 1}, {"name": "models/b"}]}
    hits = {"results": [{"url": "https://a.example/", "title": "a", "content": "<b>a</b>"}]}
    with serving(lambda _: (200, reply, JSON)) as server:
        box = start_box(f'[web]\nsearch_url = "{server.url}"\n')
        for reply in each_spoilt(models, stride=STRIDE):
            assert status_of(box, ListProviderModels, box.operator, endpoint=server.url) != 500, (
                reply
            )
        for reply in each_spoilt(hits | {"unresponsive_engines": [["a", "b"]]}, stride=STRIDE):
            assert status_of(box, WebSearch, box.operator, query="a") != 500, reply


TOOL = {"name": "a", "description": "a", "annotations": {"readOnlyHint": True}}
TOOL |= {"inputSchema": {"type": "object", "properties": {"a": {"type": "string"}}}}
CONTENT = [
    {"type": "text", "text": "a"},
    {"type": "image", "mimeType": "image/png", "data": "AAAA"},
    {"type": "resource", "resource": {"uri": "note://a", "text": "a"}},
]
MCP = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "a", "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": CONTENT, "structuredContent": {"a": 1}},
}


@pytest.mark.parametrize("method", MCP)
def test_any_result_from_an_mcp_server_is_used_or_refused(box, method):
    def respond(request):
        if "id" not in (asked := json.loads(request.body or "{}")):
            return (202 if asked else 405), b""
        if asked["method"] not in MCP:
            return 404, b""
        return 200, {"jsonrpc": "2.0", "id": asked["id"], "result": results[asked["method"]]}, JSON

    def add():
        fields = {"name": "assistant", "server": "post", "url": f"{server.url}/mcp"}
        return status_of(box, SetMcpServer, box.operator, **fields)

    results = dict(MCP)
    with serving(respond) as server:
        assert add() == status_of(box, CallMcpTool, box.agent(), name="post__a") == 200
        for result in each_spoilt(MCP[method], stride=max(1, 50 // EFFORT)):
            results[method] = result
            if method == "tools/call":
                status = status_of(box, CallMcpTool, box.agent(), name="post__a")
            else:
                status = add()
            assert status != 500, result
