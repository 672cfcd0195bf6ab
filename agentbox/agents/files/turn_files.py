"""What happens to files and voice before a runtime takes a turn, and after."""

from dataclasses import dataclass
from functools import partial

from agentbox.agents.files.outgoing import Outgoing
from agentbox.agents.files.question import paragraphs
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.files.voice import Voice, spoken_form
from agentbox.agents.runtimes.base import Turn
from agentbox.agents.turns.delivery import Delivery
from agentbox.agents.turns.reply import Reply
from agentbox.agents.usage.meter import Meter
from agentbox.api.files import File
from agentbox.api.turns import ToolStep
from agentbox.core.core import Core
from agentbox.errors import AgentboxError, Unprocessable
from agentbox.pod.upload import Upload


@dataclass
class TurnFiles:
    core: Core
    store: ChatFiles
    outgoing: Outgoing
    voice: Voice
    meter: Meter
    delivery: Delivery

    async def before(self, name: str, turn: Turn) -> None:
        request, question = turn.request, turn.question
        earlier = [file for said in request.history or () for file in said.files]
        for file in (*earlier, *question.files):
            await self.store.place(request.agent, request.workspace, file)
        if earlier:
            self._add_earlier_transcripts(turn)
        sounds = [file for file in question.files if file.is_sound]
        if not sounds or question.is_transcribed:
            return
        await self.meter.check(self.meter.spender(name, request))
        try:
            await self._listen(turn, sounds)
        except Unprocessable as error:
            if not question.text.strip() and len(sounds) == len(question.files):
                raise
            question.unheard = str(error)  # The rest of the message may not need its words.

    async def after(self, turn: Turn, reply: Reply) -> None:
        """For a turn that the runtime has answered."""
        reply.files = tuple(turn.outbox.sent.values())
        words = spoken_form(reply.text) if turn.question.is_transcribed else ""
        if turn.question.unheard:
            reply.remark(f"{turn.question.unheard}.")
        await self.outgoing.add_plots(turn, reply)
        if words and self.voice.can_speak:
            try:
                sound = Upload.of(await self.voice.speak(words), "audio/mpeg")
                file = await self.store.keep(turn.agent, turn.request.sender, "reply", sound)
            except AgentboxError as error:
                reply.remark(f"This could not be spoken: {error}.")
            else:
                reply.files += (file,)

    def _add_earlier_transcripts(self, turn: Turn) -> None:
        """A client that keeps the conversation sends back the sound, and not what was heard."""
        for said in turn.history:
            if heard := paragraphs(*map(self.voice.remembered, said.attachments)):
                said.content, said.is_transcribed = paragraphs(said.content, heard), True

    async def _listen(self, turn: Turn, sounds: list[File]) -> None:
        """The transcript joins the text only here, long after commands were looked for."""
        transcripts = []
        for file in sounds:
            try:
                transcripts.append(await self.voice.transcribe(file))
            except AgentboxError as error:
                cause = str(error).rstrip(".")
                raise Unprocessable(f"{file.name} was not transcribed: {cause}") from None
        if not (transcript := "\n\n".join(filter(None, transcripts))):
            raise Unprocessable(f"{sounds[0].name} holds no words that could be made out")
        turn.question.hear(transcript)
        shown = f"Heard: {self.core.privacy.mask(transcript)}"
        turn.emit(ToolStep(shown))
        if turn.request.reply_to:
            say = partial(self.delivery.say_progress, request=turn.request, text=shown)
            await self.core.db.write(say)
