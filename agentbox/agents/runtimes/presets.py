"""How to start the well-known agents that speak the Agent Client Protocol.

None is given the operator's own settings folder: an agent could plant a hook there, which would
then run unconfined. Each signs in with a variable, and keeps its settings in its workspace.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agentbox.config.agents import Preset


@dataclass(frozen=True)
class Recipe:
    command: tuple[str, ...]
    install: str = ""
    variables: tuple[str, ...] = ()
    """Passed on where they are set, as secrets or in the box's environment. Its key is first."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    choose_model: Callable[[str], dict[str, str]] = lambda _: {}
    """The variables that name a model."""
    sign_in: str | None = None
    """The ACP authentication method, for an agent that does not look for its key by itself."""
    mode: str | None = None
    """The ACP session mode in which it asks us. Most would otherwise let a model approve."""
    hosts: tuple[str, ...] = ()
    """The public hosts that it needs, which it reaches without asking. `*.a.com` is all below."""
    refused_hosts: tuple[str, ...] = ()
    """Its telemetry, which is refused without asking or telling anyone."""


_CODEX_LAUNCHER = Path(__file__).with_name("codex.sh")
_CODEX_CONFIG = {
    "allow_login_shell": False,  # The system's profile is not in the sandbox.
    "features": {"shell_snapshot": False},  # A snapshot holds the key. See codex.sh too.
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
        ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL"),
        choose_model=lambda name: {"ANTHROPIC_MODEL": name},
        mode="default",
    ),
    "codex": Recipe(
        ("codex-acp",),
        "npm install -g @agentclientprotocol/codex-acp",
        ("OPENAI_API_KEY", "CODEX_API_KEY"),
        {"CODEX_CONFIG": json.dumps(_CODEX_CONFIG), "CODEX_PATH": str(_CODEX_LAUNCHER)},
        choose_model=lambda name: {"CODEX_CONFIG": json.dumps(_CODEX_CONFIG | {"model": name})},
        sign_in="api-key",
        mode="read-only",
    ),
    "gemini": Recipe(
        ("gemini", "--acp"),
        "npm install -g @google/gemini-cli",
        ("GEMINI_API_KEY",),
        {
            "GEMINI_CLI_TRUST_WORKSPACE": "true",  # Or it starts no MCP server.
            "GEMINI_PTY_INFO": "child_process",  # The sandbox has no terminals.
            "GEMINI_CLI_NO_RELAUNCH": "true",  # A second Node, only to raise its heap limit.
        },
        choose_model=lambda name: {"GEMINI_MODEL": name},
        mode="default",
    ),
    "goose": Recipe(
        ("goose", "acp"),
        "goose's own installer",
        ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OLLAMA_HOST", "GOOSE_PROVIDER", "GOOSE_MODEL"),
        {"GOOSE_DISABLE_KEYRING": "1", "GOOSE_MODE": "approve"},
        choose_model=_goose_model,
    ),
}
