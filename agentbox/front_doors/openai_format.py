"""The requests and replies of OpenAI's Chat Completions API, with no I/O."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentbox.agents.turns.reply import Reply
from agentbox.api.files import File
from agentbox.errors import AgentboxError, Invalid

_TEXT_TYPES = ("text", "refusal")
_INLINE_PICTURE = re.compile(r"!\[[^][\n]{0,200}\]\(data:image/[^()\s]*+\)")


class FileSource(Struct):
    """A file of a message: uploaded before, at a URL, or in the request itself."""

    file_id: str = ""
    data: str = ""
    """A URL, a data URL or bare base64."""
    name: str = ""
    kind: str = ""
    """The media type, where the data does not state one."""


class _ImageUrl(Struct):
    url: str


class _Audio(Struct):
    data: str
    format: str = "wav"


class _File(Struct):
    file_id: str | None = None
    file_data: str | None = None
    filename: str | None = None


class _ContentPart(Struct):
    type: str
    text: str = ""
    refusal: str = ""
    image_url: _ImageUrl | str | None = None
    input_audio: _Audio | None = None
    file: _File | None = None

    @property
    def source(self) -> FileSource:
        image, sound, file = self.image_url, self.input_audio, self.file
        if self.type == "image_url" and image:
            return FileSource(data=image if isinstance(image, str) else image.url, name="picture")
        if self.type == "input_audio" and sound:
            return FileSource(data=sound.data, name="voice", kind=f"audio/{sound.format}")
        if self.type == "file" and file and (file.file_id or file.file_data):
            return FileSource(file.file_id or "", file.file_data or "", file.filename or "")
        raise Invalid(
            f"A content part of type {self.type!r:.40} is unknown or empty. "
            "Send text, image_url, input_audio or file."
        )


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_ContentPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            words = [part for part in self.content if part.type in _TEXT_TYPES]
            text = "\n".join(part.text or part.refusal for part in words)
        else:
            text = self.content or ""
        # The data of a picture that came with an answer would fill the model's window.
        return _INLINE_PICTURE.sub("", text).strip() if self.role == "assistant" else text

    @property
    def files(self) -> list[FileSource]:
        parts = self.content if isinstance(self.content, list) and self.role == "user" else []
        return [part.source for part in parts if part.type not in _TEXT_TYPES]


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
    def earlier(self) -> list[_Message]:
        return [m for m in self.messages[:-1] if m.role in ("user", "assistant")]


def read_request(body: bytes) -> CompletionRequest:
    """What the agent could not honour is refused, since ignoring it would give a wrong answer."""
    try:
        asked = msgspec.json.decode(body, type=CompletionRequest)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{error}. Send `model`, as an agent's name, and `messages`.") from None
    last = asked.messages[-1] if asked.messages else None
    if not (last and last.role == "user" and (last.files or last.text.strip())):
        raise Invalid("The last message must be a user's, and hold some text or a file.")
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

    def whole(self, text: str, reply: Reply, usage: dict[str, int]) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": text, "refusal": None}
        if reply.transcript:
            message["reasoning_content"] = f"Heard: {reply.transcript}"
        if reply.files:
            message["files"] = reply.files
        finish_reason = reply.finish_reason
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


def file_object(file: File, created: int) -> dict[str, Any]:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size,
        "created_at": created,
        "filename": file.name,
        "purpose": "user_data",
        "status": "processed",
    }


def failure(error: AgentboxError) -> dict[str, Any]:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}
