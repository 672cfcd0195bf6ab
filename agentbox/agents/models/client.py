"""One model of one agent: a metered, streamed request, and what its server turns out to need."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.messages import (
    InstructionPart,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from agentbox.agents.models import window
from agentbox.agents.models.failures import Failure
from agentbox.agents.models.http import ModelHttp
from agentbox.agents.models.prompt import Prompt, Round
from agentbox.agents.models.providers import make_model
from agentbox.agents.models.reasoning import ReasoningFilter, starts_in_reasoning
from agentbox.agents.models.route import Route
from agentbox.agents.models.vision import drops_pictures
from agentbox.agents.runtimes.output import Output
from agentbox.agents.usage import prices
from agentbox.agents.usage.meter import Meter, Spender
from agentbox.config.agents import AgentSettings
from agentbox.core.core import Core
from agentbox.errors import Unavailable

WINDOW_SECONDS = 600
"""For how long what a server said or showed of its window is believed."""
FITS_ANY_WINDOW = 2000
"""A prompt of so few tokens is sent without asking the server for its window."""
# Only these have a price wherever they are served. Any other may be running on the operator's own.
_HOSTED_ONLY = re.compile(r"gpt-\d|o\d|claude|gemini")
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
"""JSON can spell half of a surrogate pair, which nothing can store or send."""
_CACHE_WHEN_ASKED = ("anthropic", "openrouter", "responses")
_NO_PICTURES = "it takes no pictures"
_CHAT_APIS = ("chat", "ollama", "openrouter")


@dataclass
class Completion:
    prompt: Prompt
    reply: ModelResponse
    text: str
    """Without its reasoning."""


@dataclass
class Listener:
    """Takes the text of replies as it comes."""

    say: Callable[[str], None] = lambda _: None
    broke_off: Callable[[], None] = lambda: None


class ModelClient:
    def __init__(
        self, core: Core, meter: Meter, route: Route, settings: AgentSettings, log: Output
    ) -> None:
        self._core, self._meter, self._settings, self._log = core, meter, settings, log
        self.route = route
        self._prices = route.provider.prices or prices.provider_at(route.base_url)
        self._http: ModelHttp | None = None
        self._made: tuple[str | None, Model] | None = None
        self._making = asyncio.Lock()
        self._window = window.ASSUMED_TOKENS
        self._window_expires = 0.0
        self.takes_tools = True
        self.takes_pdf = route.provider.api not in ("chat", "ollama") or self._prices == "openai"
        self._sees = True
        self._sees_expires = 0.0
        self._effort = settings.reasoning_effort
        self._holds_text = route.provider.api == "chat" and starts_in_reasoning(route.model)

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def window(self) -> int:
        if time.monotonic() > self._window_expires:
            found = self._settings.context_tokens
            if not found and self._prices:
                found = prices.context_window(self._prices, self.route.model)
            if not found and self.route.provider.api in _CHAT_APIS:
                await self._model()
                http = cast(ModelHttp, self._http)
                found = await window.ask_server(http, self.route, self.route.key(self._core))
            self._believe(found or window.ASSUMED_TOKENS)
        return self._window

    async def room_for(self, prompt: Prompt) -> int:
        if prompt.tokens <= FITS_ANY_WINDOW and not self._settings.context_tokens:
            return FITS_ANY_WINDOW
        return window.room_for_prompt(await self.window())

    async def complete(
        self, prompt: Prompt, spender: Spender, listener: Listener, *, max_tries: int = 100
    ) -> Completion:
        """The prompt is shortened in place, as far as this model needs."""
        tries = 0
        refused_tokens = 0
        while True:
            await self._leave_out_what_it_refuses(prompt)
            self._note_lost(prompt.fit(await self.room_for(prompt)))
            try:
                completion = await self._request(prompt, spender, listener)
            except Exception as error:  # An odd reply can fail anywhere in an SDK.
                failure = Failure.of(error)
            else:
                if refused_tokens > FITS_ANY_WINDOW:
                    self._believe(min(self._window, (refused_tokens + prompt.tokens) * 2 // 3))
                return completion
            listener.broke_off()
            cause = failure.explain(self.route, self._core.privacy.mask)
            self._log.write(f"{cause}\n")
            if self._adapt(failure, prompt):
                continue
            if failure.may_be_about_media and prompt.drop_some_media(cause):
                continue
            tokens = prompt.tokens
            if failure.may_be_too_long and self._shorten(prompt):
                refused_tokens = tokens
                continue
            tries += 1
            if tries >= max_tries or (wait := failure.retry_after(tries)) is None:
                self._window_expires = 0  # The server may come back with another.
                raise Unavailable(cause)
            if failure.may_hide_an_overflow(tries) and tokens > FITS_ANY_WINDOW:
                self._shorten(prompt)
            await asyncio.sleep(wait)

    async def _leave_out_what_it_refuses(self, prompt: Prompt) -> None:
        if not self.takes_tools:
            prompt.tools = ()
        if not self.takes_pdf:
            prompt.drop_media(lambda each: not each.is_picture, "")
        if prompt.has_media and not await self._can_see():
            prompt.drop_media(lambda each: each.is_picture, _NO_PICTURES)

    async def _can_see(self) -> bool:
        if time.monotonic() > self._sees_expires:
            await self._model()
            http, key = cast(ModelHttp, self._http), self.route.key(self._core)
            may_be_ollama = self.route.provider.api in ("chat", "ollama")
            self._note_vision(not (may_be_ollama and await drops_pictures(http, self.route, key)))
        return self._sees

    def _note_vision(self, sees: bool) -> None:
        self._sees = sees
        self._sees_expires = time.monotonic() + WINDOW_SECONDS

    def _adapt(self, failure: Failure, prompt: Prompt) -> bool:
        """Do without what the server says it cannot do, from now on."""
        is_chat = self.route.provider.api == "chat"
        if prompt.tools and failure.refuses_tools:
            self.takes_tools = False
            self._log.write("going on without tools\n")
        elif failure.refuses_pictures and prompt.drop_media(
            lambda each: each.is_picture, _NO_PICTURES
        ):
            self._note_vision(False)
        elif is_chat and failure.mentions("reasoning_effort") and self._effort is None:
            self._effort = "none"
        elif is_chat and failure.mentions("/v1/responses"):
            provider = replace(self.route.provider, api="responses")
            self.route = replace(self.route, provider=provider)
            self._effort = self._settings.reasoning_effort
            self._made = None
        elif is_chat and self._http and self._http.streams and failure.mentions(r"\bstream"):
            self._http.streams = False
        else:
            return False
        return True

    def _shorten(self, prompt: Prompt) -> bool:
        lost = prompt.fit((prompt.fixed_tokens + prompt.tokens) // 2)
        if not lost and prompt.tools and not prompt.rounds:
            prompt.tools = ()
            lost = ["the tools"]
        self._note_lost(lost)
        return bool(lost)

    def _note_lost(self, lost: list[str]) -> None:
        if lost:
            self._log.write(f"to fit the model's context, leaving out {'; '.join(lost)}\n")

    def _believe(self, tokens: int) -> None:
        self._window = tokens
        self._window_expires = time.monotonic() + WINDOW_SECONDS

    async def _model(self) -> Model:
        """Made anew when its key has changed."""
        key = self.route.key(self._core)
        async with self._making:
            if self._http is None:
                try:
                    self._http = await asyncio.to_thread(ModelHttp, self.route.url)
                except (ImportError, ValueError):
                    raise Unavailable("the box's HTTPS_PROXY or ALL_PROXY is no HTTP URL") from None
            if self._made is None or self._made[0] != key:
                self._made = key, await asyncio.to_thread(make_model, self.route, key, self._http)
            return self._made[1]

    async def _request(self, prompt: Prompt, spender: Spender, listener: Listener) -> Completion:
        model = await self._model()
        await self._meter.check(spender)
        options = self._options(prompt)
        text = ReasoningFilter(hold=self._holds_text)
        messages = prompt.messages(mark_cache=self.route.provider.api in _CACHE_WHEN_ASKED)
        async with model_request_stream(model, messages, **options) as stream:
            try:
                async for event in stream:
                    listener.say(text.feed(_HALF_A_PAIR.sub("\ufffd", _new_text(event))))
            finally:  # What was cut short is paid for too.
                reply = stream.get()
                self._record(spender, prompt, reply)
        details = reply.provider_details or {}
        if reply.finish_reason is None and "finish_reason" not in details:
            raise ModelConnectionError(self.route.model, "the reply stopped before its end")
        if not all(_is_text(call.tool_name) for call in reply.tool_calls):
            raise ValueError("its reply calls a tool without naming it")
        if details.get("finish_reason") == "error":
            reply.finish_reason = "error"
        is_whole = reply.finish_reason in ("stop", None) and not reply.tool_calls
        listener.say(text.end(is_whole=is_whole))
        if text.closed_unopened or reply.thinking:  # A server that sets it apart needs no holding.
            self._holds_text = text.closed_unopened
        elif is_whole and not starts_in_reasoning(self.route.model):
            self._holds_text = False  # The tag that seemed to show it was only mentioned.
        return Completion(prompt, reply, text.text)

    def _options(self, prompt: Prompt) -> dict[str, Any]:
        api = self.route.provider.api
        settings: dict[str, Any] = {}
        if api in _CACHE_WHEN_ASKED:
            settings["cache"] = True
        if api in ("azure", "responses"):
            settings["openai_store"] = False  # The conversation is kept in the pod, and only there.
        if self._effort and api in ("chat", "ollama"):
            settings["openai_reasoning_effort"] = self._effort
        elif self._effort:
            settings["thinking"] = self._effort != "none" and self._effort
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.schema,
                strict=False,
            )
            for tool in prompt.tools
        ]
        parameters = ModelRequestParameters(
            function_tools=tools, instruction_parts=[InstructionPart(prompt.instructions)]
        )
        return {
            "model_settings": cast(ModelSettings, settings),
            "model_request_parameters": parameters,
        }

    def _record(self, spender: Spender, prompt: Prompt, reply: ModelResponse) -> None:
        usage = reply.usage
        # A server that gives no counts must not escape the budget.
        if not (usage.input_tokens and prices.has_counts(usage)):
            usage = RequestUsage(input_tokens=prompt.tokens, output_tokens=Round(reply, []).tokens)
        name = self.route.model
        if self.route.provider.api == "azure":  # Ours is only the deployment's.
            name = reply.model_name or name
        provider = self._prices or (None if _HOSTED_ONLY.match(name) else "unknown")
        charge = prices.priced(provider, name, usage)
        if billed := prices.as_cost((reply.provider_details or {}).get("cost")):  # OpenRouter says.
            charge = replace(charge, cost_usd=billed)
        self._meter.record(spender, charge)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not _HALF_A_PAIR.search(value)


def _new_text(event: object) -> str:
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return event.part.content
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return event.delta.content_delta
    return ""
