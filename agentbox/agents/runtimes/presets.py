"""How to start the well-known agents that speak the Agent Client Protocol.

None is given the operator's own settings folder: an agent could plant a hook there, which would
then run unconfined. Each keeps its settings in its workspace. gateway/credentials.py signs it in.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agentbox.config.agents import Preset

GATEWAY_PATH = "/gateway"
GATEWAY, TOKEN, GATEWAY_WITH_TOKEN = "{gateway}", "{token}", "{gateway with token}"
"""In a variable's value, these are filled in as the program starts."""
CODEX_TOKEN_VARIABLE = "AGENTBOX_GATEWAY_TOKEN"


@dataclass(frozen=True)
class Recipe:
    command: tuple[str, ...]
    install: str = ""
    variables: tuple[str, ...] = ()
    """Passed on where they are set, as secrets or in the box's environment."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    choose_model: Callable[[str], dict[str, str]] = lambda _: {}
    """The variables that name a model."""
    mode: str | None = None
    """The ACP session mode in which it asks us. Most would otherwise let a model approve."""
    hosts: tuple[str, ...] = ()
    """The public hosts that it needs, which it reaches without asking. `*.a.com` is all below."""
    refused_hosts: tuple[str, ...] = ()
    """Its telemetry, which is refused without asking or telling anyone."""


_CODEX_LAUNCHER = Path(__file__).with_name("codex.sh")
_CODEX_CONFIG = {
    "allow_login_shell": False,  # The system's profile is not in the sandbox.
    "model_provider": "agentbox",
    "model_providers": {
        # By this name Codex knows that the provider has all of OpenAI's features.
        "agentbox": {"name": "OpenAI", "base_url": f"{GATEWAY}/v1", "env_key": CODEX_TOKEN_VARIABLE}
    },
    "mcp_optional_startup_grace_ms": 30_000,  # Or its first turn may lack our tools.
    "developer_instructions": (
        "You already run in a sandbox, inside which your own cannot start. Run every command "
        'with sandbox_permissions set to "require_escalated"; the operator is then asked.'
    ),
}


def _goose_model(name: str) -> dict[str, str]:
    provider, _, model = name.partition("/")
    return {"GOOSE_PROVIDER": provider, "GOOSE_MODEL": model} if model else {"GOOSE_MODEL": name}


PRESETS: dict[Preset, Recipe] = {
    "claude-code": Recipe(
        ("claude-agent-acp",),
        "npm install -g @agentclientprotocol/claude-agent-acp",
        fixed={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        choose_model=lambda name: {"ANTHROPIC_MODEL": name},
        mode="default",
    ),
    "codex": Recipe(
        ("codex-acp",),
        "npm install -g @agentclientprotocol/codex-acp",
        fixed={"CODEX_CONFIG": json.dumps(_CODEX_CONFIG), "CODEX_PATH": str(_CODEX_LAUNCHER)},
        choose_model=lambda name: {"CODEX_CONFIG": json.dumps(_CODEX_CONFIG | {"model": name})},
        mode="read-only",
        refused_hosts=("ab.chatgpt.com",),
    ),
    "gemini": Recipe(
        ("gemini", "--acp"),
        "npm install -g @google/gemini-cli",
        fixed={
            "GEMINI_CLI_TRUST_WORKSPACE": "true",  # Or it starts no MCP server.
            "GEMINI_PTY_INFO": "child_process",  # The sandbox has no terminals.
            "GEMINI_CLI_NO_RELAUNCH": "true",  # A second Node, only to raise its heap limit.
        },
        choose_model=lambda name: {"GEMINI_MODEL": name},
        mode="default",
        refused_hosts=("play.googleapis.com",),  # No variable turns its usage statistics off.
    ),
    "goose": Recipe(
        ("goose", "acp"),
        "goose's own installer",
        ("GOOSE_PROVIDER", "GOOSE_MODEL"),
        {"GOOSE_DISABLE_KEYRING": "1", "GOOSE_MODE": "approve", "GOOSE_TELEMETRY_OFF": "1"},
        choose_model=_goose_model,
        hosts=("models.dev",),  # Its list of models.
        refused_hosts=("*.posthog.com",),
    ),
}
