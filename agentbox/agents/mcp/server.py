"""One server of one agent. It starts at its first use, and stops when it is idle."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from agentbox.agents.mcp import listing as listings
from agentbox.agents.mcp.call import Call, Permit
from agentbox.agents.mcp.keys import Filled, fill_in
from agentbox.agents.mcp.listing import ListedTool, Listing
from agentbox.agents.mcp.program import ServerLog, ServerProgram, for_download, launcher_of
from agentbox.agents.network.rule import allowing_command
from agentbox.agents.network.running import RunningPrograms
from agentbox.agents.runtimes.output import Output
from agentbox.api.added_tools import McpResult
from agentbox.background import Background
from agentbox.config.mcp import McpServerSettings
from agentbox.core.core import Core
from agentbox.core.sources import current_sources
from agentbox.errors import AgentboxError, Unavailable

if TYPE_CHECKING:
    from agentbox.agents.mcp.connection import Connection

START_SECONDS, LIST_SECONDS, IDLE_SECONDS = 180, 30, 600
_NO_LOOKUP = re.compile("fetch failed|EAI_AGAIN|ENOTFOUND|name resolution|service not known")
_USE_THE_PROXY = (
    "It may be ignoring HTTPS_PROXY, which is its only way out of the sandbox. A Node program "
    "needs Node 22.22 or later for that."
)


@dataclass
class Server:
    core: Core
    programs: RunningPrograms
    background: Background
    agent: str
    name: str
    settings: McpServerSettings
    agents_log: Output
    others_see_arguments: Callable[[], Awaitable[bool]]
    was_called: bool = False
    """Since it was last listed. A call is what makes a server offer other tools."""
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _connection: "Connection | None" = None
    _started_with: Filled | None = None
    _idle_timer: asyncio.Task[None] | None = None
    _to_repeat: Call | None = None
    """The last call, if it failed after the operator was asked about a host."""
    _is_retired: bool = False

    @cached_property
    def listing(self) -> Listing | None:
        return listings.load(self.core.db, self.agent, self.name, self.settings)

    @property
    def is_running(self) -> bool:
        return self._connection is not None and self._connection.is_open

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """One user at a time, so that stopping a server that hangs fails no other call."""
        async with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                yield
            finally:
                if self._connection:
                    self._idle_timer = self.background.start(self._stop_when_idle())

    async def refresh(self, *, accept: bool = False) -> Listing:
        """List its tools, in `in_use`. The first listing is accepted, as the operator added it."""
        try:
            instructions, definitions = await self._list(updating=accept)
        except AgentboxError as error:
            raise Unavailable(f"The MCP server {self.name} cannot be used: {error}.") from None
        self.was_called = False
        tools = listings.listed_tools(self.name, self.settings, definitions)
        before = None if accept else self.listing
        accepted = before.accepted if before else frozenset(tool.digest for tool in tools)
        source = listings.source_of(self.settings)
        return await self._keep(Listing(source, instructions, tools, accepted))

    async def accept(self, tool: ListedTool) -> None:
        if listing := self.listing:
            await self._keep(replace(listing, accepted=listing.accepted | {tool.digest}))

    async def call(self, tool: ListedTool, arguments: dict[str, Any], permit: Permit) -> McpResult:
        """After `refresh`, in the same `in_use`. It is never sent twice."""
        connection = self._connection
        if connection is None:
            raise Unavailable(f"The MCP server {self.name} was changed or removed. Try again.")
        self.was_called = True
        call = Call(current_sources.get(), self.settings.timeout_seconds, permit)
        before, self._to_repeat = self._to_repeat, None
        if before and before.sources == call.sources:
            call.inherited = before.inherited | before.approved
        turn = call.as_turn(self.core.agent_key(self.agent))
        running = connection.transport.running
        with running.taking(turn) if running else nullcontext():
            try:
                async with call.time_limit():
                    result = await connection.call(tool.own_name, arguments, call.on_progress)
            except TimeoutError:
                await self.stop()
                cause = f"it gave no answer in {call.seconds:g} s, and was stopped"
                raise self._broke_off(cause) from None
            except Unavailable as error:
                raise self._broke_off(str(error)) from None
            if result.is_error:  # A server gives up on a host sooner than a person answers.
                await call.until_answered()
            notes = [*turn.actions, *self._notes_on_hosts(call, result)]
        result.text = "\n".join([result.text, *notes])
        return result

    def _notes_on_hosts(self, call: Call, result: McpResult) -> list[str]:
        if result.is_error and call.approved:
            self._to_repeat = call
            return [f"The operator has now allowed {' and '.join(call.approved)}. Call it again."]
        if result.is_error and self.settings.command and _NO_LOOKUP.search(result.text):
            return [_USE_THE_PROXY]
        return [
            f"It did not wait for approval to reach {host}. The operator can allow that with "
            f"`{allowing_command(self._set_as, self.settings.network, host)}`."
            for host in call.awaited
        ]

    @property
    def _set_as(self) -> str:
        """How `agent set` names it."""
        return f"{self.agent} --mcp {self.name}"

    async def stop(self, *, politely: bool = False) -> None:
        connection, self._connection = self._connection, None
        self._to_repeat = None
        if connection:
            await connection.close(politely=politely)

    async def retire(self) -> None:
        self._is_retired = True
        if self._idle_timer:
            self._idle_timer.cancel()
        await self.stop(politely=True)

    async def _stop_when_idle(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        async with self._lock:
            await self.stop(politely=True)

    async def _keep(self, listing: Listing) -> Listing:
        if listing != self.listing and not self._is_retired:
            await self.core.db.write(lambda tx: listings.save(tx, self.agent, self.name, listing))
            self.listing = listing
        return listing

    async def _list(self, *, updating: bool) -> tuple[str, list[dict[str, Any]]]:
        """A server that has gone, hangs or holds an old secret is started again."""
        filled = fill_in(self.core, self.settings)
        if self._connection and self.is_running and filled == self._started_with:
            try:
                async with asyncio.timeout(min(LIST_SECONDS, self.settings.timeout_seconds)):
                    return await self._connection.list_tools()
            except (TimeoutError, Unavailable):
                self.agents_log.write(f"[{self.name}] does not answer, and is started again\n")
        if launcher := launcher_of(self.settings.command):
            if self.listing and not updating:
                with suppress(Unavailable):  # Its packages may be gone.
                    return await self._start(filled, launcher.offline)
            await self._download()
            with suppress(Unavailable):  # The last try then shows what it could not fetch.
                return await self._start(filled, launcher.offline)
        return await self._start(filled, {})

    async def _download(self) -> None:
        try:
            with suppress(Unavailable):  # Without its secrets, the server itself may well fail.
                await self._start(for_download(self.settings), {})
        finally:
            await self.stop()

    async def _start(self, filled: Filled, env: dict[str, str]) -> tuple[str, list[dict[str, Any]]]:
        await self.stop()
        connection = await self._connect(filled, env)
        try:
            async with asyncio.timeout(START_SECONDS):
                return await connection.list_tools()
        except TimeoutError:
            await self.stop()
            cause = connection.transport.diagnosis() or "Check that it is an MCP server"
            raise Unavailable(f"it did not start in {START_SECONDS} s. {cause}") from None

    async def _connect(self, filled: Filled, env: dict[str, str]) -> "Connection":
        # The SDK takes a second to import, which the event loop must not wait for.
        await asyncio.to_thread(import_module, "agentbox.agents.mcp.connection")
        from agentbox.agents.mcp.connection import Connection
        from agentbox.agents.mcp.transports import Http, Pipes, Transport

        settings = filled.settings
        log = ServerLog(self.name, self.agents_log, filled.keys)
        set_command = f"agentbox agent set {self._set_as}"
        transport: Transport = Http(settings, set_command)
        if settings.command:
            await self._check_arguments(filled)
            program = ServerProgram(self.core, self.agent, self.name, filled, log, self.programs)
            transport = Pipes(program, env | settings.env, log, set_command)
        if self._is_retired:
            raise Unavailable("it was changed or removed. Try again")
        self._connection = Connection(transport, log.keys, self.background)
        self._started_with = filled
        return self._connection

    async def _check_arguments(self, filled: Filled) -> None:
        has_key = any(key in word for key in filled.keys for word in filled.settings.command[1:])
        if has_key and await self.others_see_arguments():
            raise Unavailable(
                "its arguments hold a secret, which an agent's program could read in the list of "
                'processes. Pass the secret with --env, or set harness.sandbox to "bubblewrap"'
            )

    def _broke_off(self, cause: str) -> Unavailable:
        return Unavailable(
            f"The MCP server {self.name} failed during this call: {cause}. The call may have "
            "taken effect. The next one starts the server again."
        )
