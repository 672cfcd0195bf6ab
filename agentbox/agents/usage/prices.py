"""Prices and token counts, by the data that comes with genai-prices. Slow to import."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeGuard

import msgspec
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from agentbox.agents.usage.charge import BYTES_PER_TOKEN, Charge

# A field that only one API's usage has, and that API as genai-prices names it.
_APIS = {
    "promptTokenCount": ("google", "default"),
    "prompt_tokens": ("openai", "chat"),
    "input_tokens_details": ("openai", "responses"),
    "input_tokens": ("anthropic", "default"),
}

_MOST_TOKENS, _MOST_USD = 100_000_000, 10_000
"""More than any one request uses, so that a server's slip spoils no budget and no total."""

get_snapshot()  # Loaded with this module, which is imported off the event loop.


def provider_at(url: str) -> str | None:
    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, url).id
    return None


def context_window(provider: str | None, model: str) -> int | None:
    with suppress(LookupError):
        return get_snapshot().find_provider_model(model, None, provider, None)[1].context_window
    return None


def has_counts(usage: Any) -> bool:
    """Whether a server has given counts that can be believed."""
    try:
        counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
    except ValueError:  # It has a part of a count, and not the whole.
        return False
    return any(counts) and all(_is_within(count, _MOST_TOKENS) for count in counts)


def as_cost(given: object) -> float | None:
    return float(given) if _is_within(given, _MOST_USD) else None


def _is_within(given: object, most: int) -> TypeGuard[float]:
    return isinstance(given, int | float) and 0 <= given <= most


def priced(provider: str | None, model: str, usage: Any) -> Charge:
    """With no provider, the model's name decides whose price it has."""
    cost = None
    with suppress(LookupError, ValueError, ArithmeticError):
        cost = as_cost(float(calc_price(usage, model, provider_id=provider).total_price))
    cached = min(usage.cache_read_tokens, usage.input_tokens)
    return Charge(model, int(usage.input_tokens), int(usage.output_tokens), int(cached), cost)


def charge_for_reply(provider: str | None, model: str, sent_bytes: int, reply: bytes) -> Charge:
    """From a reply of any provider's API, whole or streamed. One with no counts is estimated."""
    counts: dict[str, Any] = {}
    for message in _messages(reply):
        found = message.get("usage") or message.get("usageMetadata")
        if isinstance(found, dict):  # Anthropic's come in two parts, and later counts are totals.
            counts |= {name: count for name, count in found.items() if count}
        if isinstance(named := message.get("model") or message.get("modelVersion"), str):
            model = named or model
    estimate = Usage(
        input_tokens=sent_bytes // BYTES_PER_TOKEN,
        output_tokens=reply.count(b"data:") or len(reply) // BYTES_PER_TOKEN,
    )
    given = _usage(counts)
    return priced(provider, model, given if given and has_counts(given) else estimate)


def _messages(reply: bytes) -> Iterator[dict[str, Any]]:
    events = [line[5:] for line in reply.splitlines() if line.startswith(b"data:")]
    for text in events or [reply]:
        try:
            decoded = msgspec.json.decode(text, type=dict[str, Any] | list[dict[str, Any]])
        except (ValueError, RecursionError):
            continue
        for event in decoded if isinstance(decoded, list) else [decoded]:
            inner = event.get("response") or event.get("message")
            yield inner if isinstance(inner, dict) else event


def _usage(counts: dict[str, Any]) -> Usage | None:
    required = {"input_tokens": 0, "output_tokens": 0, "completion_tokens": 0}
    reply = {"usage": required | counts, "usageMetadata": counts}
    for field, (provider, api) in _APIS.items():
        if field in counts or (field == "input_tokens" and "output_tokens" in counts):
            with suppress(ValueError):
                extractor = get_snapshot().find_provider(None, provider, None)
                return extractor.extract_usage(reply, api_flavor=api)[1]
    return None
