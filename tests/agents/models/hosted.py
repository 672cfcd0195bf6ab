"""Stand-ins for the hosted providers, in the shapes of their SDKs' types.

Each reasons, calls `memory_search`, and answers once its signed reasoning and the result are back.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.agents.models.support import server_sent

ARGUMENTS = {"query": "tide"}
PIECES = ("At ", "six.")
SIGNATURE = "c2lnbmVk"


def anthropic(asked):
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    is_done = "tool_result" in json.dumps(asked["messages"])
    if is_done:
        deltas = [{"type": "text_delta", "text": piece} for piece in PIECES]
        blocks = [*block(0, {"type": "text", "text": ""}, *deltas)]
    else:
        thinking = {"type": "thinking", "thinking": "", "signature": ""}
        use = {"type": "tool_use", "id": "toolu_1", "name": "memory_search", "input": {}}
        blocks = [
            *block(
                0,
                thinking,
                {"type": "thinking_delta", "thinking": "Hm."},
                {"type": "signature_delta", "signature": SIGNATURE},
            ),
            *block(1, use, {"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)}),
        ]
    usage = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "end_turn" if is_done else "tool_use"}
    return [
        {"type": "message_start", "message": message | {"model": asked["model"], "usage": usage}},
        *blocks,
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 100}},
        {"type": "message_stop"},
    ]


def responses(asked):
    if "function_call_output" in json.dumps(asked["input"]):
        text = {"type": "output_text", "text": "".join(PIECES), "annotations": []}
        items = [{"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}]
    else:
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1"}
        items = [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE},
            call | {"name": "memory_search", "arguments": json.dumps(ARGUMENTS)},
        ]
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5"}
    events = [{"type": "response.created", "response": response | {"output": []}}]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        events.append(
            {"type": "response.output_item.added", "item": item | {"content": []}} | place
        )
        for piece in PIECES if item["type"] == "message" else ():
            events.append({"type": "response.output_text.delta", "delta": piece} | place)
        events.append({"type": "response.output_item.done", "item": item} | place)
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 400},
        "output_tokens": 100,
        "output_tokens_details": {"reasoning_tokens": 10},
        "total_tokens": 1100,
    }
    done = response | {"status": "completed", "output": items, "usage": usage}
    events.append({"type": "response.completed", "response": done})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def chat(asked):
    is_done = asked["messages"][-1]["role"] == "tool"
    function = {"name": "memory_search", "arguments": json.dumps(ARGUMENTS)}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    thought = {"type": "reasoning.text", "text": "Hm.", "signature": SIGNATURE, "index": 0}
    calling = [{"reasoning": "Hm.", "reasoning_details": [thought]}, {"tool_calls": [call]}]
    deltas = [{"content": piece} for piece in PIECES] if is_done else calling
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop" if is_done else "tool_calls"})
    head = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-5"}
    usage = {
        "prompt_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens": 100,
        "total_tokens": 1100,
    }
    chunks = [head | {"choices": [choice]} for choice in choices]
    return [*chunks, head | {"choices": [], "usage": usage}]


def gemini(asked):
    call = {"functionCall": {"name": "memory_search", "args": ARGUMENTS}}
    parts = [{"text": "Hm.", "thought": True}, call | {"thoughtSignature": SIGNATURE}]
    if "functionResponse" in json.dumps(asked["contents"]):
        parts = [{"text": piece} for piece in PIECES]
    candidates = [{"content": {"role": "model", "parts": [part]}} for part in parts]
    candidates[-1]["finishReason"] = "STOP"
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 400, "candidatesTokenCount": 100}
    head = {"modelVersion": "gemini-2.5-flash", "responseId": "r1", "usageMetadata": usage}
    return [head | {"candidates": [candidate]} for candidate in candidates]


def anthropic_error(status, message):
    kinds = {400: "invalid_request", 401: "authentication", 404: "not_found", 429: "rate_limit"}
    error = {"type": f"{kinds.get(status, 'overloaded')}_error", "message": message}
    return status, {"type": "error", "error": error}, {"Content-Type": "application/json"}


def openai_error(status, message):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
    return status, {"error": error}, {"Content-Type": "application/json"}


def openrouter_error(status, message):
    error = {"code": status, "message": message}
    return status, {"error": error}, {"Content-Type": "application/json"}


def gemini_error(status, message):
    kinds = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND"}
    error = {"code": status, "message": message, "status": kinds.get(status, "UNAVAILABLE")}
    return status, {"error": error}, {"Content-Type": "application/json"}


@dataclass
class Hosted:
    model: str
    base: str
    path: str
    key_name: str
    key_header: str
    events: Callable
    error: Callable
    signs: bool = True

    def reply(self, request):
        if not request.body:
            return 404, {}
        return server_sent(self.events(json.loads(request.body)))


_OPENAI_KEY = ("OPENAI_API_KEY", "Authorization")
HOSTED = {
    "Anthropic": Hosted(
        *("anthropic:claude-sonnet-4-5", "", "/v1/messages"),
        *("ANTHROPIC_API_KEY", "Authorization", anthropic, anthropic_error),
    ),
    "OpenAI": Hosted("openai:gpt-5", "/v1", "/v1/responses", *_OPENAI_KEY, responses, openai_error),
    "OpenAI's chat": Hosted(
        "openai-chat:gpt-5", "/v1", "/v1/chat/completions", *_OPENAI_KEY, chat, openai_error, False
    ),
    "Gemini": Hosted(
        "gemini:gemini-2.5-flash",
        *("", "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse"),
        *("GEMINI_API_KEY", "x-goog-api-key", gemini, gemini_error),
    ),
    "OpenRouter": Hosted(
        *("openrouter:anthropic/claude-sonnet-4.5", "/api/v1", "/api/v1/chat/completions"),
        *("OPENROUTER_API_KEY", "Authorization", chat, openrouter_error),
    ),
    "Azure": Hosted(
        *("azure:gpt-5", "", "/openai/v1/responses"),
        *("AZURE_OPENAI_API_KEY", "Authorization", responses, openai_error),
    ),
    "Azure, by version": Hosted(
        *("azure:mine", "?api-version=2024-10-21"),
        "/openai/deployments/mine/chat/completions?api-version=2024-10-21",
        *("AZURE_OPENAI_API_KEY", "api-key", chat, openai_error, False),
    ),
}
