"""Giving an agent a model or a coding agent, and reading how an agent is set up."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from agentbox.api.agents import AgentCheck, AgentInfo
from agentbox.api.operation import Operation, Route
from agentbox.api.secrets import SecretValue
from agentbox.config.agents import CredentialKind, Preset
from agentbox.identity.rights import Right

ProviderName = Annotated[
    str, Meta(description="Such as anthropic or ollama. Empty for any OpenAI-compatible server.")
]
Endpoint = Annotated[str, Meta(description="Its base URL, if that is not the provider's usual.")]


class ProviderChoice(Struct):
    name: ProviderName
    endpoint: Annotated[str, Meta(description="Where it usually is. Empty if it must be given.")]
    secret: Annotated[str, Meta(description="The name of its key. Empty if it needs none.")]
    has_key: bool


class SignInChoice(Struct):
    kind: CredentialKind
    secret: Annotated[str, Meta(description="What is stored for it. Empty if nothing is.")]
    has_key: bool


class PresetChoice(Struct):
    name: Preset
    installed: bool
    install: Annotated[str, Meta(description="How to install it.")]
    sign_ins: list[SignInChoice]


class RuntimeChoices(Struct):
    providers: list[ProviderChoice]
    presets: list[PresetChoice]


class ListRuntimes(Operation[RuntimeChoices]):
    """The providers and coding agents that the box knows: which are installed, and have a key."""

    route = Route("GET", "/v1/runtimes", Right.OPERATE)


class ListProviderModels(Operation[list[str]]):
    """Ask a provider or a local server which models it has. Nothing is stored."""

    route = Route("POST", "/v1/runtimes/models", Right.OPERATE, signed_only=True)
    provider: ProviderName = ""
    endpoint: Endpoint = ""
    key: Annotated[SecretValue, Meta(description="In place of the provider's stored key.")] = ""


class ConnectAgent(Operation[AgentCheck]):
    """Have a model or a coding agent answer a short message, and only then give it to an agent.

    Its key is stored as a secret. If it does not answer, nothing is changed.
    """

    route = Route("POST", "/v1/agents/{name}/runtime", Right.OPERATE, signed_only=True)
    name: str
    provider: ProviderName = ""
    endpoint: Endpoint = ""
    preset: Preset | None = None
    credential: Annotated[CredentialKind, Meta(description="How the preset signs in.")] = "key"
    model: Annotated[str, Meta(description="With no provider before it.")] = ""
    key: Annotated[SecretValue, Meta(description="Empty, to use the one that is stored.")] = ""


class BoxTool(Struct):
    name: str
    description: str


class AgentDetails(Struct):
    agent: AgentInfo
    settings: Annotated[dict[str, Any], Meta(description="Each key but mcp, with its value.")]
    spent_usd: Annotated[float, Meta(description="Today, as its daily budget counts it.")]
    unattended_spent_usd: Annotated[float, Meta(description="The part that no person started.")]
    tools: Annotated[list[BoxTool], Meta(description="The box's own, which `tools` turns on.")]


class GetAgent(Operation[AgentDetails]):
    """An agent's settings and tools, and what it has used of today's budget."""

    route = Route("GET", "/v1/agents/{name}", Right.OPERATE)
    name: str
