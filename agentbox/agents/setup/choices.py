"""What an agent can be given, and the settings that each choice comes to."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from agentbox.agents.gateway import credentials
from agentbox.agents.gateway.apis import setting
from agentbox.agents.runtimes import installation
from agentbox.agents.runtimes.presets import PRESETS
from agentbox.api import agent_setup as api
from agentbox.config.agents import RUNTIME_KEYS, AgentSettings, CredentialKind, Preset
from agentbox.config.providers import ANY_ENDPOINT, PROVIDERS, Provider, split_model
from agentbox.core.core import Core
from agentbox.errors import Invalid

_OFFERED = ("anthropic", "openai", "gemini", "openrouter", "azure", "ollama")
"""The others in `PROVIDERS` are these under another name."""


def choices(core: Core) -> api.RuntimeChoices:
    providers = [_provider_choice(core, name) for name in (*_OFFERED, "")]
    return api.RuntimeChoices(providers, [_preset_choice(core, name) for name in PRESETS])


def provider_named(name: str) -> Provider:
    if name and name.lower() not in PROVIDERS:
        raise Invalid(f"There is no provider {name!r:.60}. Choose from: {', '.join(_OFFERED)}.")
    return PROVIDERS[name.lower()] if name else ANY_ENDPOINT


def typed_endpoint(provider: Provider, typed: str) -> str | None:
    """People type a local server as `localhost:8080`, and every such server answers under /v1."""
    address = typed.strip().rstrip("/")
    if not address:
        if not _usual_endpoint(provider):
            raise Invalid("Give the server's address, such as http://127.0.0.1:8080/v1.")
        return None
    if "://" not in address:
        has_port = ":" in address.partition("/")[0]
        address = f"{'http' if has_port else 'https'}://{address}"
    is_bare = address.count("/") == 2 and "?" not in address
    address = f"{address}/v1" if is_bare and provider is ANY_ENDPOINT else address
    return None if address == _usual_endpoint(provider) else address


def typed_key(typed: str) -> str:
    """A terminal breaks a long token into lines, and a sign-in file has several."""
    key = "".join(line.strip() for line in typed.replace("\ufeff", "").splitlines())
    if not (key.isascii() and key.isprintable()):
        raise Invalid("That key has a character that no key has. Copy it again.")
    return key


def changes_for(
    name: str, agents: Mapping[str, AgentSettings], order: api.ConnectAgent
) -> dict[str, Any]:
    """Nothing of the runtime before is left, so that its key goes to no other provider."""
    cleared = dict.fromkeys((*RUNTIME_KEYS, "credential", "api_key_secret", "context_tokens"))
    present, model = agents[name], order.model.strip()
    if order.preset:
        if order.provider or order.endpoint:
            raise Invalid("Give a preset, or else a provider or an endpoint.")
        chosen = {"preset": order.preset, "credential": order.credential, "model": model or None}
        return cleared | chosen
    provider = provider_named(order.provider)
    endpoint = typed_endpoint(provider, order.endpoint)
    if not model:
        raise Invalid("Choose a model.")
    if order.provider and split_model(model)[0] is not provider:
        model = f"{order.provider.lower()}:{model}"
    secret = None
    if order.key and not provider.key_name:
        secret = _own_secret(name, agents)
    elif (endpoint, provider) == (present.endpoint, split_model(present.model or "")[0]):
        secret = present.api_key_secret
    return cleared | {"model": model, "endpoint": endpoint, "api_key_secret": secret}


def secret_for(core: Core, order: api.ConnectAgent, settings: AgentSettings) -> str:
    """The name under which the order's key belongs."""
    if not order.preset:
        return settings.api_key_secret or provider_named(order.provider).key_name
    program = f"goose {order.model.partition('/')[0]}" if order.preset == "goose" else order.preset
    if secret := _secrets_of(core, program).get(order.credential):
        return secret
    raise Invalid(f"The box keeps no key for that way of running {order.preset}. Leave it out.")


def all_settings(settings: AgentSettings) -> dict[str, Any]:
    """With the defaults, which the settings' own JSON leaves out."""
    return {key: value for key, value in msgspec.structs.asdict(settings).items() if key != "mcp"}


def _own_secret(name: str, agents: Mapping[str, AgentSettings]) -> str:
    """Never one that another agent uses, which would send this key to its own server."""
    taken = {settings.api_key_secret for other, settings in agents.items() if other != name}
    stem = f"{name.upper().replace('-', '_')}_MODEL_KEY"
    names = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 2)))
    return next(secret for secret in names if secret not in taken)


def _usual_endpoint(provider: Provider) -> str:
    return os.environ.get(provider.url_variable) or provider.url


def _provider_choice(core: Core, name: str) -> api.ProviderChoice:
    provider = provider_named(name)
    endpoint = core.privacy.mask(_usual_endpoint(provider))
    has_key = bool(setting(core, provider.key_name))
    return api.ProviderChoice(name, endpoint, provider.key_name, has_key)


def _preset_choice(core: Core, name: Preset) -> api.PresetChoice:
    recipe = PRESETS[name]
    sign_ins = [
        api.SignInChoice(kind, secret, bool(setting(core, secret)))
        for kind, secret in _secrets_of(core, name).items()
    ]
    if name == "gemini":  # Gemini CLI keeps that sign-in itself.
        sign_ins.append(api.SignInChoice("subscription", "", credentials.google_file().is_file()))
    if name == "goose":  # Which key it needs depends on its model.
        sign_ins.append(api.SignInChoice("key", "", False))
    is_installed = installation.locate(recipe.command[0]) is not None
    return api.PresetChoice(name, is_installed, recipe.install, sign_ins)


def _secrets_of(core: Core, program: str) -> dict[CredentialKind, str]:
    """Of two keys for one way to sign in, the one that is in use, or else the last."""
    found: dict[CredentialKind, str] = {}
    for one in credentials.HELD.get(program, ()):
        kind: CredentialKind = "key" if one.is_billed else "subscription"
        if not setting(core, found.get(kind, "")):
            found[kind] = one.secret
    return found
