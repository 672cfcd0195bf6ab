"""Turns through the API: chat, and the runs of /v1/tasks."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from agentbox.agents.chat.senders import chat_request, single_turn_request
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.turns.events import as_log
from agentbox.agents.turns.request import TurnRequest
from agentbox.agents.turns.service import Turns
from agentbox.api import agents as api
from agentbox.core.core import Core, Part
from agentbox.core.server_events import ServerEvents
from agentbox.core.slots.errors import AdapterDisabled
from agentbox.errors import Conflict, Forbidden, Unauthorized
from agentbox.identity.rights import Right

LONGEST_LINE = 64 * 1024


@dataclass
class TurnOperations(Part):
    core: Core
    turns: Turns
    files: ChatFiles

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/v1/tasks/{id}/logs/stream", self._stream_log, allow_head=False)]

    @api.Chat.handler
    async def _chat(self, caller: str, said: api.Chat) -> api.Answer:
        agent = self.core.agent_key(said.name)
        files = await self.files.attached(agent, caller, said.attachments)
        request = chat_request(self.core, caller, agent, said.text, files)
        await self._submit(request)
        reply = await self.turns.wait(request.id)
        return reply.as_answer()

    @api.StartRun.handler
    async def _start(self, caller: str, order: api.StartRun) -> api.AcceptedRun:
        core = self.core
        if core.settings.adapters.orchestrator == "off":
            raise AdapterDisabled.of("orchestrator")
        agent = core.agent_key(order.agent)
        files = await self.files.attached(agent, caller, order.attachments)
        request = single_turn_request(core, caller, agent, order.task, files)
        await self._submit(request)
        return api.AcceptedRun(request.id)

    @api.ListRuns.handler
    async def _list(self, caller: str, _: api.ListRuns) -> api.RunList:
        runs = [replace(t.info, queued=t.is_queued) for t in self.turns.under_way() if t.info]
        return api.RunList(runs, len(runs))

    @api.GetRun.handler
    async def _get(self, caller: str, wanted: api.GetRun) -> api.RunInfo:
        return self.turns.info(wanted.id)

    @api.StopRun.handler
    async def _stop(self, caller: str, wanted: api.StopRun) -> api.RunInfo:
        if (status := self.turns.info(wanted.id).status) != "running":
            raise Conflict(f"That run has already ended: it {status}.")
        await self.turns.stop(wanted.id)
        await self.turns.wait(wanted.id)
        return self.turns.info(wanted.id)

    async def _submit(self, request: TurnRequest) -> None:
        await self.core.db.write(partial(self.turns.submit, request=request))

    async def _stream_log(self, request: web.Request) -> web.StreamResponse:
        core, turn_id = self.core, request.match_info["id"]
        admitted = await core.auth.admit(request, Right.COMMAND)
        self.turns.info(turn_id)  # An unknown id gets a 404, not a stream.
        stream = ServerEvents(request)
        await stream.response.prepare(request)
        with suppress(ConnectionError, Forbidden, Unauthorized):
            async for text in self._log_lines(turn_id):
                admitted.check_again()
                await stream.send({"text": core.privacy.mask(text)}, "log")
            await stream.send({"status": self.turns.info(turn_id).status}, "end")
        return stream.response

    async def _log_lines(self, turn_id: str) -> AsyncIterator[str]:
        """Whole lines, because half of a secret would not be masked."""
        unfinished = ""
        async for event in self.turns.events(turn_id):
            lines, newline, unfinished = (unfinished + as_log(event)).rpartition("\n")
            unfinished = unfinished[-LONGEST_LINE:]
            if newline:
                yield lines + newline
        if unfinished:
            yield unfinished
