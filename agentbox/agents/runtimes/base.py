"""What a runtime is given, and what it owes."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from agentbox.agents.conversations.records import Message
from agentbox.agents.files.outbox import Outbox
from agentbox.agents.files.question import Question, labels, paragraphs
from agentbox.agents.runtimes.output import Output
from agentbox.agents.turns.events import LogText, TurnEvent
from agentbox.agents.turns.request import TurnRequest
from agentbox.api.turns import AnswerText, ToolStep
from agentbox.clip import clip
from agentbox.errors import TooLarge
from agentbox.governance.action import Action
from agentbox.identity.did import did
from agentbox.times import utc

MAX_ANSWER_CHARACTERS = 1_000_000
PROGRAM_CONTEXT_BYTES = 24_000
_NO_PROFILE = "Your operator's profile has been deleted."


class Answer:
    """Text that arrives in pieces."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0

    def add(self, piece: str) -> None:
        self._length += len(piece)
        self._check()
        self._pieces.append(piece)

    @property
    def is_within_line(self) -> bool:
        return bool(self._pieces) and not self._pieces[-1].endswith("\n")

    @property
    def text(self) -> str:
        self._check()
        return "".join(self._pieces)

    def _check(self) -> None:
        if self._length > MAX_ANSWER_CHARACTERS:
            raise TooLarge(f"its answer is over {MAX_ANSWER_CHARACTERS} characters long")


@dataclass
class Turn:
    request: TurnRequest
    conversation: str
    history: list[Message]
    question: Question
    emit: Callable[[TurnEvent], None]
    acting: Callable[[], Awaitable[None]]
    """To be awaited before anything that a restart must not repeat."""
    permit: Callable[[Action], Awaitable[None]]
    """Returns once the operator approves, and raises `Forbidden` otherwise."""
    note_step: Callable[[object, str, object, object], None] = lambda *_: None
    """Takes a tool call's key, title, input and, once it has one, result: for whoever watches."""
    actions: list[str] = field(default_factory=list)
    """What was done on the way, in a few words each, for the record."""
    finish_reason: str = "stop"
    """Or `length` or `content_filter`, if that cut the answer short."""
    profile: str = ""
    """What stands about the operator. It seldom changes, so it follows the instructions."""
    now: str = ""
    recalled: str = ""
    hints: str = ""
    """Which of the agent's skills and MCP servers it may need."""
    outbox: Outbox = field(default_factory=Outbox)

    @property
    def context(self) -> str:
        """It differs in each turn, so it goes just before `text`. The time is its first line."""
        return "\n".join(filter(None, [self.now, self.recalled, self.hints])).strip()

    @property
    def words(self) -> str:
        return paragraphs(self.request.quoted, self.question.text)

    @property
    def text(self) -> str:
        """Its words, after a line about each file."""
        asked = self.question
        return paragraphs(labels(asked.files, is_transcribed=asked.is_transcribed), self.words)

    @property
    def agent(self) -> str:
        return self.request.agent

    def say(self, piece: str) -> None:
        self.emit(AnswerText(piece))

    def log(self, text: str) -> None:
        self.emit(LogText(text))

    def did(self, action: str, log: Output) -> None:
        brief = " ".join(action[:200].split())
        self.actions.append(brief)
        self.emit(ToolStep(brief))
        log.write(f"{utc(time.time())} {brief}\n")

    def role_of(self, message: Message) -> str:
        return "assistant" if message.author == did(self.agent) else "user"

    def prompt_after(self, message_id: str, known_profile: str) -> str:
        """For a program that remembers up to that message. A trigger may have spoken since."""
        ids = [said.id for said in self.history]
        missed = self.history[ids.index(message_id) + 1 :] if message_id in ids else []
        profile = "" if self.profile == known_profile else self.profile or _NO_PROFILE
        return replace(self, history=missed, profile=profile).prompt("")

    def prompt(self, instructions: str) -> str:
        """The message with all that led to it, for a program that remembers nothing."""
        lines: list[str] = []
        room = PROGRAM_CONTEXT_BYTES
        for said in reversed(self.history):
            files = said.attachments if self.role_of(said) == "user" else ()
            text = paragraphs(labels(files, is_transcribed=said.is_transcribed), said.content)
            line = f"{self.role_of(said)}: {clip(text, PROGRAM_CONTEXT_BYTES // 2 - 100)}"
            room -= len(line.encode())
            if room < 0:
                break
            lines.append(line)
        earlier = "\n\n".join(reversed(lines))
        lead = f"The conversation so far:\n\n{earlier}" if earlier else ""
        told = [instructions, self.request.instructions]
        if self.text.startswith("/") and not any([*told, lead]):
            return self.text  # A program looks for its own commands at the very start.
        heading = "The new message:" if lead or self.profile or self.context else ""
        parts = [*told, self.profile, lead, self.context, heading, self.text]
        return "\n\n".join(filter(None, parts))


class Runtime(Protocol):
    async def answer(self, turn: Turn) -> str:
        """The answer, or an `AgentboxError` that says why there is none. Cancelling stops it."""

    async def forget(self, conversation: str) -> None:
        """Free what is held for a conversation that has ended."""

    async def close(self) -> None: ...


class Orchestrator(Protocol):
    """The slot in which the agents' turns run."""

    def can_answer(self, name: str) -> bool:
        """Whether an agent has a runtime."""

    async def answer(self, name: str, turn: Turn) -> str:
        """As `Runtime.answer`."""
