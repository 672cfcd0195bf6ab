"""A turn's text and tool steps as server-sent events, which end with its answer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from agentbox.agents.chat.senders import chat_request
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.turns.service import Turns
from agentbox.api import agents as api
from agentbox.api.turns import AnswerText, ToolStep
from agentbox.background import first_to_end
from agentbox.core.core import Core, Part
from agentbox.core.server_events import ServerEvents
from agentbox.core.sources import coming_from, until_ended
from agentbox.errors import AgentboxError, Conflict
from agentbox.identity.rights import Right, Terms
from agentbox.management_api.http import parse_operation


@dataclass
class TurnStreams(Part):
    core: Core
    turns: Turns
    files: ChatFiles

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.post(f"{api.Chat.route.path}/stream", self._chat),
            web.get(f"{api.GetRun.route.path}/stream", self._follow, allow_head=False),
        ]

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        core = self.core
        admitted = await core.auth.admit(request, Right.COMMAND)
        said: api.Chat = parse_operation(api.Chat, request, admitted.body)
        agent = core.agent_key(said.name)
        files = await self.files.attached(agent, admitted.key, said.attachments)
        with coming_from(admitted.proof.sources):
            turn = chat_request(core, admitted.key, agent, said.text, files)
        await core.db.write(partial(self.turns.submit, request=turn))
        return await self._stream(request, turn.id, (*admitted.terms, *turn.sources))

    async def _follow(self, request: web.Request) -> web.StreamResponse:
        turn_id = request.match_info["id"]
        admitted = await self.core.auth.admit(request, Right.COMMAND)
        record = self.turns.info(turn_id).record
        if not self.turns.remembers(turn_id):
            raise Conflict(f"That run ended too long ago to follow. Its record is {record}.")
        return await self._stream(request, turn_id, admitted.terms)

    async def _stream(self, request: web.Request, turn_id: str, terms: Terms) -> web.StreamResponse:
        """A reader that leaves does not stop the turn."""
        stream = ServerEvents(request)
        await stream.response.prepare(request)
        with suppress(ConnectionError, AgentboxError):  # The missing `end` tells the client.
            await first_to_end(
                self._send_events(stream, turn_id),
                stream.keep_alive(),
                until_ended(self.core.grants, terms),
            )
        return stream.response

    async def _send_events(self, stream: ServerEvents, turn_id: str) -> None:
        async for event in self.turns.events(turn_id):
            if isinstance(event, AnswerText):
                await stream.send(event, "text")
            elif isinstance(event, ToolStep):
                await stream.send(event, "step")
        reply = await self.turns.wait(turn_id)
        await stream.send(reply.as_answer(), "end")
