"""MCP servers and skills in the forms in which people have them: pasted, or as files."""

from typing import Annotated

from msgspec import Meta, Struct

from agentbox.api.agent_skills import AddedSkill, SkillFile
from agentbox.api.mcp_servers import McpServerInfo
from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

MAX_UPLOADED_FILES = 10_000


class AddedServers(Struct):
    servers: list[McpServerInfo]
    turned_off: Annotated[list[str], Meta(description="Those that were left out, as it says so.")]


class AddMcpServers(Operation[AddedServers]):
    """Give an agent the MCP servers that a text describes, and try each."""

    route = Route("POST", "/v1/agents/{name}/mcp", Right.OPERATE, signed_only=True)
    name: str
    text: Annotated[
        str,
        Meta(
            max_length=1 << 20,
            description="A command line, a URL, or another client's JSON or YAML settings.",
        ),
    ]
    server: Annotated[str, Meta(description="What to call it, if there is only one.")] = ""
    env: Annotated[dict[str, str], Meta(description="For its program.")] = {}  # noqa: RUF012
    headers: Annotated[dict[str, str], Meta(description="For its URL.")] = {}  # noqa: RUF012


class UploadedSkills(Struct):
    added: list[AddedSkill]
    problems: Annotated[list[str], Meta(description="Why any other was not added.")]


class UploadSkills(Operation[UploadedSkills]):
    """Add each skill that is in a folder's files, or in one zip file."""

    route = Route("POST", "/v1/agent-skills/uploads", Right.OPERATE, status=201)
    files: Annotated[list[SkillFile], Meta(min_length=1, max_length=MAX_UPLOADED_FILES)]
    agents: Annotated[
        tuple[str, ...] | None,
        Meta(description="Who gets them, beside those who had them. Empty: every agent."),
    ] = None
