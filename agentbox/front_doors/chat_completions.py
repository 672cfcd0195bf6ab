"""The agents for any OpenAI client. `model` names the agent, and each request is one turn."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from agentbox.agents.chat.senders import agents_open_to, single_turn_request
from agentbox.agents.turns.reply import Reply
from agentbox.agents.turns.request import TurnRequest
from agentbox.agents.turns.service import Turns
from agentbox.agents.usage.meter import Meter
from agentbox.api.turns import AnswerText, StreamedText, ToolStep
from agentbox.background import first_to_end
from agentbox.core.authentication import Proof
from agentbox.core.core import Core, Part
from agentbox.core.responses import json_response
from agentbox.core.server_events import ServerEvents, until_gone
from agentbox.core.sources import coming_from
from agentbox.errors import AgentboxError, NotFound, Unavailable
from agentbox.front_doors import openai_format
from agentbox.front_doors.openai_files import OpenAiFiles
from agentbox.front_doors.openai_format import Completion, CompletionRequest
from agentbox.front_doors.remote_images import ImageFilter, remark_without_images, without_images
from agentbox.identity.rights import Grant
from agentbox.nostr.nip98 import EMPTY_BODY

_PIECE = 32_000
"""Some clients read no longer line than 64 KiB."""
Serve = Callable[[web.Request, Proof], Awaitable[web.StreamResponse]]


@dataclass
class ChatCompletions(Part):
    core: Core
    turns: Turns
    meter: Meter
    files: OpenAiFiles

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.post("/v1/chat/completions", partial(self._serve, self._complete)),
            web.get("/v1/models", partial(self._serve, self._list_models)),
            web.get("/v1/models/{name}", partial(self._serve, self._get_model)),
        ]

    async def _serve(self, serve: Serve, request: web.Request) -> web.StreamResponse:
        try:
            proof = self.core.auth.require_proof(request)
            agents_open_to(self.core.grants, proof.key)  # Before a body costs memory.
            return await serve(request, proof)
        except AgentboxError as error:
            # OpenAI's clients repeat a 5xx by themselves, and the agent may already have acted.
            never_again = {"x-should-retry": "false"}
            return json_response(openai_format.failure(error), error.status, **never_again)

    def _agent(self, key: str, name: str) -> Grant:
        agents = agents_open_to(self.core.grants, key)
        if (agent := agents.get(name.strip().lower())) is None:
            raise NotFound(f"There is no model {name!r:.60}. Choose from: {', '.join(agents)}.")
        return agent

    async def _list_models(self, request: web.Request, proof: Proof) -> web.Response:
        agents = agents_open_to(self.core.grants, await proof.confirm(EMPTY_BODY))
        models = [openai_format.model(name, agents[name].issued_at) for name in sorted(agents)]
        return json_response({"object": "list", "data": models})

    async def _get_model(self, request: web.Request, proof: Proof) -> web.Response:
        agent = self._agent(await proof.confirm(EMPTY_BODY), request.match_info["name"])
        return json_response(openai_format.model(agent.scope, agent.issued_at))

    async def _complete(self, request: web.Request, proof: Proof) -> web.StreamResponse:
        asked = openai_format.read_request(await proof.confirmed_body(request))
        caller = proof.key
        agent = self._agent(caller, asked.model)
        files = await self.files.of_question(agent.key, caller, asked)
        history = await self.files.history(agent.key, caller, asked)
        with coming_from(proof.sources):
            turn = single_turn_request(self.core, caller, agent.key, asked.question, files)
        turn = replace(turn, history=history, instructions=asked.instructions)
        await self.core.db.write(partial(self.turns.submit, request=turn))
        completion = Completion(f"chatcmpl-{turn.id}", turn.arrived_at, agent.scope)
        answer = self._answer_in_chunks if asked.stream else self._answer_whole
        try:
            return await answer(request, asked, turn, completion)
        finally:
            # A client's stop button closes the connection, and nobody else wants the answer.
            await asyncio.shield(self.turns.stop(turn.id))

    async def _answer_whole(
        self, request: web.Request, _: CompletionRequest, turn: TurnRequest, completion: Completion
    ) -> web.Response:
        reply = await first_to_end(self._successful(turn), until_gone(request))
        if reply is None:
            return web.Response(status=400)  # The client has left, so nobody gets this.
        usage = self._usage(completion.model, turn)
        text = without_images(reply.text) + await self.files.as_markdown(reply.files)
        return json_response(completion.whole(text, reply, usage))

    async def _answer_in_chunks(
        self,
        request: web.Request,
        asked: CompletionRequest,
        turn: TurnRequest,
        completion: Completion,
    ) -> web.StreamResponse:
        stream = ServerEvents(request)
        with suppress(ConnectionError):
            try:
                sending = self._send_chunks(stream, asked, turn, completion)
                await first_to_end(sending, stream.keep_alive())
            except AgentboxError as error:
                if not stream.response.prepared:
                    raise
                await stream.send(openai_format.failure(error))
        return stream.response

    async def _send_chunks(
        self,
        stream: ServerEvents,
        asked: CompletionRequest,
        turn: TurnRequest,
        completion: Completion,
    ) -> None:
        text = StreamedText()
        images = ImageFilter()
        role = {"role": "assistant"}  # Clients join the deltas, so only the first may have it.

        async def send(**delta: str) -> None:
            await stream.send(completion.chunk(None, **role, **delta))
            role.clear()

        async for event in self.turns.events(turn.id):
            if isinstance(event, AnswerText) and (piece := images.add(text.add(event.text))):
                await send(content=piece)
            elif isinstance(event, ToolStep):  # Chat apps show this field as the model's thinking.
                await send(reasoning_content=f"{remark_without_images(event.text)}\n")
        reply = await self._successful(turn)
        if rest := images.end(text.rest_of(reply.text)):
            await send(content=rest)
        files = await self.files.as_markdown(reply.files)
        for start in range(0, len(files), _PIECE):
            await send(content=files[start : start + _PIECE])
        await stream.send(completion.chunk(reply.finish_reason))
        if asked.stream_options and asked.stream_options.include_usage:
            await stream.send(completion.usage_chunk(self._usage(completion.model, turn)))
        await stream.write(b"data: [DONE]\n\n")

    async def _successful(self, turn: TurnRequest) -> Reply:
        reply = await self.turns.wait(turn.id)
        if reply.outcome != "completed":
            raise Unavailable(without_images(reply.text))
        return reply

    def _usage(self, name: str, turn: TurnRequest) -> dict[str, int]:
        return openai_format.usage(*self.meter.tokens_of(name, turn))
