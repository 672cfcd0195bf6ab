"""The agents' servers, and the gate before their tools."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from agentbox.agents.mcp.listing import ListedTool, Listing
from agentbox.agents.mcp.server import Server
from agentbox.agents.network.running import RunningPrograms
from agentbox.agents.runtimes.output import Output
from agentbox.agents.tools.asking import Asking
from agentbox.api.added_tools import SEPARATOR, CallMcpTool, McpResult
from agentbox.background import Background
from agentbox.config.agents import AgentSettings
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.errors import Forbidden, Invalid, NotFound
from agentbox.governance.action import Action
from agentbox.identity.rights import Role
from agentbox.nostr.jcs import canonical


def rule_prefix(server: str) -> str:
    """How the standing rules for a server's tools begin."""
    return f"mcp:{server}{SEPARATOR}"


@dataclass
class McpServers(Part):
    core: Core
    settings: defaultdict[str, AgentSettings]
    logs: defaultdict[str, Output]
    programs: RunningPrograms
    asking: Asking
    _made: dict[tuple[str, str], Server] = field(default_factory=dict)
    _background: Background = field(default_factory=Background)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._background:
            yield
            await asyncio.gather(*(server.retire() for server in self._made.values()))

    def names(self, agent: str) -> list[str]:
        return list(self.settings[agent].mcp) if agent in self.settings else []

    def of(self, agent: str) -> list[Server]:
        return [self.get(agent, name) for name in self.names(agent)]

    def get(self, agent: str, name: str) -> Server:
        self.stop_outdated()
        if name not in self.names(agent):
            present = ", ".join(self.names(agent)) or "none"
            raise NotFound(f"{agent} has no MCP server named {name!r:.60}. It has: {present}.")
        if (agent, name) not in self._made:
            self._made[agent, name] = Server(
                self.core,
                self.programs,
                self._background,
                agent,
                name,
                self.settings[agent].mcp[name],
                self.logs[agent],
                self._programs_see_arguments,
            )
        return self._made[agent, name]

    def stop_outdated(self, *_: object) -> None:
        """Those whose settings have changed or gone."""
        for (agent, name), server in list(self._made.items()):
            if name not in self.names(agent) or self.settings[agent].mcp[name] != server.settings:
                self._background.start(self._made.pop((agent, name)).retire())

    async def _programs_see_arguments(self) -> bool:
        """Programs get /proc, which under Landlock shows every process of the machine."""
        has_program = any(one.has_runtime and not one.is_model for one in self.settings.values())
        return has_program and await self.core.sandbox.backend() == "landlock"

    @CallMcpTool.handler
    async def _call(self, caller: str, wanted: CallMcpTool, workspace: str) -> McpResult:
        result = await self._through_the_gate(caller, wanted)
        for listener in self.core.on_plots if result.images else ():  # They come with the answer.
            listener(caller, workspace, "", result.images)
        return result

    async def _through_the_gate(self, caller: str, wanted: CallMcpTool) -> McpResult:
        """Each call lists the tools first, since a server need not say that one has changed."""
        agent = self.core.agent_name(caller)
        if agent is None:
            raise Forbidden("MCP servers belong to agents. Call this with an agent's token.")
        self.core.privacy.check(msgspec.json.encode(wanted.arguments), "these arguments")
        permit = partial(self.asking.permit, caller)
        approved = None
        while True:
            if self.core.grants.holds(caller, Role.PAUSED):  # Its kernels may run on.
                raise Forbidden("This agent is paused. Its operator can resume it.")
            server = self.get(agent, wanted.name.partition(SEPARATOR)[0])
            async with server.in_use():
                listing = await server.refresh()
                if (tool := listing.find(wanted.name)) is None:
                    raise NotFound(
                        f"There is no tool {wanted.name!r:.80}. Look for one with tool_search."
                    )
                action = self._action(listing, tool, wanted.arguments)
                if action is None or tool.digest == approved:
                    return await server.call(tool, wanted.arguments, permit)
            _check_required(tool, wanted.arguments)
            await permit(action)  # Meanwhile others may use the server, and it may change.
            await server.accept(tool)
            approved = tool.digest

    def _action(
        self, listing: Listing, tool: ListedTool, arguments: dict[str, Any]
    ) -> Action | None:
        """A standing rule covers one definition of one tool, for the operator or for others."""
        scope = f"mcp:{tool.info.name}:{tool.digest}"
        why = listing.why_it_asks(tool)
        if not for_operator(self.core.grants):
            scope += ":guests"
            why = ", and ".join(filter(None, ["it is for someone other than you", why]))
        details: dict[str, Any] = {"arguments": _approvable(arguments)}
        if tool.digest not in listing.accepted:
            details["description"] = tool.info.description[:2000]
        server, _, name = tool.info.name.partition(SEPARATOR)
        return Action(scope, f"Use {name} on {server} ({why})", details) if why else None


def _check_required(tool: ListedTool, arguments: dict[str, Any]) -> None:
    """The operator is not asked about a call that can only fail."""
    required = tool.info.parameters.get("required")
    names = map(str, required) if isinstance(required, list) else ()
    if missing := ", ".join(name for name in names if name not in arguments):
        raise Invalid(f"{tool.info.name} needs {missing:.200}. tool_search shows its parameters.")


def _approvable(arguments: dict[str, Any]) -> object:
    """As text if they hold an integer over 2**53, such as an id, which has no canonical form."""
    try:
        canonical(arguments)
    except Invalid:
        return msgspec.json.encode(arguments).decode()
    return arguments
