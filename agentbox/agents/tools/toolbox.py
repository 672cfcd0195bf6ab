"""An agent's tools. A few are offered in each prompt, and two of those lead to all the others."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from agentbox.agents.turns.request import TurnRequest
from agentbox.clip import clip
from agentbox.errors import AgentboxError, Invalid, NotFound

MAX_RESULT_BYTES = 16_000
CORE = (
    *("kernel_exec", "memory_store", "memory_search", "notify"),
    *("pod_read", "pod_write", "web_fetch", "web_search"),
)
"""Always offered. Each costs its tokens in every request."""
FOR_CODING = ("aci_view_file", "aci_edit_file", "aci_search_repo", "aci_run_tests")
"""Offered too in a task's workspace."""
_FOUND_AT_ONCE = 4
_NAMES_BYTES = 600


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[TurnRequest, dict[str, Any]], Awaitable[object]]
    """Gives text, or what can be written as JSON. It asks at the gate itself, if it has to."""

    @cached_property
    def as_json(self) -> str:
        shown = {"name": self.name, "description": self.description, "parameters": self.schema}
        return msgspec.json.encode(shown).decode()


class Toolbox:
    """What is offered never changes within a conversation, so providers' caches keep working."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def offered(self, *, coding: bool) -> list[Tool]:
        names = CORE + FOR_CODING if coding else CORE
        return [*(self._tools[name] for name in names if name in self._tools), *self._finders]

    async def use(
        self,
        request: TurnRequest,
        name: str,
        arguments: dict[str, Any],
        announce: Callable[[str], None],
    ) -> str:
        """Any tool by its name, offered or not. A failure is a result too."""
        try:
            while name == "tool_call":
                name = str(arguments.get("name"))
                arguments = parse_arguments(arguments.get("arguments"))
            announce(name)
            result = await self._named(name).run(request, arguments)
        except AgentboxError as error:
            result = {"ok": False, "error": str(error)}
        text = result if isinstance(result, str) else msgspec.json.encode(result).decode()
        return clip(text, MAX_RESULT_BYTES)

    def _named(self, name: str) -> Tool:
        for tool in (*self._tools.values(), *self._finders):
            if tool.name == name:
                return tool
        raise NotFound(f"There is no tool {name!r:.80}. Look for one with tool_search.")

    @cached_property
    def _finders(self) -> list[Tool]:
        others = clip(" ".join(name for name in self._tools if name not in CORE), _NAMES_BYTES)
        text = {"type": "string"}
        return [
            Tool(
                "tool_search",
                f"Get the description and parameters of more tools, by name or purpose: {others}",
                {"type": "object", "properties": {"query": text}, "required": ["query"]},
                self._search,
            ),
            Tool(
                "tool_call",
                "Call a tool that tool_search described.",
                {
                    "type": "object",
                    "properties": {
                        "name": text,
                        "arguments": {"type": "object", "additionalProperties": True},
                    },
                    "required": ["name", "arguments"],
                },
                self._search,  # Never run: `use` unwraps the call.
            ),
        ]

    async def _search(self, _: TurnRequest, arguments: dict[str, Any]) -> str:
        words = set(re.findall(r"\w{2,}", str(arguments.get("query", ""))[:1000].lower()))
        found = [tool for tool in self._tools.values() if tool.name.lower() in words]
        if not found:
            scored = [(_score(tool, words), tool) for tool in self._tools.values()]
            scored.sort(key=lambda pair: -pair[0])
            found = [tool for score, tool in scored[:_FOUND_AT_ONCE] if score]
        described = "\n".join(tool.as_json for tool in found)
        return described or f"None matches. There are: {' '.join(self._tools)}"


def _score(tool: Tool, words: set[str]) -> int:
    stems = [word.removesuffix("s") for word in words if len(word) > 2]
    name, description = tool.name.lower(), tool.description.lower()
    return sum(len(stem) * (3 * (stem in name) + (stem in description)) for stem in stems)


def parse_arguments(given: object) -> dict[str, Any]:
    """Models send none as `null` or as nothing, and some encode the object twice."""
    try:
        while isinstance(given, str):
            given = msgspec.json.decode(given.strip() or "null")
        return msgspec.convert(given or {}, dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The arguments are not a JSON object: {error}") from None
