"""Adding, checking and removing an agent's servers."""

import asyncio
from dataclasses import dataclass, field

import msgspec

from agentbox.agents.mcp import listing as listings
from agentbox.agents.mcp.keys import KeyRemover, references
from agentbox.agents.mcp.pool import McpServers, rule_prefix
from agentbox.agents.mcp.reach import with_named_places
from agentbox.agents.mcp.server import Server
from agentbox.api import mcp_servers as api
from agentbox.api.agents import ChangeAgent
from agentbox.config.mcp import SERVER_NAME, SERVER_NAME_RULE, McpServerSettings, check_servers
from agentbox.config.section import BadSetting, out_of_bounds
from agentbox.core.core import Core, Part
from agentbox.errors import AgentboxError, Invalid
from agentbox.identity.rights import Role
from agentbox.identity.secrets import Secrets
from agentbox.storage.database import Transaction


@dataclass
class McpOperations(Part):
    core: Core
    servers: McpServers
    _changing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @api.SetMcpServer.handler
    async def _set(self, caller: str, order: api.SetMcpServer) -> api.McpServerInfo:
        agent, name = self._agent(order.name), order.server.strip().lower()
        if not SERVER_NAME.fullmatch(name):
            raise Invalid(f"A server's name is {SERVER_NAME_RULE}.")
        secrets = Secrets(self.core.home)
        async with self._changing:
            present = self.servers.settings[agent].mcp
            is_new = bool(order.command or order.url)
            before = None if is_new else self.servers.get(agent, name).settings
            remover = KeyRemover(name, secrets.get, self._own_secrets(agent, name))
            try:
                settings = remover.clean(_merged(before, order))
                settings = with_named_places(settings) if is_new else settings
                check_servers(present | {name: settings})
            except (BadSetting, msgspec.ValidationError) as error:
                bad = error if isinstance(error, BadSetting) else out_of_bounds(error)
                problem = f"{bad.key} {bad.problem}" if bad else error
                raise Invalid(f"The server {name} was not saved: {problem}.") from None
            _check_storable(remover.taken)
            for secret, value in remover.taken.items():
                secrets.set(secret, value)
            await self._save(caller, agent, present | {name: settings})
        server = self.servers.get(agent, name)
        info = await self._try(server) if order.check else _info(server)
        info.stored_secrets = list(remover.taken)
        return info

    @api.ListMcpServers.handler
    async def _list(self, _: str, wanted: api.ListMcpServers) -> list[api.McpServerInfo]:
        return [_info(server) for server in self.servers.of(self._agent(wanted.name))]

    @api.CheckMcpServer.handler
    async def _check(self, _: str, order: api.CheckMcpServer) -> api.McpServerInfo:
        return await self._try(self._server(order.name, order.server))

    @api.RemoveMcpServer.handler
    async def _remove(self, caller: str, order: api.RemoveMcpServer) -> api.McpServerInfo:
        core = self.core

        def forget(tx: Transaction) -> None:
            listings.forget(tx, server.agent, server.name)
            for rule in core.grants.active(Role.RULE):
                if rule.key == key and rule.scope.startswith(rule_prefix(server.name)):
                    core.revoke(tx, caller, key, Role.RULE, rule.scope)

        async with self._changing:
            server = self._server(order.name, order.server)
            key = core.agent_key(server.agent)
            info = msgspec.structs.replace(_info(server), running=False)
            others = dict(self.servers.settings[server.agent].mcp)
            del others[server.name]
            await self._save(caller, server.agent, others)
            await core.db.write(forget)
        return info

    def _agent(self, typed_name: str) -> str:
        return self.core.agent_name(self.core.agent_key(typed_name)) or typed_name

    def _server(self, agent: str, name: str) -> Server:
        return self.servers.get(self._agent(agent), name.strip().lower())

    def _own_secrets(self, agent: str, name: str) -> frozenset[str]:
        """Those that this server uses, and nothing else does."""
        own: set[str] = set()
        shared: set[str | None] = set()
        for owner, settings in self.servers.settings.items():
            shared |= {settings.api_key_secret, *settings.env}
            for each, server in settings.mcp.items():
                (own if (owner, each) == (agent, name) else shared).update(references(server))
        return frozenset(own - shared)

    async def _save(self, caller: str, agent: str, servers: dict[str, McpServerSettings]) -> None:
        change = ChangeAgent(agent, {"mcp": msgspec.to_builtins(servers)})
        await self.core.operations.call(caller, change)

    async def _try(self, server: Server) -> api.McpServerInfo:
        problem = ""
        async with server.in_use():
            await server.stop(politely=True)
            try:
                await server.refresh(accept=True)
            except AgentboxError as error:
                problem = self.core.privacy.mask(str(error))
        return msgspec.structs.replace(_info(server), problem=problem)


def _merged(before: McpServerSettings | None, order: api.SetMcpServer) -> McpServerSettings:
    merged = msgspec.to_builtins(before) if before else {}
    for key in McpServerSettings.__struct_fields__:
        given = getattr(order, key)
        if given or given == 0:
            merged[key] = merged.get(key, {}) | given if isinstance(given, dict) else given
    if not order.write_paths:  # So that --read can take back what was opened for changes.
        kept = [path for path in merged.get("write_paths", ()) if path not in order.read_paths]
        merged["write_paths"] = kept
    return msgspec.convert(merged, McpServerSettings)


def _check_storable(secrets: dict[str, str]) -> None:
    for name, value in secrets.items():
        if not value.isprintable():
            raise Invalid(
                f"The key for {name} has a line break or an invisible character, and a secret is "
                "one line of text. Copy it again, or give the server the path of a file that holds "
                "it. Nothing was saved."
            )


def _info(server: Server) -> api.McpServerInfo:
    tools = None
    if listing := server.listing:
        tools = [
            api.McpToolInfo(tool.info.name, tool.info.description, listing.why_it_asks(tool))
            for tool in listing.tools
        ]
    return api.McpServerInfo(server.name, server.settings, server.is_running, tools)
