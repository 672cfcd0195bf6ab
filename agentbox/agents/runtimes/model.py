"""A model behind an OpenAI-compatible chat endpoint, with a loop over the box's tools."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec

from agentbox.agents.runtimes.base import Turn
from agentbox.agents.runtimes.endpoint import Completion, Endpoint, Function, NoTools, TooLong
from agentbox.agents.runtimes.output import Output
from agentbox.api import harness_tools
from agentbox.api.harness import CellResult
from agentbox.clip import clip
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Unavailable

MAX_ROUNDS = 25
MAX_RESULT_BYTES = 16_000
_SHORTEST_RESULT_BYTES = 1000


@dataclass
class _Prompt:
    system: str
    history: list[dict[str, Any]]
    exchange: list[dict[str, Any]]
    """The new message, and the tool calls and results that have followed it."""
    tools: list[dict[str, Any]]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [{"role": "system", "content": self.system}, *self.history, *self.exchange]

    def shorten(self) -> str | None:
        """Give up what matters least, and say what that was."""
        if self.history:
            older_exchanges = (len(self.history) + 3) // 4
            del self.history[: 2 * older_exchanges]
            return "the older half of the conversation"
        results = [said for said in self.exchange if said["role"] == "tool"]
        if long := [said for said in results if len(said["content"]) > _SHORTEST_RESULT_BYTES]:
            for said in long:
                said["content"] = clip(said["content"], len(said["content"]) // 2)
            return "the middle of long tool results"
        if self.tools and not results:
            self.tools = []
            return "the tools"
        return None


class ModelRuntime:
    def __init__(self, core: Core, name: str, settings: AgentSettings, log: Output) -> None:
        self._core, self._log = core, log
        self._endpoint = Endpoint(core, name, settings)
        self._tools = _tool_list() if settings.tools else []
        self._system = (
            settings.instructions
            or f"You are {name}, an agent in your operator's agentbox, answering in a chat."
        )

    async def answer(self, turn: Turn) -> str:
        history = [{"role": turn.role_of(said), "content": said.content} for said in turn.history]
        exchange: list[dict[str, Any]] = [{"role": "user", "content": turn.text}]
        prompt = _Prompt(self._system, history, exchange, self._tools)
        for _ in range(MAX_ROUNDS):
            said = await self._complete(prompt)
            if not said.tool_calls:
                turn.say(said.text)
                if said.cut_short and not said.text.strip():
                    raise Unavailable("its model ran out of tokens before it began to answer")
                return said.text + ("\n\n(The model ran out of tokens.)" if said.cut_short else "")
            await turn.acting()
            exchange.append(said.message | {"role": "assistant"})
            for call in said.tool_calls:
                result = await self._use(turn, call.function)
                exchange.append({"role": "tool", "tool_call_id": call.id or "", "content": result})
        raise Unavailable(f"its model was still calling tools after {MAX_ROUNDS} rounds")

    async def forget(self, conversation: str) -> None:
        """An endpoint holds nothing between turns."""

    async def close(self) -> None:
        """Its connections belong to the box's outbound client."""

    async def _complete(self, prompt: _Prompt) -> Completion:
        while True:
            try:
                return await self._endpoint.complete(prompt.messages, prompt.tools)
            except NoTools as refusal:
                if not prompt.tools:
                    raise
                prompt.tools = self._tools = []
                self._log.write(f"going on without tools: {refusal}\n")
            except TooLong:
                if (lost := prompt.shorten()) is None:
                    raise
                self._log.write(f"the model's context is full: leaving out {lost}\n")

    async def _use(self, turn: Turn, function: Function) -> str:
        """The model hears of a failure as a result, so that it can correct itself."""
        turn.did(function.name, self._log)
        try:
            operation = harness_tools.tool_call(function.name, function.parsed())
            result = await self._core.operations.call(turn.agent, operation, turn.request.workspace)
        except AgentboxError as error:
            result = {"ok": False, "error": str(error)}
        if isinstance(result, CellResult):  # A tool's result can only be text.
            result = msgspec.structs.replace(result, images=[])
        return clip(msgspec.json.encode(result).decode(), MAX_RESULT_BYTES)


@cache
def _tool_list() -> list[dict[str, Any]]:
    functions = (
        {
            "name": name,
            "description": harness_tools.description(kind),
            "parameters": harness_tools.input_schema(kind),
        }
        for name, kind in harness_tools.TOOLS.items()
    )
    return [{"type": "function", "function": function} for function in functions]
