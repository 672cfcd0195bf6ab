"""Asking a provider which models it has."""

import asyncio
import re
from typing import Any

import httpx2
import msgspec

from agentbox.agents.models.http import ModelHttp
from agentbox.agents.models.route import Route
from agentbox.errors import Unavailable

LIST_SECONDS = 20
_NOT_FOR_CHAT = re.compile(
    "embed|rerank|whisper|transcribe|tts|dall-e|gpt-image|moderation|realtime|sora", re.IGNORECASE
)


class _Model(msgspec.Struct):
    id: str = ""
    created: float | None = None
    # Google has these two in place of the others.
    name: str = ""
    methods: list[str] | None = msgspec.field(name="supportedGenerationMethods", default=None)


class _Listing(msgspec.Struct):
    data: list[_Model] | None = None
    models: list[_Model] | None = None


async def models_at(route: Route, key: str | None) -> list[str]:
    """Those that can chat, newest first where the provider says which that is."""
    if route.provider.api == "azure":
        return []  # A request names a deployment, and an API key cannot list those.
    body = await _fetch(route, key)
    try:
        found = msgspec.json.decode(body, type=_Listing | list[_Model])
    except (ValueError, RecursionError):
        raise _no_list(route, "did not send a list of models") from None
    if isinstance(found, _Listing):
        found = found.data or found.models or []
    found.sort(key=lambda model: -(model.created or 0))
    names = (
        model.id or model.name.removeprefix("models/")
        for model in found
        if model.methods is None or "generateContent" in model.methods
    )
    return [name for name in dict.fromkeys(names) if name and not _NOT_FOR_CHAT.search(name)]


async def _fetch(route: Route, key: str | None) -> bytes:
    try:
        http = await asyncio.to_thread(ModelHttp, route.url)
    except (ImportError, ValueError):
        raise Unavailable("The box's HTTPS_PROXY or ALL_PROXY is no HTTP URL.") from None
    try:
        asking = http.stream("GET", **_request(route, key))
        async with asyncio.timeout(LIST_SECONDS), http, asking as response:
            body = await response.aread()
    except (TimeoutError, httpx2.HTTPError):
        raise Unavailable(
            f"{route.base_url} does not answer. Check the address, and that the server is running."
        ) from None
    # Google answers a wrong key with 400.
    if response.status_code in (401, 403) or b"API_KEY_INVALID" in body:
        cure = "Check that you copied all of it." if key else "Enter one."
        raise Unavailable(
            f"{route.base_url} {'refused the' if key else 'needs an'} API key. {cure}"
        )
    if response.status_code != 200:
        raise _no_list(route, f"answered HTTP {response.status_code}")
    return body


def _request(route: Route, key: str | None) -> dict[str, Any]:
    base = route.base_url
    if route.provider.api == "anthropic":
        headers = {"x-api-key": key or "", "anthropic-version": "2023-06-01"}
        return {"url": f"{base}/v1/models?limit=1000", "headers": headers}
    if route.provider.api == "google":
        url = f"{base.removesuffix('/v1beta')}/v1beta/models?pageSize=1000"
        return {"url": url, "headers": {"x-goog-api-key": key or ""}}
    return {"url": f"{base}/models", "headers": {"Authorization": f"Bearer {key}"} if key else {}}


def _no_list(route: Route, cause: str) -> Unavailable:
    hint = "Check that the address ends in /v1, or type" if route.provider.api == "chat" else "Type"
    return Unavailable(f"{route.base_url} {cause}. {hint} the model's name yourself.")
