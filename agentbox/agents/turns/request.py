"""The one request that starts a turn, whether it comes from a phone, the API or a task."""

import secrets
import time

from msgspec import Struct, field

from agentbox.agents.chat.syntax import URGENT, Command, parse_command
from agentbox.api.files import File, PendingFile
from agentbox.identity.rights import Terms
from agentbox.jobs.job import Job
from agentbox.mesh.protocol.message import ReplyTo


class TextPart(Struct, frozen=True, tag="text"):
    text: str
    by_operator: bool = False
    """The operator wrote all of it, so its URLs are fetched without asking."""


class FilePart(Struct, frozen=True, tag="file"):
    """A file that is in the pod already."""

    file: File


class Earlier(Struct, frozen=True):
    """A message that came before, in a conversation that the sender keeps itself."""

    by_agent: bool
    text: str
    files: tuple[File, ...] = ()


class ForTrigger(Struct, frozen=True, tag="trigger"):
    """The turn is a trigger's run, whose answer is for `triggers/` to pass on."""

    id: int


class ForTask(Struct, frozen=True, tag="task"):
    """The turn works on a task's files."""


def conversation_lane(agent: str, conversation: str) -> str:
    return f"conversation {agent} {conversation}"


class TurnRequest(Job, frozen=True, kw_only=True):
    kind = "turn"

    id: str = field(default_factory=lambda: secrets.token_hex(32))
    agent: str
    sender: str
    """The key of whoever really asks."""
    sources: Terms
    """The grants that let the sender ask. The turn ends with any of them."""
    content: tuple[TextPart | FilePart | PendingFile, ...]
    quoted: str = ""
    """What it replies to, for the runtime. The sender did not write it, and no record has it."""
    conversation: str | None = None
    """The key whose standing conversation it continues. With none, the turn has one to itself."""
    history: tuple[Earlier, ...] | None = None
    """The context, from a client that keeps the conversation itself."""
    instructions: str = ""
    """That client's system message. It follows the agent's own instructions."""
    workspace: str = ""
    """The side workspace in which the agent works, if not its usual one."""
    reply_to: ReplyTo | None = None
    """The mail that is answered. With none, the answer goes to the pod and to whoever waits."""
    may_command: bool = False
    """Whether a slash command in it is obeyed."""
    goes_stale: bool = False
    """Whether it needs confirming with /retry once it is old."""
    purpose: ForTrigger | ForTask | None = None
    """With none, it answers a message."""
    arrived_at: int = field(default_factory=lambda: int(time.time()))

    @property
    def text(self) -> str:
        """What the sender typed. What it said in a voice note is not in here."""
        return "\n\n".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def files(self) -> list[FilePart | PendingFile]:
        return [part for part in self.content if not isinstance(part, TextPart)]

    @property
    def command(self) -> Command | None:
        return parse_command(self.text) if self.may_command else None

    @property
    def message_id(self) -> str:
        return self.reply_to.id if self.reply_to else self.id

    @property
    def written_at(self) -> int:
        """A sender can date a message as it likes, so only an earlier date is believed."""
        return min(self.reply_to.sent_at, self.arrived_at) if self.reply_to else self.arrived_at

    @property
    def conversation_key(self) -> str:
        return self.conversation or f"task:{self.id}"

    @property
    def subject(self) -> str:
        return self.id

    @property
    def lane(self) -> str:
        lane = conversation_lane(self.agent, self.conversation_key)
        is_urgent = self.command and self.command.name in URGENT
        return f"urgent {lane}" if is_urgent else lane

    @property
    def waits_for_resume(self) -> bool:
        """A restored box still answers, if only to say that it is on hold."""
        return False
