"""An agent's tools. A few are offered in each prompt, and two of those lead to all the others."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import msgspec

from agentbox.agents.tools.offer import Offer, finders
from agentbox.agents.tools.pictures import take_pictures
from agentbox.agents.turns.request import TurnRequest
from agentbox.api.added_tools import McpResult, ToolInfo, as_text
from agentbox.clip import clip
from agentbox.errors import AgentboxError, Denied, Invalid, NotFound

MAX_RESULT_BYTES = 16_000
CORE = (
    *("kernel_exec", "memory_store", "memory_search", "notify", "file_send"),
    *("pod_read", "pod_write", "web_fetch", "web_search"),
)
"""Always offered. Each costs its tokens in every request."""
FOR_CODING = ("aci_view_file", "aci_edit_file", "aci_search_repo", "aci_run_tests")
"""Offered too in a task's workspace."""
_NAMES_BYTES = 600
RunByName = Callable[[str, TurnRequest, dict[str, Any]], Awaitable[object]]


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


@dataclass(frozen=True)
class ToolResult:
    text: str
    failed: bool
    denied: bool = False


class Toolbox:
    """What is offered changes only with the settings, so providers' caches keep working."""

    def __init__(self, tools: Iterable[Tool], added: Offer, run: RunByName) -> None:
        """`run` calls the tools that are not among these. With none of these, there are none."""
        self._run = run
        self._added = added
        self.stock(tools)

    def stock(self, tools: Iterable[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def offered(self, *, coding: bool) -> list[Tool]:
        names = CORE + FOR_CODING if coding else CORE
        own = [self._tools[name] for name in names if name in self._tools]
        return [*own, *self._finders, *map(self._as_tool, self._added.skill_reader())]

    async def use(
        self,
        request: TurnRequest,
        name: str,
        arguments: dict[str, Any],
        announce: Callable[[str], None],
        show: Callable[[list[bytes]], None] = lambda _: None,
    ) -> ToolResult:
        """Any tool by name, offered or not. A failure is a result too. `show` gets pictures."""
        denied = False
        try:
            while name == "tool_call":
                name = str(arguments.get("name"))
                arguments = parse_arguments(arguments.get("arguments"))
            announce(name)
            result = await self._named(name).run(request, arguments)
            failed = isinstance(result, McpResult) and result.is_error
        except AgentboxError as error:
            result = {"ok": False, "error": str(error)}
            failed = True
            denied = isinstance(error, Denied)
        show(take_pictures(result))
        return ToolResult(clip(as_text(result), MAX_RESULT_BYTES), failed, denied)

    def _named(self, name: str) -> Tool:
        if not self._tools:
            raise NotFound("This agent has no tools.")
        return self._tools.get(name) or self._as_tool(ToolInfo(name, "", {}))

    def _as_tool(self, info: ToolInfo) -> Tool:
        return Tool(info.name, info.description, info.parameters, partial(self._run, info.name))

    @cached_property
    def _finders(self) -> list[Tool]:
        others = clip(" ".join(name for name in self._tools if name not in CORE), _NAMES_BYTES)
        names = f"{others}\n{self._added.server_names()}".rstrip()
        return [self._as_tool(info) for info in finders(names)]


def parse_arguments(given: object) -> dict[str, Any]:
    """Models send none as `null` or as nothing, and some encode the object twice."""
    try:
        while isinstance(given, str):
            given = msgspec.json.decode(given.strip() or "null")
        # An SDK may give an object that holds half of a surrogate pair, which this refuses.
        return msgspec.json.decode(msgspec.json.encode(given or {}), type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The arguments are not a JSON object: {error}") from None
