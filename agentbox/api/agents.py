"""Agents, chat with them, and their runs."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from agentbox.api.files import File
from agentbox.api.operation import Key, Operation, Route, Seconds
from agentbox.config.agents import AgentSettings
from agentbox.errors import Invalid
from agentbox.identity.rights import Grant, Right

Text = Annotated[str, Meta(min_length=1, max_length=256 * 1024)]
Attachments = Annotated[tuple[str, ...], Meta(description="The ids of uploaded files.")]
RunStatus = Literal["running", "completed", "failed", "stopped"]


class AgentInfo(Struct):
    name: str
    did: str
    nprofile: str
    runtime: str
    paused: bool
    running: Annotated[int, Meta(description="How many turns it is taking now.")]
    credential: Annotated[str | None, Meta(description="How a preset signs in.")] = None

    @property
    def state(self) -> str:
        return "paused" if self.paused else "working" if self.running else "ready"


class ListAgents(Operation[list[AgentInfo]]):
    """The box's agents."""

    route = Route("GET", "/v1/agents", Right.OBSERVE)


class AddAgent(Operation[AgentInfo]):
    """Make an agent with its key, pod, mandates and profile, and write it to agentbox.toml.

    An agent that has no runtime yet is given this one.
    """

    route = Route("PUT", "/v1/agents/{name}", Right.OPERATE, signed_only=True)
    name: str
    settings: AgentSettings = field(default_factory=AgentSettings)
    replace: Annotated[bool, Meta(description="Change an agent that has a runtime.")] = False


class ChangeAgent(Operation[AgentInfo]):
    """Change some of an agent's settings, at once. A new runtime takes the place of the old."""

    route = Route("PATCH", "/v1/agents/{name}", Right.OPERATE, signed_only=True)
    name: str
    settings: Annotated[
        dict[str, Any], Meta(description="By key, as in agentbox.toml. Null restores a default.")
    ]


class AgentCheck(Struct):
    ok: bool
    message: Annotated[str, Meta(description="What was found, or the cause and the cure.")]


class CheckAgent(Operation[AgentCheck]):
    """Send an agent's model a short message, or start its program, outside any conversation."""

    route = Route("POST", "/v1/agents/{name}/check", Right.OPERATE)
    name: str
    ask: Annotated[bool, Meta(description="Send a program that message too.")] = False


class PauseAgent(Operation[AgentInfo]):
    """Stop an agent's runs and refuse its tokens, until it is resumed."""

    route = Route("POST", "/v1/agents/{name}/pause", Right.COMMAND)
    name: str


class ResumeAgent(Operation[AgentInfo]):
    """Let a paused agent work again."""

    route = Route("POST", "/v1/agents/{name}/resume", Right.COMMAND)
    name: str


class RemoveAgent(Operation[AgentInfo]):
    """End all of an agent's grants. Its key and data stay, and return if it is added again."""

    route = Route("DELETE", "/v1/agents/{name}", Right.OPERATE)
    name: str


class AllowCaller(Operation[Grant]):
    """Let a key wake one agent, with no other right: no commands, and no say in approvals."""

    route = Route("PUT", "/v1/agents/{name}/callers/{key}", Right.OPERATE)
    name: str
    key: Key
    seconds: Seconds | None = None


class DisallowCaller(Operation[Grant]):
    """End a key's right to wake an agent."""

    route = Route("DELETE", "/v1/agents/{name}/callers/{key}", Right.OPERATE)
    name: str
    key: Key


class AgentLog(Struct):
    text: str


class GetAgentLog(Operation[AgentLog]):
    """What an agent's runtime has lately done and printed as errors, since the box started."""

    route = Route("GET", "/v1/agents/{name}/log", Right.COMMAND)
    name: str


class Answer(Struct, omit_defaults=True):
    text: str
    ok: Annotated[bool, Meta(description="False if the text says why there is no real answer.")]
    record: Annotated[
        str | None, Meta(description="The conversation's path in the operator's pod.")
    ]
    files: Annotated[list[File], Meta(description="What the agent sends with it.")] = []
    transcript: Annotated[str, Meta(description="What was heard in a voice note.")] = ""


class Chat(Operation[Answer]):
    """Send a message in the operator's conversation with an agent, and wait for the answer."""

    route = Route("POST", "/v1/agents/{name}/chat", Right.COMMAND)
    name: str
    text: Annotated[str, Meta(max_length=256 * 1024)]
    attachments: Attachments = ()

    def __post_init__(self) -> None:
        if not (self.text or self.attachments):
            raise Invalid("A message needs `text` or `attachments`")


class Said(Struct, omit_defaults=True):
    author: str
    text: str
    at: str
    files: list[File] = []


class GetConversation(Operation[list[Said]]):
    """The latest messages of the operator's conversation with an agent, oldest first."""

    route = Route("GET", "/v1/agents/{name}/chat", Right.COMMAND)
    name: str


class RunInfo(Struct, rename="camel", kw_only=True):
    task_id: str
    agent: str
    status: RunStatus = "running"
    queued: Annotated[bool, Meta(description="It has not begun, and waits for its turn.")] = False
    started_at: int
    ended_at: int | None = None
    exit_code: int | None = None
    record: Annotated[str | None, Meta(description="Its transcript's path in the pod.")] = None
    log_tail: Annotated[str, Meta(description="Its latest output; empty after a restart.")] = ""
    files: Annotated[list[File], Meta(description="What the agent sent with its answer.")] = []


class AcceptedRun(Struct, rename="camel"):
    task_id: str
    status: Literal["accepted"] = "accepted"


class StartRun(Operation[AcceptedRun]):
    """Give an agent one task, in a conversation of its own, and do not wait."""

    route = Route("POST", "/v1/tasks", Right.COMMAND, status=202)
    agent: str
    task: Text
    provider: Annotated[str | None, Meta(description="Ignored: the agent's config decides.")] = None
    attachments: Attachments = ()


class RunList(Struct, rename="camel"):
    active_tasks: list[RunInfo]
    count: int


class ListRuns(Operation[RunList]):
    """The runs under way, turns of chat included."""

    route = Route("GET", "/v1/tasks", Right.COMMAND)


class GetRun(Operation[RunInfo]):
    """One run. `/v1/tasks/{id}/logs/stream` sends its output as server-sent events."""

    route = Route("GET", "/v1/tasks/{id}", Right.COMMAND)
    id: str


class StopRun(Operation[RunInfo]):
    """Stop a run. One that has ended gives 409."""

    route = Route("DELETE", "/v1/tasks/{id}", Right.COMMAND)
    id: str
