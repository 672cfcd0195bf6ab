"""A model's context window, and how much of it a text takes."""

import asyncio
import string
from contextlib import suppress
from typing import Any

import httpx2

from agentbox.agents.models.route import Route

ASSUMED_TOKENS = 128_000
"""Where nothing says. A server with less refuses, and the box learns from that."""
ASK_SECONDS, LOAD_SECONDS = 5, 300
_PROSE = (string.ascii_lowercase + " ").encode()
_NOT_ASCII = bytes(range(128, 256))
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
NO_ANSWER = (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def count_tokens(text: str) -> int:
    """An estimate for any tokenizer. Many give each digit and each sign a token of its own."""
    data = text.encode(errors="replace")
    rest = data.translate(None, _PROSE)
    signs = len(rest.translate(None, _NOT_ASCII))
    return (len(data) - len(rest)) // 4 + (len(rest) - signs) // 2 + signs


def room_for_prompt(window: int) -> int:
    """The rest is for the answer, and for the error of the estimate."""
    return window * 3 // 4


async def ask_server(http: httpx2.AsyncClient, route: Route, key: str | None) -> int | None:
    """The window that a server really runs the model with, which is often less than it could."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    root = route.base_url.removesuffix("/v1")

    async def get(url: str) -> Any:
        return (await http.get(url, headers=headers, timeout=ASK_SECONDS)).json()

    async def ollama() -> Any:
        if (await get(f"{root}/api/version")).get("version"):
            load = {"model": route.model}  # Only a loaded model's window is listed.
            await http.post(
                f"{root}/api/generate", json=load, headers=headers, timeout=LOAD_SECONDS
            )
            names = (route.model.lower(), f"{route.model}:latest".lower())
            running = (await get(f"{root}/api/ps"))["models"]
            return {m["name"].lower() in names: m["context_length"] for m in running}[True]
        return None

    async def llama_cpp() -> Any:
        return (await get(f"{root}/props"))["default_generation_settings"]["n_ctx"]

    async def listed() -> Any:
        models = {model["id"]: model for model in (await get(f"{route.base_url}/models"))["data"]}
        return next(filter(None, map(models[route.model].get, _WINDOW_FIELDS)), None)

    async def answer_of(question: Any) -> int | None:
        with suppress(*NO_ANSWER):
            return max(0, int(await question()))
        return None

    answers = await asyncio.gather(*map(answer_of, (ollama, llama_cpp, listed)))
    return next(filter(None, answers), None)
