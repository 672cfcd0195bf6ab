"""Making pydantic-ai's model for a route. Each SDK takes tens of megabytes, so only one in use is
imported. Call these on a thread.
"""

from typing import Any

from pydantic_ai.models import Model

from agentbox.agents.models.http import NO_KEY, ModelHttp
from agentbox.agents.models.route import Route
from agentbox.core.freed_memory import return_freed_memory

# reasoning.py reads the tags. And a schema is sent as it is, as every server took it before.
_ANY_SERVER: Any = {"thinking_tags": None, "json_schema_transformer": None}


def make_model(route: Route, key: str | None, http: ModelHttp) -> Model:
    """Its SDK makes no second tries: `client.py` does, alike for every provider."""
    makers = {"anthropic": _anthropic, "google": _google}
    model = makers.get(route.provider.api, _openai)(route, key or NO_KEY, http)
    return_freed_memory()  # Compiling an SDK that has no bytecode yet takes tens of megabytes.
    return model


def _anthropic(route: Route, key: str, http: ModelHttp) -> Model:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(api_key=key, base_url=route.base_url, http_client=http)
    provider.client.max_retries = 0
    return AnthropicModel(route.model, provider=provider)


def _google(route: Route, key: str, http: ModelHttp) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    base_url = route.base_url.removesuffix("/v1beta")
    provider = GoogleProvider(api_key=key, base_url=base_url, http_client=http)
    return GoogleModel(route.model, provider=provider)


def _openai(route: Route, key: str, http: ModelHttp) -> Model:
    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    name, url = route.model, route.base_url
    options: dict[str, Any] = {"api_key": key, "http_client": http, "max_retries": 0}
    client: Any = AsyncOpenAI(base_url=url, **options)
    if route.provider.api not in ("azure", "responses"):
        _send_unconverted(client.chat.completions)
    match route.provider.api:
        case "azure":
            resource = url.partition("/openai")[0]
            if version := route.url.query.get("api-version"):
                client = AsyncAzureOpenAI(azure_endpoint=resource, api_version=version, **options)
                return OpenAIChatModel(name, provider=AzureProvider(openai_client=client))
            client.base_url = f"{resource}/openai/v1"
            return OpenAIResponsesModel(name, provider=AzureProvider(openai_client=client))
        case "responses":
            return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client))
        case "openrouter":
            from pydantic_ai.models.openrouter import OpenRouterModel
            from pydantic_ai.providers.openrouter import OpenRouterProvider

            router = OpenRouterProvider(openai_client=client)
            return OpenRouterModel(name, provider=router, profile=_ANY_SERVER)
        case "ollama":
            ollama = OllamaProvider(openai_client=client)
            return OllamaModel(name, provider=ollama, profile=_ANY_SERVER)
    # The name of a model on another server says nothing of what that server refuses.
    profile = _ANY_SERVER | {"openai_chat_function_tools_require_reasoning_off": False}
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client), profile=profile)


def _send_unconverted(completions: Any) -> None:
    """The SDK walks its types for each message and tool, which changes nothing in plain JSON and
    takes longer than the rest of a long conversation's turn. It leaves `extra_body` as it is."""
    create = completions.create

    def unconverted(*, messages: Any, tools: Any, extra_body: Any = None, **options: Any) -> Any:
        extra_body = {"messages": messages, "tools": tools, **(extra_body or {})}
        return create(messages=[], extra_body=extra_body, **options)

    completions.create = unconverted
