"""The front doors, put together."""

from agentbox.agents.assembly import Agents
from agentbox.core.core import Core, Part
from agentbox.front_doors.chat_completions import ChatCompletions
from agentbox.front_doors.file_routes import FileRoutes
from agentbox.front_doors.mcp_http import McpRoute
from agentbox.front_doors.openai_files import OpenAiFiles
from agentbox.front_doors.turn_streams import TurnStreams


def front_door_parts(core: Core, agents: Agents) -> list[Part]:
    return [
        TurnStreams(core, agents.turns, agents.files),
        ChatCompletions(core, agents.turns, agents.meter, OpenAiFiles(core, agents.files)),
        FileRoutes(core, agents.files),
        McpRoute(core),
    ]
