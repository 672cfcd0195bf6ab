"""Adding the servers that a pasted text describes."""

import asyncio
from dataclasses import dataclass

from agentbox.agents.mcp import pasted
from agentbox.api.agent_additions import AddedServers, AddMcpServers
from agentbox.api.mcp_servers import ListMcpServers, SetMcpServer
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid


@dataclass
class PastedServers(Part):
    core: Core

    @AddMcpServers.handler
    async def _add(self, caller: str, order: AddMcpServers) -> AddedServers:
        call = self.core.operations.call
        present = {one.name: one for one in await call(caller, ListMcpServers(order.name))}
        wanted, turned_off = await asyncio.to_thread(_read, order)
        servers = [
            await call(caller, SetMcpServer(order.name, server, **fields))
            for server, fields in pasted.by_name(wanted, order.server, present).items()
        ]
        return AddedServers(servers, turned_off)


def _read(order: AddMcpServers) -> tuple[list[tuple[str, pasted.Fields]], list[str]]:
    found = pasted.from_text(order.text)
    wanted = [(key, pasted.located(one, here=None)) for key, one in found.items() if one]
    if len(wanted) > 1 and (order.server or order.env or order.headers):
        raise Invalid("A name, variables and headers are for one server, and there are several.")
    for _, fields in wanted:
        fields["env"] = fields.get("env", {}) | order.env
        fields["headers"] = fields.get("headers", {}) | order.headers
    return wanted, [key for key, one in found.items() if one is None]
