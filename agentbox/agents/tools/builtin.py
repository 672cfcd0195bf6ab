"""The box's own operations, as tools."""

from functools import partial
from typing import Any

from agentbox.agents.tools.toolbox import Tool
from agentbox.agents.turns.request import TurnRequest
from agentbox.api.harness_tools import TOOLS, description, input_schema, tool_call
from agentbox.api.tool_output import as_shown
from agentbox.core.core import Core


def builtin_tools(core: Core) -> list[Tool]:
    return [
        Tool(name, description(kind), _brief(input_schema(kind)), partial(run_tool, core, name))
        for name, kind in TOOLS.items()
        if name != "web_search" or core.settings.web.search_base
    ]


def _brief(schema: dict[str, Any]) -> dict[str, Any]:
    """A call with an unknown argument is refused anyway, so no request spends bytes to say so."""
    return {key: value for key, value in schema.items() if key != "additionalProperties"}


async def run_tool(
    core: Core, name: str, request: TurnRequest, arguments: dict[str, Any]
) -> object:
    operation = tool_call(name, arguments)
    return as_shown(await core.operations.call(request.agent, operation, request.workspace))
