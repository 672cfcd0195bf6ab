"""A model behind an OpenAI-compatible chat endpoint, with a loop over the box's tools."""

import re
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from agentbox.agents.output import Output
from agentbox.agents.runtimes.base import Turn
from agentbox.api import harness_tools as tools
from agentbox.config.agents import AgentSettings
from agentbox.errors import AgentboxError, Invalid, Unavailable
from agentbox.runtime.core import Core

MAX_ROUNDS = 25
MAX_RESULT_CHARACTERS = 16_000
MAX_REPLY_BYTES = 8 * 1024 * 1024
REPLY_SECONDS = 600
_NO_TOOLS = re.compile(rb"not support tools|tools param requires|--enable-auto-tool-choice")
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


class _Function(Struct):
    name: str
    arguments: str | dict[str, Any] = "{}"

    def parsed(self) -> dict[str, Any]:
        if isinstance(self.arguments, dict):
            return self.arguments
        try:
            return msgspec.json.decode(self.arguments or "{}", type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise Invalid(f"The arguments are not a JSON object: {error}") from None


class _ToolCall(Struct):
    function: _Function
    id: str = ""


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    message: dict[str, Any]
    finish_reason: str | None = None


class _Completion(Struct):
    choices: tuple[_Choice, ...]


class ModelRuntime:
    def __init__(self, core: Core, name: str, settings: AgentSettings, log: Output) -> None:
        self._core, self._name, self._settings, self._log = core, name, settings, log
        self._offer_tools = settings.tools

    async def answer(self, turn: Turn) -> str:
        if not self._settings.model:
            raise Unavailable(f"no model is named. Set agents.{self._name}.model, and restart")
        role = f"You are {self._name}, an agent in your operator's agentbox, answering in a chat."
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": self._settings.instructions or role},
            *({"role": turn.role_of(said), "content": said.content} for said in turn.history),
            {"role": "user", "content": turn.text},
        ]
        for _ in range(MAX_ROUNDS):
            choice, said = await self._complete(messages)
            if not said.tool_calls:
                text = _THINKING.sub("", said.content or said.refusal or "")
                turn.show(text)
                cut = text and choice.finish_reason == "length"
                return text + ("\n\n(The model ran out of tokens.)" if cut else "")
            await turn.acting()
            # Whole, since some providers need their own extra fields back.
            messages.append({"role": "assistant"} | choice.message)
            for call in said.tool_calls:
                result = await self._use(turn, call.function)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        raise Unavailable(f"its model was still calling tools after {MAX_ROUNDS} rounds")

    async def forget(self, conversation: str) -> None:
        """An endpoint holds nothing between turns."""

    async def close(self) -> None:
        """Its connections belong to the box's outbound client."""

    async def _complete(self, messages: list[dict[str, Any]]) -> tuple[_Choice, _Message]:
        request: dict[str, Any] = {"model": self._settings.model, "messages": messages}
        if self._offer_tools:
            request["tools"] = _tool_list()
        url = f"{self._settings.endpoint}/chat/completions"
        reply = await self._core.outbound.request(
            "POST",
            url,
            headers={"Content-Type": "application/json", **self._authorization()},
            body=msgspec.json.encode(request),
            trusted=[url],
            max_bytes=MAX_REPLY_BYTES,
            seconds=REPLY_SECONDS,
        )
        if reply.status != 200:
            # Ollama, llama.cpp and vLLM each refuse tools for a model that cannot use them.
            if "tools" in request and reply.status in (400, 500) and _NO_TOOLS.search(reply.body):
                self._offer_tools = False
                self._log.write(f"going on without tools: {_complaint(reply.body)}\n")
                return await self._complete(messages)
            raise Unavailable(
                f"{url} answered HTTP {reply.status}: {_complaint(reply.body)[:500]}"
                f"{self._cure(reply.status)}"
            )
        try:
            choice = msgspec.json.decode(reply.body, type=_Completion).choices[0]
            return choice, msgspec.convert(choice.message, _Message)
        except (ValueError, IndexError, RecursionError):
            raise Unavailable(
                f"{url} did not send a chat completion: {_complaint(reply.body)}"
            ) from None

    async def _use(self, turn: Turn, function: _Function) -> str:
        """The model hears of a failure as a result, so that it can correct itself."""
        turn.did(function.name, self._log)
        try:
            operation = tools.tool_call(function.name, function.parsed())
            result = msgspec.json.encode(await self._core.operations.call(turn.agent, operation))
        except AgentboxError as error:
            result = msgspec.json.encode({"ok": False, "error": str(error)})
        text = result.decode()
        return text[:MAX_RESULT_CHARACTERS] + (
            " (cut short)" if text[MAX_RESULT_CHARACTERS:] else ""
        )

    def _authorization(self) -> dict[str, str]:
        if (name := self._settings.api_key_secret) is None:
            return {}
        if (key := self._core.secret(name)) is None:
            raise Unavailable(f"its API key is missing. Run `agentbox secret set {name}`")
        return {"Authorization": f"Bearer {key}"}

    def _cure(self, status: int) -> str:
        if status in (401, 403):
            return f". Check agents.{self._name}.api_key_secret, and the key under that name"
        return ". Check the model's name; an endpoint usually ends in /v1" if status == 404 else ""


def _complaint(body: bytes) -> str:
    return " ".join(body[:2000].decode(errors="replace").split())


@cache
def _tool_list() -> list[dict[str, Any]]:
    functions = (
        {
            "name": name,
            "description": tools.description(kind),
            "parameters": tools.input_schema(kind),
        }
        for name, kind in tools.TOOLS.items()
    )
    return [{"type": "function", "function": function} for function in functions]
