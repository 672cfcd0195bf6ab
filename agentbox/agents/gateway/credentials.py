"""How a preset's program signs in to its provider, and the rule that chooses among the ways."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from yarl import URL

from agentbox.agents.gateway import apis
from agentbox.agents.gateway.apis import Api, setting
from agentbox.agents.runtimes.presets import (
    CODEX_TOKEN_VARIABLE,
    GATEWAY,
    GATEWAY_WITH_TOKEN,
    TOKEN,
)
from agentbox.config.agents import AgentSettings, Preset
from agentbox.core.core import Core
from agentbox.errors import Unavailable


@dataclass(frozen=True)
class Credential:
    label: str
    """For `agent list`."""
    api: Api | None = None
    """What the gateway carries for it. With none, the program goes to its provider itself."""
    secret: str = ""
    header: str = "Authorization"
    """Where the provider looks for the secret."""
    is_billed: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)
    sign_in: str | None = None
    """The ACP authentication method, for a program that would go by its saved choice."""
    hosts: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """The operator's own sign-in, which the program may read."""
    how_to_get: str = ""

    @property
    def cure(self) -> str:
        return self.how_to_get or f"Run `agentbox secret set {self.secret}`"


def _key(api: Api, secret: str, header: str, variables: Mapping[str, str]) -> Credential:
    return Credential(f"{secret}, billed by the token", api, secret, header, True, variables)


_CLAUDE = {"ANTHROPIC_BASE_URL": GATEWAY}
_CODEX = {CODEX_TOKEN_VARIABLE: TOKEN}
_GEMINI = {"GOOGLE_GEMINI_BASE_URL": GATEWAY, "GEMINI_API_KEY": TOKEN}

CHATGPT = Credential(
    "ChatGPT subscription",
    apis.CHATGPT,
    "CODEX_AUTH_JSON",
    variables=_CODEX,
    how_to_get=(
        "Sign in with `export CODEX_HOME=$(mktemp -d); codex-acp cli login --device-auth`, and run "
        "`tr -d '\\n' < $CODEX_HOME/auth.json | agentbox secret set CODEX_AUTH_JSON`"
    ),
)
_CLAUDE_SUBSCRIPTION = Credential(
    "Claude subscription",
    apis.ANTHROPIC,
    "CLAUDE_CODE_OAUTH_TOKEN",
    variables=_CLAUDE | {"CLAUDE_CODE_OAUTH_TOKEN": TOKEN},
    how_to_get="Run `claude setup-token`, and then `agentbox secret set CLAUDE_CODE_OAUTH_TOKEN`",
)
HELD: dict[str, list[Credential]] = {
    "claude-code": [
        _CLAUDE_SUBSCRIPTION,
        _key(
            apis.ANTHROPIC, "ANTHROPIC_API_KEY", "x-api-key", _CLAUDE | {"ANTHROPIC_API_KEY": TOKEN}
        ),
    ],
    "codex": [
        CHATGPT,
        _key(apis.OPENAI, "CODEX_API_KEY", "Authorization", _CODEX),
        _key(apis.OPENAI, "OPENAI_API_KEY", "Authorization", _CODEX),
    ],
    "gemini": [
        replace(
            _key(apis.GEMINI, "GEMINI_API_KEY", "x-goog-api-key", _GEMINI), sign_in="gemini-api-key"
        )
    ],
    "goose anthropic": [
        _key(
            replace(apis.ANTHROPIC, host_variable="ANTHROPIC_HOST"),
            "ANTHROPIC_API_KEY",
            "x-api-key",
            {"ANTHROPIC_HOST": GATEWAY, "ANTHROPIC_API_KEY": TOKEN},
        )
    ],
    "goose openai": [
        _key(
            replace(apis.OPENAI, host_variable="OPENAI_HOST"),
            "OPENAI_API_KEY",
            "Authorization",
            {"OPENAI_HOST": GATEWAY, "OPENAI_API_KEY": TOKEN},
        )
    ],
}
"""Those that stay in the box, in order of preference."""

# goose sends Ollama no key, but its HTTP library sends what a URL holds.
_OLLAMA = Credential(
    "Ollama, with no key", apis.OLLAMA, variables={"OLLAMA_HOST": GATEWAY_WITH_TOKEN}
)
_OWN_SIGN_IN: dict[Preset | None, tuple[str, ...]] = {
    "claude-code": ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"),
    "gemini": ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"),
}
"""Beside its key, the variables with which a program finds a provider itself."""


def choose(core: Core, name: str, settings: AgentSettings) -> Credential | None:
    """Raises `Unavailable`, with the cure, where a preset lacks one. Other programs have none."""
    if (preset := settings.preset) is None:
        return None
    wanted = settings.credential
    if preset == "gemini" and wanted == "subscription":
        return _google_sign_in()
    if preset == "goose" and wanted == "subscription":
        raise Unavailable(
            f"goose has no subscription. Run `agentbox agent set {name} --credential key`"
        )
    program = f"goose {_goose_provider(core, name, settings)}" if preset == "goose" else preset
    if program == "goose ollama":
        return _OLLAMA
    if program not in HELD:
        return Credential("its own, not metered", how_to_get="Give it its key with --env")
    held = HELD[program]
    if own := _named_in_env(core, settings, held):
        return own
    allowed = [one for one in held if not wanted or one.is_billed == (wanted == "key")]
    for one in allowed:
        # A key that is merely in the environment may be there for something else.
        is_chosen = wanted == "key" or not one.is_billed
        if setting(core, one.secret) if is_chosen else core.secret(one.secret):
            return one
    raise Unavailable(_how_to_sign_in(name, allowed))


def describe(core: Core, name: str, settings: AgentSettings) -> str | None:
    try:
        credential = choose(core, name, settings)
    except Unavailable:
        return "not signed in"
    return credential.label if credential else None


def _goose_provider(core: Core, name: str, settings: AgentSettings) -> str:
    provider, _, model = (settings.model or "").partition("/")
    if found := provider if model else setting(core, "GOOSE_PROVIDER"):
        return found
    raise Unavailable(
        f"goose has no provider. Run `agentbox agent set {name} --model PROVIDER/MODEL`"
    )


def _named_in_env(core: Core, settings: AgentSettings, held: list[Credential]) -> Credential | None:
    """A program that is given its own key has no place left for the gateway's token."""
    names = {one.secret for one in held if one.secret in one.variables}
    names.update(_OWN_SIGN_IN.get(settings.preset, ()))
    if not (named := names.intersection(settings.env)):
        return None
    variable = min(named)
    if settings.credential == "subscription" and named != {_CLAUDE_SUBSCRIPTION.secret}:
        raise Unavailable(f"--env {variable} would replace its subscription. Leave one of them out")
    assert held[0].api
    provider = held[0].api.provider
    url = setting(core, provider.url_variable)
    return Credential(
        f"{variable}, held by the program, not metered",
        secret=variable,
        variables={provider.url_variable: url} if url else {},
        hosts=(URL(url or provider.url).host or "",),
    )


def google_file() -> Path:
    return Path.home() / ".gemini/oauth_creds.json"


def _google_sign_in() -> Credential:
    """Google's terms let only Gemini CLI itself use this, so the box stays out of it."""
    file = google_file()
    credential = Credential(
        "Google subscription; it cannot pass through the box, so the program holds it, unmetered",
        variables={"GOOGLE_APPLICATION_CREDENTIALS": str(file), "NO_BROWSER": "true"},
        sign_in="oauth-personal",
        hosts=("cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com"),
        files=(file,),
        how_to_get="Run `gemini` as the box's user, and sign in with Google",
    )
    if not file.is_file():
        raise Unavailable(f"{file} is missing. {credential.cure}. It is for a {credential.label}")
    return credential


def _how_to_sign_in(name: str, allowed: list[Credential]) -> str:
    ways = [f"For a subscription: {one.cure}" for one in allowed if not one.is_billed]
    keys = [one for one in allowed if one.is_billed]
    if at_hand := [one.secret for one in keys if os.environ.get(one.secret)]:
        ways.append(
            f"To be billed by the token on the {at_hand[0]} of the box's environment: "
            f"Run `agentbox agent set {name} --credential key`"
        )
    elif keys:
        ways.append(f"To be billed by the token: {keys[-1].cure}")
    return ". ".join(["it is not signed in", *ways])
