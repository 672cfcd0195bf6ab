"""The providers' APIs: where each is, and which of its routes a program may use."""

import os
import re
from dataclasses import dataclass, replace

import msgspec
from yarl import URL

from agentbox.config.providers import PROVIDERS, Provider
from agentbox.core.core import Core
from agentbox.core.outbound import http_url
from agentbox.errors import Forbidden, Invalid, Unavailable

_MODEL = r"\w[\w.@-]*"
_OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Api:
    provider: Provider
    metered: str
    """The requests that make a model work, as a pattern for the method and the path."""
    free: str
    """The others that are passed on. Files, batches, keys and administration never are."""
    version: str = ""
    """The start of each path, where the provider's base URL has it already."""
    host_variable: str = ""
    """goose's name for the base URL without its version."""

    def is_metered(self, method: str, path: str) -> bool:
        """Raises `Forbidden` for what is no model route."""
        line = f"{method} {path}"
        if not re.fullmatch(f"{self.metered}|{self.free}", line, re.ASCII):
            raise Forbidden(f"The box passes on only model requests, and {line!r:.200} is none.")
        return bool(re.fullmatch(self.metered, line, re.ASCII))

    def upstream(self, core: Core, path: str) -> URL:
        """Only the operator says where a key goes. The program's own settings have no say."""
        provider = self.provider
        if host := setting(core, self.host_variable):
            base = _url(self.host_variable, host if "://" in host else _with_scheme(host))
        else:
            base = _url(provider.url_variable, setting(core, provider.url_variable) or provider.url)
            path = path.removeprefix(self.version)
        prefix = base.path.rstrip("/")
        if path.startswith(("/v1/", "/api/")):
            prefix = prefix.removesuffix("/v1")
        return base.with_path(prefix + path, keep_query=True)


ANTHROPIC = Api(
    PROVIDERS["anthropic"],
    metered="POST /v1/messages",
    free=f"POST /v1/messages/count_tokens|GET /v1/models(/{_MODEL})?",
)
OPENAI = Api(
    PROVIDERS["openai"],
    metered=(
        "POST /v1/(responses(/compact)?|chat/completions|images/(generations|edits)|alpha/search)"
    ),
    free=f"GET /v1/models(/{_MODEL})?",
    version="/v1",
)
CHATGPT = replace(
    OPENAI,
    provider=replace(
        OPENAI.provider,
        url="https://chatgpt.com/backend-api/codex",
        url_variable="CHATGPT_BASE_URL",
    ),
)
GEMINI = Api(
    PROVIDERS["gemini"],
    metered=f"POST /v1(beta|alpha)?/models/{_MODEL}:(generateContent|streamGenerateContent)",
    free=f"POST /v1(beta|alpha)?/models/{_MODEL}:countTokens|GET /v1(beta)?/models(/{_MODEL})?",
)
OLLAMA = Api(
    PROVIDERS["ollama"],
    metered="POST /v1/chat/completions",
    free="GET /api/tags|POST /api/show|GET /v1/models",
    host_variable="OLLAMA_HOST",
)


class _ModelRequest(msgspec.Struct):
    model: str


def model_asked(path: str, body: bytes) -> str:
    """Gemini names it in the path, and the others in the body."""
    if named := re.search(f"/models/({_MODEL}):", path):
        return named[1]
    try:
        return msgspec.json.decode(body, type=_ModelRequest).model
    except (ValueError, RecursionError):
        return "unknown"


def setting(core: Core, name: str) -> str | None:
    """A secret, or else a variable of the box's environment."""
    return (core.secret(name) or os.environ.get(name)) if name else None


def _with_scheme(host: str) -> str:
    """As OLLAMA_HOST is usually written."""
    return f"http://{host}" if ":" in host else f"http://{host}:{_OLLAMA_PORT}"


def _url(variable: str, text: str) -> URL:
    try:
        return http_url(text)
    except Invalid:
        raise Unavailable(f"the box's {variable} is not an http or https URL") from None
