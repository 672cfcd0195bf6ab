import re
from typing import Annotated, Literal

from msgspec import Meta, ValidationError, convert, field
from msgspec.structs import force_setattr

from agentbox.config.mcp import McpServerSettings, check_reach, check_servers
from agentbox.config.providers import ANY_ENDPOINT, split_model
from agentbox.config.section import BadSetting, Section, base_url, out_of_bounds
from agentbox.errors import Invalid

FIRST_AGENT = "assistant"
AGENT_NAME = re.compile(r"[a-z][a-z0-9_-]{0,31}")
AGENT_NAME_RULE = "up to 32 lowercase letters, digits, - and _, starting with a letter"
VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]{0,63}")
VARIABLE_NAME_RULE = "capitals, digits and _, such as OPENAI_API_KEY"

Preset = Literal["claude-code", "codex", "gemini", "goose"]
CredentialKind = Literal["key", "subscription"]
Dollars = Annotated[float, Meta(ge=0, le=1_000_000)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
RUNTIME_KEYS = ("endpoint", "preset", "acp", "command")
Words = Annotated[tuple[str, ...], Meta(min_length=1)]


class AgentSettings(Section, frozen=True, omit_defaults=True):
    """One table for each agent, with at most one of endpoint, preset, acp and command.
    `agentbox agent add` and `agent set` write these, and need no restart.
    """

    endpoint: Annotated[
        str | None,
        Meta(
            description="The base URL of an OpenAI-compatible API, whose model then answers.",
            examples=["http://127.0.0.1:11434/v1"],
        ),
    ] = None
    model: Annotated[
        str | None,
        Meta(
            description="PROVIDER:MODEL, or the endpoint's or preset's model.",
            examples=["llama3.2"],
        ),
    ] = None
    fallback_model: Annotated[
        str | None,
        Meta(description="The model to ask when that one fails.", examples=["ollama:llama3.2"]),
    ] = None
    context_tokens: Annotated[
        Annotated[int, Meta(ge=1024, le=100_000_000)] | None,
        Meta(description="The model's window, if the box cannot find it out.", examples=[32768]),
    ] = None
    reasoning_effort: Annotated[
        Effort | None, Meta(description="How long the model reasons.", examples=["low"])
    ] = None
    api_key_secret: Annotated[
        str | None,
        Meta(
            description="The name under which `agentbox secret set` keeps the endpoint's API key.",
            examples=["OPENAI_API_KEY"],
        ),
    ] = None
    tools: Annotated[bool, Meta(description="Offer the box's tools to the agent.")] = True
    instructions: Annotated[str, Meta(description="Given before each conversation.")] = ""
    preset: Annotated[
        Preset | None,
        Meta(description="A known agent: claude-code, codex, gemini or goose.", examples=["codex"]),
    ] = None
    credential: Annotated[
        CredentialKind | None,
        Meta(description="How the preset signs in: key or subscription.", examples=["key"]),
    ] = None
    acp: Annotated[
        Words | None,
        Meta(
            description="Any program that speaks the Agent Client Protocol.",
            examples=[["my-agent", "--acp"]],
        ),
    ] = None
    command: Annotated[
        Words | None,
        Meta(
            description="Any program that reads a message and prints an answer.", examples=[["llm"]]
        ),
    ] = None
    read_paths: Annotated[
        tuple[str, ...], Meta(description="What the program may read, beside its workspace.")
    ] = ()
    write_paths: Annotated[tuple[str, ...], Meta(description="What it may also change.")] = ()
    env: Annotated[
        tuple[str, ...],
        Meta(description="Its variables by name, each a secret or in the box's environment."),
    ] = ()
    network: Annotated[
        tuple[str, ...],
        Meta(description="What it may reach unasked: HOST, HOST:PORT, *.DOMAIN, or public."),
    ] = ()
    recall_tokens: Annotated[
        int,
        Meta(
            ge=0,
            le=100_000,
            description="How much it recalls in a turn. With 0 it gets no profile or date either.",
        ),
    ] = 600
    daily_budget_usd: Annotated[
        Dollars | None, Meta(description="The most that its models may cost a day.", examples=[20])
    ] = None
    unattended_budget_usd: Annotated[
        float,
        Meta(ge=0, le=1_000_000, description="The same, for the turns that no person started."),
    ] = 5
    mcp: dict[str, McpServerSettings] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.endpoint is not None:
            address, mark, query = self.endpoint.strip().partition("?")
            url = base_url("endpoint", address).removesuffix("/chat/completions")
            force_setattr(self, "endpoint", url + mark + query)
        chosen = [key for key in RUNTIME_KEYS if getattr(self, key)]
        if len(chosen) > 1:
            raise BadSetting(chosen[1], f"cannot stand beside {chosen[0]}; keep one of them")
        if self.api_key_secret is not None and not VARIABLE_NAME.fullmatch(self.api_key_secret):
            raise BadSetting("api_key_secret", f"is a name, not the key: {VARIABLE_NAME_RULE}")
        if not all(map(VARIABLE_NAME.fullmatch, self.env)):
            raise BadSetting("env", f"lists names, with no values: {VARIABLE_NAME_RULE}")
        check_reach(self.network, self.read_paths, self.write_paths)
        check_servers(self.mcp)

    @property
    def is_model(self) -> bool:
        names_provider = split_model(self.model or "")[0] is not ANY_ENDPOINT
        is_program = self.preset or self.acp or self.command
        return bool(self.endpoint or (names_provider and not is_program))

    @property
    def has_runtime(self) -> bool:
        return bool(self.is_model or self.preset or self.acp or self.command)

    @property
    def runtime(self) -> str:
        """What answers, in a few words."""
        if self.is_model:
            return f"model {self.model or '(none named)'}"
        if program := self.acp or self.command:
            return f"{'ACP agent' if self.acp else 'command'} {program[0].rpartition('/')[2]}"
        return self.preset or "built-in"


def settings_from(options: dict[str, object]) -> AgentSettings:
    """From what was given to a command, by key."""
    try:
        return convert(options, AgentSettings)
    except (BadSetting, ValidationError) as error:
        if bad := error if isinstance(error, BadSetting) else out_of_bounds(error):
            raise Invalid(f"--{bad.key.replace('_', '-')} {bad.problem}.") from None
        raise Invalid(f"A setting has the wrong value: {error}.") from None
