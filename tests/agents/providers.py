"""The streaming APIs of Anthropic, OpenAI and Google, with one scripted model behind them.

Told `use TOOL ARGUMENTS`, the model calls that tool, and then repeats the result.
"""

import base64
import json
import os
import re
from itertools import count

_ORDER = re.compile(r'use (\w+) ([{"].*[}"])\s*$', re.MULTILINE)
_ids = count()
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 10
"""What each reply says that it used."""


def respond(request):
    path = request.path.partition("?")[0]
    for ending, api in (("/messages", _anthropic), ("/responses", _openai), ("Content", _google)):
        if path.endswith(ending) and request.body:
            events = api(json.loads(request.body))
            if path.endswith(":generateContent"):
                return 200, events[0], {"Content-Type": "application/json"}
            stream = "".join(map(_server_sent, events))
            return 200, stream.encode(), {"Content-Type": "text/event-stream"}
    return 426 if request.headers["Upgrade"] else 404, {}


def _server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _think(said, result):
    """Text, or a tool's name and arguments."""
    if result is not None:
        return f"result: {json.dumps(result)[:600]}"
    orders = _ORDER.findall(said)
    return (orders[-1][0], json.loads(orders[-1][1])) if orders else "pong"


def _anthropic(asked):
    last = [message for message in asked["messages"] if message["role"] == "user"][-1]["content"]
    blocks = [{"text": last}] if isinstance(last, str) else last
    said = "\n".join(block.get("text", "") for block in blocks)
    results = [block["content"] for block in blocks if "tool_use_id" in block]
    result = results[-1] if results and not _ORDER.search(said) else None
    step = _think(said, result)
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "end_turn" if isinstance(step, str) else "tool_use"}
    return [
        {"type": "message_start", "message": message | {"model": asked["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(asked):
    """Codex's models reach every tool through one that runs JavaScript."""
    last = [item for item in asked["input"] if item.get("type") != "configuration_update"][-1]
    number = next(_ids)
    said = "\n".join(part.get("text", "") for part in last.get("content", []))
    step = _think(said, last.get("output"))
    if isinstance(step, str):
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": []}
        middle = [
            {"type": "response.output_item.added", "item": item},
            {"type": "response.output_text.delta", "item_id": item["id"], "delta": step},
        ]
        item = item | {"content": [{"type": "output_text", "text": step}]}
    else:
        code, middle = f"text(await tools.{step[0]}({json.dumps(step[1])}))", []
        item = {"type": "custom_tool_call", "call_id": f"c{number}", "name": "exec", "input": code}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    done = {"id": f"resp_{number}", "model": asked["model"], "usage": usage}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        *middle,
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": done},
    ]


def _google(asked):
    parts = asked["contents"][-1]["parts"]
    said = "\n".join(part.get("text", "") for part in parts)
    step = _think(said, parts[0].get("functionResponse"))
    call = isinstance(step, tuple) and {"functionCall": {"name": step[0], "args": step[1]}}
    content = {"role": "model", "parts": [call or {"text": step}]}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    candidates = [{"content": content, "finishReason": "STOP"}]
    return [{"candidates": candidates, "usageMetadata": usage, "modelVersion": "gemini-2.5-pro"}]


def chatgpt_sign_in(expires_at, refresh_token="refresh-token-0123456"):
    """The tokens of Codex's auth.json."""
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires_at}).encode()).rstrip(b"=")
    access_token = f"head.{claims.decode()}.not-a-real-signature"
    return {"access_token": access_token, "refresh_token": refresh_token, "account_id": "acct-1"}


def point_at(url, monkeypatch):
    """Every upstream of the gateway, with no key or proxy left in the environment."""
    for name in list(os.environ):
        if re.match("ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|GOOSE|.*_PROXY$", name.upper()):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("CHATGPT_BASE_URL", f"{url}/backend-api/codex")
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{url}/oauth/token")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", url)
    monkeypatch.setenv("OLLAMA_HOST", url.removeprefix("http://"))
