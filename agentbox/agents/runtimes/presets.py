"""How to start the well-known agents that speak the Agent Client Protocol.

None is given the operator's own settings folder: an agent could plant a hook there, which would
then run unconfined. Each signs in with a variable, and keeps its settings in its workspace.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agentbox.config.agents import Preset


@dataclass(frozen=True)
class Recipe:
    command: tuple[str, ...]
    install: str = ""
    variables: tuple[str, ...] = ()
    """Passed on where they are set, as secrets or in the box's environment."""
    fixed: Mapping[str, str] = field(default_factory=dict)


PRESETS: dict[Preset, Recipe] = {
    "claude-code": Recipe(
        ("claude-agent-acp",),
        "npm install -g @agentclientprotocol/claude-agent-acp",
        ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL"),
    ),
    "codex": Recipe(
        ("codex-acp",),
        "npm install -g @agentclientprotocol/codex-acp",
        ("OPENAI_API_KEY", "CODEX_API_KEY"),
    ),
    "gemini": Recipe(
        ("gemini", "--acp"),
        "npm install -g @google/gemini-cli",
        ("GEMINI_API_KEY",),
    ),
    "goose": Recipe(
        ("goose", "acp"),
        "goose's own installer",
        ("GOOSE_PROVIDER", "GOOSE_MODEL", "OLLAMA_HOST", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"),
        {"GOOSE_DISABLE_KEYRING": "1", "GOOSE_MODE": "smart_approve"},
    ),
}
