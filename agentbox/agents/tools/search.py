"""Finding a tool on demand, among the box's own, the MCP servers' and the skills."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import cached_property

from agentbox.agents.mcp.pool import McpServers
from agentbox.agents.mcp.server import Server
from agentbox.agents.skills.library import SkillLibrary
from agentbox.agents.tools.builtin import builtin_tools
from agentbox.agents.tools.offer import Offer, finders
from agentbox.agents.tools.ranking import Index
from agentbox.api import added_tools as api
from agentbox.api.added_tools import FoundTools, ToolInfo, as_text, names_within
from agentbox.clip import clip
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError

PROGRAMS_LIST_BYTES = 1800
"""A coding agent's prompt is large anyway. Claude Code cuts a description at about 2,000."""
_FOUND_AT_ONCE, _SKILLS_AT_ONCE, _FOUND_BYTES = 4, 3, 10_000
_NAMES_BYTES, _INSTRUCTIONS_BYTES = 3000, 1500


@dataclass
class ToolSearch(Part):
    core: Core
    servers: McpServers
    skills: SkillLibrary
    _indexes: dict[str, Index[ToolInfo]] = field(default_factory=dict)
    """By agent, for as long as its tools stay the same."""

    @cached_property
    def _builtin(self) -> list[ToolInfo]:
        return [ToolInfo(one.name, one.description, one.schema) for one in builtin_tools(self.core)]

    async def settings_changed(self) -> None:
        vars(self).pop("_builtin", None)

    @api.ListAddedTools.handler
    async def _list(self, caller: str, _: api.ListAddedTools) -> list[ToolInfo]:
        offer = self._offer(self.core.agent_name(caller) or "")
        reader = offer.skill_reader(PROGRAMS_LIST_BYTES)
        servers = offer.server_names(PROGRAMS_LIST_BYTES)
        return [*reader, *finders(servers or "skills")] if reader or servers else []

    def _offer(self, agent: str) -> Offer:
        return Offer(agent, self.servers.names(agent), self.skills)

    @api.SearchTools.handler
    async def _search(self, caller: str, wanted: api.SearchTools) -> FoundTools:
        agent = self.core.agent_name(caller) or ""
        query = wanted.query[:1000]
        words = set(re.findall(r"[\w-]+", query.lower()))
        servers = self.servers.of(agent)
        named = [server for server in servers if server.name in words]
        notes = await asyncio.gather(*(_update(one, is_named=one in named) for one in servers))
        tools = [*self._builtin, *(tool for server in servers for tool in _tools_of(server))]

        found = [tool for tool in tools if tool.name.lower() in words and "_" in tool.name]
        skills = []
        if not found:
            index = self._indexes.get(agent)
            if index is None or index.items != tools:
                index = self._indexes[agent] = await asyncio.to_thread(Index, tools)
            found = [match.item for match in index.matches(query)[:_FOUND_AT_ONCE]]
            skills = self.skills.of(agent).search(query)[:_SKILLS_AT_ONCE]
            notes += map(_overview, named)
        shown = _within(found, _FOUND_BYTES)
        if left_out := [tool.name for tool in found[len(shown) :]]:
            notes.append(f"These match too. Search for one by name: {' '.join(left_out)}")
        if not (found or skills or named):
            notes.append(f"None matches. There are: {' '.join(one.name for one in self._builtin)}")
            notes.append(self._offer(agent).server_names(_NAMES_BYTES))
        return FoundTools(shown, skills, [note for note in notes if note])


def _tools_of(server: Server) -> list[ToolInfo]:
    return [tool.info for tool in server.listing.tools] if server.listing else []


async def _update(server: Server, *, is_named: bool) -> str:
    """A search starts a server only to learn its tools, and only if asked for it by name."""
    if server.listing is None and not is_named:
        return f"The MCP server {server.name} has listed no tools yet. Search for its name."
    may_differ = server.was_called and server.is_running and not server.is_busy
    if server.listing is None or may_differ:
        try:
            async with server.in_use():
                await server.refresh()
        except AgentboxError as error:
            return str(error)
    return ""


def _overview(server: Server) -> str:
    if server.listing is None:
        return ""
    names = names_within([tool.name for tool in _tools_of(server)], _NAMES_BYTES)
    advice = clip(server.listing.instructions, _INSTRUCTIONS_BYTES).strip()
    return f"{server.name} has: {names or 'no tools'}" + (f"\nIt says: {advice}" if advice else "")


def _within(tools: list[ToolInfo], room: int) -> list[ToolInfo]:
    """Whole definitions, and at least one."""
    kept: list[ToolInfo] = []
    for tool in tools:
        room -= len(as_text(tool).encode())
        if kept and room < 0:
            break
        kept.append(tool)
    return kept
