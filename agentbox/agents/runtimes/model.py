"""A model, in a loop over the agent's tools."""

import asyncio
from dataclasses import dataclass

from pydantic_ai.messages import ModelResponse, ToolCallPart

from agentbox.agents.conversations.store import Conversations
from agentbox.agents.files.viewer import Viewer
from agentbox.agents.models import history
from agentbox.agents.models.attachments import Attachments
from agentbox.agents.models.client import FITS_ANY_WINDOW, Completion, Listener, ModelClient
from agentbox.agents.models.prompt import Prompt, Round, Text, with_excerpts
from agentbox.agents.models.route import routes
from agentbox.agents.runtimes.base import Answer, Turn
from agentbox.agents.runtimes.output import Output
from agentbox.agents.tools.toolbox import Toolbox, parse_arguments
from agentbox.agents.turns.request import ForTask
from agentbox.agents.usage.meter import Meter, Spender
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core
from agentbox.errors import Invalid, Unavailable

MAX_REPEATS = 100
"""A model that makes the same calls so many times in a row is stuck."""
_CUT_SHORT = {
    "length": "ran out of tokens",
    "content_filter": "was stopped by its provider's content filter",
    "error": "was stopped by an error at its provider",
}
_BROKE_OFF = "\n\n(The model's reply broke off here.)"
_HALF_A_CALL = "You ran out of tokens in the middle of this call. Do it in smaller steps."


class _Speech:
    """A turn's answer: the text of each of its replies, as a paragraph."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._streamed = Answer()  # Which bounds it.
        self._paragraphs: list[str] = []
        self._current: list[str] = []

    def say(self, piece: str) -> None:
        if piece:
            gap = "\n\n" if self._paragraphs and not self._current else ""
            self._streamed.add(piece)
            self._current.append(piece)
            self._turn.say(gap + piece)

    def broke_off(self) -> None:
        if self._current:
            self.say(_BROKE_OFF)
            self.end_paragraph("".join(self._current))

    def end_paragraph(self, text: str) -> None:
        """`text` is what was said, unless that turned out to hold reasoning."""
        if text:
            self._paragraphs.append(text)
        self._current = []

    def add_note(self, note: str) -> None:
        self.say(note)
        self.end_paragraph(note)

    @property
    def text(self) -> str:
        return "\n\n".join(self._paragraphs)


@dataclass
class ModelRuntime:
    core: Core
    meter: Meter
    conversations: Conversations
    toolbox: Toolbox
    viewer: Viewer
    name: str
    settings: AgentSettings
    log: Output

    def __post_init__(self) -> None:
        self._clients = [
            ModelClient(self.core, self.meter, route, self.settings, self.log)
            for route in routes(self.name, self.settings)
        ]
        self._attachments = Attachments(self.viewer, self._clients[0])

    async def answer(self, turn: Turn) -> str:
        spender = self.meter.spender(self.name, turn.request)
        clients = list(self._clients)
        prompt = await self._prompt(turn, spender)
        speech = _Speech(turn)
        listener = Listener(speech.say, speech.broke_off)
        last_calls, repeats = None, 0
        while repeats < MAX_REPEATS:
            completion = await self._complete(clients, prompt, spender, listener)
            prompt = completion.prompt
            reply = completion.reply
            speech.end_paragraph(completion.text)
            if not reply.tool_calls or reply.finish_reason in ("content_filter", "error"):
                _say_if_cut_short(reply, speech)
                if unseen := ", ".join(dict.fromkeys(prompt.question.unseen)):
                    speech.add_note(f"(The model did not see {unseen}: {prompt.why_unseen}.)")
                if reply.finish_reason in ("length", "content_filter"):
                    turn.finish_reason = reply.finish_reason
                return speech.text
            await turn.acting()
            results = [await self._use(turn, call, reply) for call in reply.tool_calls]
            prompt.rounds.append(Round(reply, results))
            calls = [(call.tool_name, call.args) for call in reply.tool_calls]
            repeats = repeats + 1 if calls == last_calls else 1
            last_calls = calls
        raise Unavailable(f"its model made the same call {MAX_REPEATS} times in a row")

    async def check(self) -> str:
        """Send each model a short message with the tools, and say what was found."""
        found, failures = [], []
        for role, client in zip(("model", "fallback"), self._clients, strict=False):
            prompt = Prompt(self._instructions(), Text("Reply with the word OK."))
            prompt.tools = self.toolbox.offered(coding=False) if self.settings.tools else ()
            spender = Spender(self.name, attended=True)
            try:
                await client.complete(prompt, spender, Listener(), max_tries=1)
            except Unavailable as error:
                failures.append(f"its {role} {client.route.model} fails: {error}")
                continue
            tools = "with" if prompt.tools else "without"
            found.append(f"{client.route.model} answers, {tools} tools")
        if failures:
            raise Unavailable("; ".join(found + failures))
        return "; ".join(found)

    async def forget(self, conversation: str) -> None:
        """A model holds nothing between turns."""

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients))

    def _instructions(self, *added: str) -> str:
        usual = f"You are {self.name}, an agent in your operator's agentbox, answering in a chat."
        return "\n\n".join(filter(None, [self.settings.instructions or usual, *added])).strip()

    async def _prompt(self, turn: Turn, spender: Spender) -> Prompt:
        request = turn.request
        earlier = [said for said in turn.history if said.status != "summary"]
        is_coding = isinstance(request.purpose, ForTask)
        prompt = Prompt(
            self._instructions(request.instructions, turn.profile),
            await self._attachments.question(turn),
            self.toolbox.offered(coding=is_coding) if self.settings.tools else (),
            Text("".join(said.content for said in turn.history if said.status == "summary")),
            await self._attachments.history(turn, earlier),
            context=Text(turn.context),
        )
        if request.conversation is None:
            count = history.count_to_drop(prompt.history)
            prompt.summary = Text(with_excerpts("", prompt.history[:count]))
            del prompt.history[:count]
        elif prompt.tokens > FITS_ANY_WINDOW and (count := await self._summarise(prompt, spender)):
            await self.conversations.keep_summary(
                request.agent, turn.conversation, prompt.summary.shown, earlier[count - 1].id
            )
        return prompt

    async def _summarise(self, prompt: Prompt, spender: Spender) -> int:
        """Put a summary in place of the oldest messages, if it is time. Gives their number."""
        try:
            room = await self._clients[0].room_for(prompt)
        except Unavailable:
            return 0  # The fallback may still answer.
        # A third is left for the question, the summary and the results of tools.
        room = (room - prompt.fixed_tokens) * 2 // 3
        if not (count := history.count_to_summarise(prompt.history, room)):
            return 0
        dropped = prompt.history[:count]
        asking = history.summary_prompt(prompt.summary, dropped, room)
        try:
            written = await self._complete(list(self._clients), asking, spender, Listener())
        except Unavailable:
            return 0  # The prompt is then cut to fit, and the next turn tries again.
        summary = self.core.privacy.mask(written.text)
        prompt.summary = Text(summary or with_excerpts(prompt.summary.shown, dropped))
        prompt.summary.clip_to(min(history.SUMMARY_TOKENS, room // 4))
        del prompt.history[:count]
        self.log.write(f"summarised {count} earlier messages\n")
        return count

    async def _complete(
        self, clients: list[ModelClient], prompt: Prompt, spender: Spender, listener: Listener
    ) -> Completion:
        """A model that fails is taken off the list, so that the turn waits for it only once."""
        if len(clients) == 1:
            return await clients[0].complete(prompt, spender, listener)
        try:
            return await clients[0].complete(prompt.copy(), spender, listener, max_tries=2)
        except Unavailable as first:
            del clients[0]
            self.log.write(f"falling back on {clients[0].route.model}: {first}\n")
            try:
                return await clients[0].complete(prompt, spender, listener)
            except Unavailable as second:
                raise Unavailable(f"{first}. Its fallback failed too: {second}") from None

    async def _use(self, turn: Turn, call: ToolCallPart, reply: ModelResponse) -> Text:
        """The model hears of a failure as a result, so that it can correct itself."""
        try:
            call.args = parse_arguments(call.args)
        except Invalid as error:
            call.args = {}  # A strict server refuses a history with broken JSON in it.
            return Text(_HALF_A_CALL if reply.finish_reason == "length" else str(error))
        pictures: list[bytes] = []
        key = len(turn.actions)  # Some servers give every call the same id.

        def announce(name: str) -> None:
            turn.note_step(key, name, call.args, None)
            turn.did(name, self.log)

        def note_end(mark: str, text: str) -> None:
            if turn.actions[key:]:
                turn.actions[key] = mark + turn.actions[key]
                turn.note_step(key, turn.actions[key], call.args, text)

        try:
            result = await self.toolbox.use(
                turn.request, call.tool_name, call.args, announce, pictures.extend
            )
        except asyncio.CancelledError:
            note_end("Stopped: ", "")
            raise
        failure = "Denied: " if result.denied else "Failed: "
        note_end(failure if result.failed else "", result.text)
        return await self._attachments.result(result.text, pictures)


def _say_if_cut_short(reply: ModelResponse, speech: _Speech) -> None:
    if cause := _CUT_SHORT.get(reply.finish_reason or ""):
        if refusal := (reply.provider_details or {}).get("refusal"):
            cause = f"refused: {refusal}".rstrip(".")
        if not speech.text:
            raise Unavailable(f"its model {cause}")
        speech.add_note(f"(The model {cause}.)")
