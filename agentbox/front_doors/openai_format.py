"""The requests and replies of OpenAI's Chat Completions API, with no I/O."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentbox.agents.turns.request import Earlier
from agentbox.errors import AgentboxError, Invalid


class _ContentPart(Struct):
    type: str
    text: str = ""
    refusal: str = ""


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_ContentPart] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        for part in self.content:
            if part.type not in ("text", "refusal"):
                raise Invalid(f"Agents here read only text, not {part.type!r:.40}. Leave it out.")
        return "\n".join(part.text or part.refusal for part in self.content)


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _ResponseFormat(Struct):
    type: str


class CompletionRequest(Struct):
    """Settings such as `temperature`, and the client's own tools, are the agent's to choose."""

    model: str
    messages: list[_Message]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None
    tool_choice: str | dict[str, Any] | None = None
    response_format: _ResponseFormat | None = None

    @property
    def question(self) -> str:
        return self.messages[-1].text

    @property
    def instructions(self) -> str:
        given = [m.text for m in self.messages if m.role in ("system", "developer")]
        return "\n\n".join(given)

    @property
    def history(self) -> tuple[Earlier, ...]:
        spoken = [m for m in self.messages[:-1] if m.role in ("user", "assistant")]
        return tuple(Earlier(m.role == "assistant", m.text) for m in spoken if m.text)


def read_request(body: bytes) -> CompletionRequest:
    """What the agent could not honour is refused, since ignoring it would give a wrong answer."""
    try:
        asked = msgspec.json.decode(body, type=CompletionRequest)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{error}. Send `model`, as an agent's name, and `messages`.") from None
    if not asked.messages or asked.messages[-1].role != "user" or not asked.question.strip():
        raise Invalid("The last message must be a user's, and hold some text.")
    if asked.n not in (None, 1):
        raise Invalid("An agent gives one answer. Leave `n` out.")
    if asked.tool_choice not in (None, "auto", "none"):
        raise Invalid("An agent runs its own tools, and calls none of yours. Drop `tool_choice`.")
    if asked.response_format and asked.response_format.type != "text":
        raise Invalid("An agent answers in text. Drop `response_format`, and ask in the message.")
    return asked


class Completion(Struct):
    """The fields that a reply and each of its chunks share."""

    id: str
    created: int
    model: str

    def whole(self, text: str, finish_reason: str, usage: dict[str, int]) -> dict[str, Any]:
        message = {"role": "assistant", "content": text, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason}
        return self._with("chat.completion", choices=[choice], usage=usage)

    def chunk(self, finish_reason: str | None = None, **delta: str) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._with("chat.completion.chunk", choices=[choice])

    def usage_chunk(self, usage: dict[str, int]) -> dict[str, Any]:
        return self._with("chat.completion.chunk", choices=[], usage=usage)

    def _with(self, kind: str, **fields: object) -> dict[str, Any]:
        return {**msgspec.structs.asdict(self), "object": kind, **fields}


def usage(input_tokens: int, output_tokens: int) -> dict[str, int]:
    return {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }


def model(name: str, created: int) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": created, "owned_by": "agentbox"}


def failure(error: AgentboxError) -> dict[str, Any]:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}
