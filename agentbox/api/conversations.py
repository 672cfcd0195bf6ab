"""The operator's conversations with an agent: reading, searching, and sending without waiting."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.agents import Attachments
from agentbox.api.files import File
from agentbox.api.operation import Operation, Route
from agentbox.errors import Invalid
from agentbox.identity.rights import Right

CURRENT = "current"
Limit = Annotated[int, Meta(ge=1, le=1000)]
TurnId = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Origin = Literal["operator", "trigger", "task", "guest", "program"]


class ConversationInfo(Struct):
    id: str
    title: Annotated[str, Meta(description="The start of its first message.")]
    messages: int
    updated_at: int
    is_open: Annotated[bool, Meta(description="Whether the next message joins it.")]


class ConversationPage(Struct):
    conversations: list[ConversationInfo]
    total: Annotated[int, Meta(description="On all pages.")]
    next: Annotated[str | None, Meta(description="The `before` of the next page, if any.")]


class ListConversations(Operation[ConversationPage]):
    """Your conversations with an agent, ended ones too, the latest first."""

    route = Route("GET", "/v1/agents/{name}/conversations", Right.COMMAND)
    name: str
    before: Annotated[str, Meta(max_length=300, description="From the page before.")] | None = None
    limit: Limit = 50


class Cost(Struct):
    input_tokens: int
    output_tokens: int
    usd: Annotated[float | None, Meta(description="Null where no price is known.")]


class ChatMessage(Struct, kw_only=True):
    number: Annotated[int, Meta(description="Its place in the conversation, from 0.")]
    turn: Annotated[str, Meta(description="A question and its answer share it.")]
    by_agent: bool
    text: str
    at: int
    status: Annotated[str, Meta(description="answered, command or unanswered.")]
    files: list[File]
    actions: Annotated[list[str], Meta(description="What the agent did on the way.")]
    cost: Cost | None = None


class OpenTurn(Struct, kw_only=True):
    """A message that is in no transcript: it waits, is being answered, or left no record."""

    id: str
    origin: Origin
    text: Annotated[str, Meta(description="Empty for a task, a guest or a program.")]
    at: int
    files: list[File]
    state: Literal["queued", "running", "ended"]
    can_stop: bool
    answer: Annotated[str, Meta(description="Once it has ended.")] = ""
    ok: bool = True


class Transcript(Struct, kw_only=True):
    id: Annotated[str | None, Meta(description="Null if no conversation is open.")]
    is_open: bool
    messages: Annotated[list[ChatMessage], Meta(description="Oldest first.")]
    total: Annotated[int, Meta(description="In the whole conversation.")]
    turns: Annotated[list[OpenTurn], Meta(description="Given with the open conversation.")]
    hears: Annotated[bool, Meta(description="Whether the box can transcribe a voice note.")]


class ReadConversation(Operation[Transcript]):
    """The last messages of a conversation, or those before a number."""

    route = Route("GET", "/v1/agents/{name}/conversations/{id}", Right.COMMAND)
    name: str
    id: Annotated[str, Meta(description="The conversation's, or `current`.")] = CURRENT
    before: Annotated[int, Meta(ge=0, le=2**53, description="End below this number.")] | None = None
    limit: Limit = 50


class FoundMessage(Struct):
    conversation: str
    number: int
    by_agent: bool
    at: int
    excerpt: str


class FoundMessages(Struct):
    messages: list[FoundMessage]
    total: Annotated[int, Meta(description="On all pages.")]
    next: Annotated[str | None, Meta(description="The `before` of the next page, if any.")]


class SearchMessages(Operation[FoundMessages]):
    """The messages of your conversations with an agent that hold all these words, latest first."""

    route = Route("GET", "/v1/agents/{name}/messages", Right.COMMAND)
    name: str
    query: Annotated[str, Meta(min_length=1, max_length=500)]
    before: Annotated[str, Meta(max_length=300, description="From the page before.")] | None = None
    limit: Limit = 50


class Sent(Struct):
    turn: Annotated[str, Meta(description="`/v1/tasks/{turn}/stream` follows a runtime's answer.")]


class SendMessage(Operation[Sent]):
    """Send a message in your conversation with an agent, and do not wait for the answer."""

    route = Route("POST", "/v1/agents/{name}/messages", Right.COMMAND, status=202)
    name: str
    text: Annotated[str, Meta(max_length=256 * 1024)]
    attachments: Attachments = ()
    key: Annotated[
        TurnId | None,
        Meta(description="64 random hex digits: the turn's id. A repeat then does nothing more."),
    ] = None

    def __post_init__(self) -> None:
        if not (self.text or self.attachments):
            raise Invalid("A message needs `text` or `attachments`")


class StepDetail(Struct):
    title: str
    input: str
    output: Annotated[str | None, Meta(description="Null until it has ended.")]


class Steps(Struct):
    steps: Annotated[list[StepDetail], Meta(description="The latest, oldest first.")]
    total: int


class ListSteps(Operation[Steps]):
    """What a turn gave its tools and got back. The box keeps that for its latest turns only."""

    route = Route("GET", "/v1/tasks/{id}/steps", Right.COMMAND)
    id: str
