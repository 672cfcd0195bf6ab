"""The providers that a model's name can start with, as in `anthropic:claude-sonnet-4-5`."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Provider:
    api: Literal["anthropic", "azure", "chat", "google", "ollama", "openrouter", "responses"]
    url: str = ""
    url_variable: str = ""
    """Where this is set, it replaces `url`."""
    key_name: str = ""
    """The secret or variable that holds its key."""
    prices: str | None = None
    """Its name in genai-prices."""


ANY_ENDPOINT = Provider("chat")
_OPENAI = Provider(
    "responses", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY", "openai"
)
_GEMINI = Provider(
    "google",
    "https://generativelanguage.googleapis.com",
    "GOOGLE_GEMINI_BASE_URL",
    "GEMINI_API_KEY",
    "google",
)
PROVIDERS = {
    "anthropic": Provider(
        "anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_KEY",
        "anthropic",
    ),
    "azure": Provider("azure", "", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "azure"),
    "gemini": _GEMINI,
    "google": _GEMINI,
    "ollama": Provider("ollama", "http://127.0.0.1:11434/v1", "OLLAMA_BASE_URL", prices="ollama"),
    "openai": _OPENAI,
    "openai-chat": replace(_OPENAI, api="chat"),
    "openai-responses": _OPENAI,
    "openrouter": Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
        "OPENROUTER_API_KEY",
        "openrouter",
    ),
}


def split_model(name: str) -> tuple[Provider, str]:
    """A name with no known provider is whole, since Ollama's hold colons: `llama3.2:3b`."""
    prefix, _, model = name.partition(":")
    if model and prefix.lower() in PROVIDERS:
        return PROVIDERS[prefix.lower()], model
    return ANY_ENDPOINT, name
