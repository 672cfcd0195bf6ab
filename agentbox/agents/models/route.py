"""Where a model is, and which key opens it, by an agent's settings."""

import os
from dataclasses import dataclass, replace

from yarl import URL

from agentbox.config.agents import AgentSettings
from agentbox.config.providers import ANY_ENDPOINT, PROVIDERS, Provider, split_model
from agentbox.core.core import Core
from agentbox.core.outbound import http_url
from agentbox.errors import Unavailable


@dataclass(frozen=True)
class Route:
    provider: Provider
    model: str
    url: URL
    key_secret: str | None
    """The secret that the operator chose in place of the provider's usual one."""

    @property
    def base_url(self) -> str:
        return str(self.url.with_query(None)).rstrip("/")

    @property
    def key_name(self) -> str:
        return self.key_secret or self.provider.key_name

    def key(self, core: Core) -> str | None:
        if not (name := self.key_name):
            return None
        key = core.secret(name)
        if key is None and not self.key_secret and (key := os.environ.get(name)):
            core.privacy.remember(key)
        if not key:
            raise Unavailable(f"its API key is missing. Run `agentbox secret set {name}`")
        if not (key.isprintable() and key.isascii()):
            raise Unavailable(f"its API key is not one line. Run `agentbox secret set {name}`")
        return key


def routes(name: str, settings: AgentSettings) -> list[Route]:
    """The agent's model, and then its fallback."""
    if not settings.model:
        raise Unavailable(f"no model is named. Run `agentbox agent set {name} --model MODEL`")
    provider, model = split_model(settings.model)
    first = _route(provider, model, settings.endpoint, settings.api_key_secret)
    if not settings.fallback_model:
        return [first]
    other, model = split_model(settings.fallback_model)
    if other in (ANY_ENDPOINT, provider):
        return [first, replace(first, model=model)]
    return [first, _route(other, model, None, None)]


def _route(provider: Provider, model: str, endpoint: str | None, key_secret: str | None) -> Route:
    if not (address := endpoint or os.environ.get(provider.url_variable) or provider.url):
        raise Unavailable(f"{model} has no endpoint. Give --endpoint, or {provider.url_variable}")
    url = http_url(address)
    if provider.api == "ollama" and url.path == "/":
        url = url.with_path("/v1")
    if provider.api == "anthropic":  # Its client adds the version.
        url = url.with_path(url.path.removesuffix("/v1"), keep_query=True)
    if provider is ANY_ENDPOINT and url.host == "api.openai.com":
        # Its current models refuse to reason and use tools at once in chat completions.
        provider = replace(PROVIDERS["openai"], key_name="")
    return Route(provider, model, url, key_secret)
