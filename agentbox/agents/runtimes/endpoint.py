"""The client of an OpenAI-compatible chat endpoint, and what its refusals mean."""

import asyncio
import re
from typing import Any

import msgspec
from msgspec import Struct

from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core
from agentbox.core.outbound import Reply
from agentbox.errors import Invalid, Unavailable

MAX_REPLY_BYTES = 8 * 1024 * 1024
REPLY_SECONDS = 600
RETRY_SECONDS, LONGEST_RETRY_SECONDS = (1, 4, 15), 60
_PASSING = (429, 502, 503, 504, 529)
# The protocol has no codes for these. In the words of Ollama, llama.cpp and vLLM:
_NO_TOOLS = re.compile(rb"not support tools|tools param requires|--enable-auto-tool-choice")
# And of OpenAI, llama.cpp, vLLM and Anthropic:
_TOO_LONG = re.compile(rb"context[ _](?:length|size|window)|prompt is too long")
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)


class NoTools(Unavailable):
    """The model cannot use tools."""


class TooLong(Unavailable):
    """The request does not fit the model's context window."""


class Function(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None

    def parsed(self) -> dict[str, Any]:
        if isinstance(self.arguments, dict):
            return self.arguments
        try:
            return msgspec.json.decode(self.arguments or "{}", type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise Invalid(f"The arguments are not a JSON object: {error}") from None


class ToolCall(Struct):
    function: Function
    id: str | None = None


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[ToolCall] | None = None

    @property
    def text(self) -> str:
        said = self.content or self.refusal or ""
        return _THINKING.sub("", said if isinstance(said, str) else "".join(p.text for p in said))


class _Choice(Struct):
    message: dict[str, Any]
    finish_reason: str | None = None


class _Choices(Struct):
    choices: tuple[_Choice, ...]


class Completion(Struct):
    text: str
    tool_calls: list[ToolCall]
    cut_short: bool
    message: dict[str, Any]
    """As it came, since some providers need their own extra fields back."""


class Endpoint:
    def __init__(self, core: Core, name: str, settings: AgentSettings) -> None:
        self._core, self._name, self._settings = core, name, settings
        self._url = f"{settings.endpoint}/chat/completions"

    async def complete(self, messages: list[Any], tools: list[Any]) -> Completion:
        if not self._settings.model:
            raise Unavailable(f"no model is named. Set agents.{self._name}.model, and restart")
        request = {"model": self._settings.model, "messages": messages}
        reply = await self._post(msgspec.json.encode(request | ({"tools": tools} if tools else {})))
        if reply.status != 200:
            raise self._refusal(reply)
        try:
            choice = msgspec.json.decode(reply.body, type=_Choices).choices[0]
            said = msgspec.convert(choice.message, _Message)
        except (ValueError, IndexError, RecursionError):
            raise Unavailable(
                f"{self._url} did not send a chat completion: {self._complaint(reply)}"
            ) from None
        cut_short = choice.finish_reason == "length"
        return Completion(said.text, said.tool_calls or [], cut_short, choice.message)

    async def _post(self, body: bytes) -> Reply:
        waits = iter(RETRY_SECONDS)
        while True:
            reply = await self._core.outbound.request(
                "POST",
                self._url,
                headers={"Content-Type": "application/json", **self._authorization()},
                body=body,
                trusted=[self._url],
                max_bytes=MAX_REPLY_BYTES,
                seconds=REPLY_SECONDS,
            )
            if (wait := _retry_after(reply, next(waits, None))) is None:
                return reply
            await asyncio.sleep(wait)

    def _authorization(self) -> dict[str, str]:
        if (name := self._settings.api_key_secret) is None:
            return {}
        if (key := self._core.secret(name)) is None:
            raise Unavailable(f"its API key is missing. Run `agentbox secret set {name}`")
        if not key.isprintable():
            raise Unavailable(f"its API key is not one line. Run `agentbox secret set {name}`")
        return {"Authorization": f"Bearer {key}"}

    def _refusal(self, reply: Reply) -> Unavailable:
        cause = f"{self._url} answered HTTP {reply.status}: {self._complaint(reply).rstrip('.')}"
        if reply.status in (401, 403):
            cure = f"Check agents.{self._name}.api_key_secret, and the key under that name"
            return Unavailable(f"{cause}. {cure}")
        if reply.status == 404:
            return Unavailable(f"{cause}. Check the model's name; an endpoint usually ends in /v1")
        if _NO_TOOLS.search(reply.body):
            return NoTools(cause)
        if reply.status == 413 or _TOO_LONG.search(reply.body):
            return TooLong(f"{cause}. Ask for less, or give the model a larger context")
        return Unavailable(cause)

    def _complaint(self, reply: Reply) -> str:
        try:
            text = str(msgspec.json.decode(reply.body)["error"]["message"])
        except (ValueError, LookupError, TypeError, RecursionError):
            text = reply.body.decode(errors="replace")
        return " ".join(self._core.privacy.mask(text[:16_000]).split())[:500]


def _retry_after(reply: Reply, wait: float | None) -> float | None:
    """How long to wait for a busy or loading server. OpenAI also says 429 to an empty account."""
    if wait is None or reply.status not in _PASSING or b"insufficient_quota" in reply.body:
        return None
    asked = reply.headers.get("Retry-After", "")
    wait = float(asked) if asked.isdecimal() else wait
    return wait if wait <= LONGEST_RETRY_SECONDS else None
