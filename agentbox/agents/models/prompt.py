"""What a model is sent, and what is given up, in which order, when that does not fit."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from pydantic_ai.messages import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolReturnPart,
    UserPromptPart,
)

from agentbox.agents.models.window import count_tokens
from agentbox.agents.tools.toolbox import Tool
from agentbox.clip import clip

SHORT_TOKENS = 250
"""No text is clipped below this."""
_TOKENS_PER_MESSAGE = 8
_EXCERPT_BYTES, _EXCERPTS_BYTES = 160, 1200


class Text:
    """A message or a tool's result. Clipping keeps its start and its end."""

    def __init__(self, whole: str, *, by_model: bool = False) -> None:
        self.whole = self.shown = whole
        self.by_model = by_model
        self.tokens = count_tokens(whole) + _TOKENS_PER_MESSAGE

    def clip_to(self, tokens: int) -> bool:
        """Whether that made it shorter."""
        tokens = max(tokens, SHORT_TOKENS)
        was_longer = self.tokens > tokens
        size = len(self.shown.encode(errors="replace")) if was_longer else 0
        while self.tokens > tokens:
            size = size * tokens // self.tokens * 19 // 20
            self.shown = clip(self.whole, max(size, 2))
            self.tokens = count_tokens(self.shown) + _TOKENS_PER_MESSAGE
        return was_longer


def tokens_of(texts: Iterable[Text]) -> int:
    return sum(text.tokens for text in texts)


def older_half(history: Sequence[Text]) -> int:
    """How many messages that is, such that the rest starts with a question."""
    return next_question(history, (len(history) + 1) // 2)


def next_question(history: Sequence[Text], start: int) -> int:
    return next((at for at in range(start, len(history)) if not history[at].by_model), len(history))


def with_excerpts(summary: str, dropped: Sequence[Text]) -> str:
    """A summary that costs no request: the earlier one, and how the user's messages began."""
    asked = (text.whole[:_EXCERPT_BYTES] for text in dropped if not text.by_model)
    excerpts = "\n".join(f"- The user wrote: {' '.join(start.split())}" for start in asked)
    excerpts = clip(excerpts, _EXCERPTS_BYTES)
    is_shorter = count_tokens(excerpts) < tokens_of(dropped) // 2
    return f"{summary}\n{excerpts}".strip() if is_shorter else summary


@dataclass
class Round:
    """A reply that called tools, and their results."""

    reply: ModelResponse
    results: list[Text]
    _reply_tokens: int = field(init=False)

    def __post_init__(self) -> None:
        written = [p.content for p in self.reply.parts if isinstance(p, TextPart | ThinkingPart)]
        written += [call.args_as_json_str() for call in self.reply.tool_calls]
        self._reply_tokens = tokens_of(map(Text, written))

    @property
    def tokens(self) -> int:
        return self._reply_tokens + tokens_of(self.results)

    def messages(self) -> list[ModelMessage]:
        returns = [
            ToolReturnPart(call.tool_name, result.shown, call.tool_call_id)
            for call, result in zip(self.reply.tool_calls, self.results, strict=True)
        ]
        return [self.reply, ModelRequest(returns)]


@dataclass
class Prompt:
    """What changes least comes first, and cuts are few and large, so that caches keep working."""

    instructions: str
    question: Text
    tools: Sequence[Tool] = ()
    summary: Text = field(default_factory=lambda: Text(""))
    history: list[Text] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    forgotten_calls: str = ""
    context: Text = field(default_factory=lambda: Text(""))

    @property
    def fixed_tokens(self) -> int:
        # A schema's signs merge into fewer tokens than those of other text.
        tools = sum(len(tool.as_json) // 3 for tool in self.tools)
        return count_tokens(self.instructions) + tools

    @property
    def tokens(self) -> int:
        said = tokens_of([self.summary, *self.history, self.context, self.question])
        rounds = count_tokens(self.forgotten_calls) + sum(each.tokens for each in self.rounds)
        return self.fixed_tokens + said + rounds

    def copy(self) -> "Prompt":
        """One that can be shortened with no loss to this."""
        rounds = [copy(each) for each in self.rounds]
        for each in rounds:
            each.results = [copy(result) for result in each.results]
        return replace(
            self,
            question=copy(self.question),
            summary=copy(self.summary),
            context=copy(self.context),
            history=[copy(text) for text in self.history],
            rounds=rounds,
        )

    def messages(self, *, mark_cache: bool = False) -> list[ModelMessage]:
        said = [(text.by_model, text.shown) for text in self.history if text.shown.strip()]
        if self.summary.shown:  # With a reply, since some templates insist on taking turns.
            earlier = f"Earlier in this conversation:\n{self.summary.shown}"
            said[:0] = [(False, earlier), (True, "Noted.")]
        if self.context.shown:  # Apart from the question, so that it cannot pass for the sender's.
            said += [(False, self.context.shown), (True, "Noted.")]
        question = self.question.shown
        if self.forgotten_calls:
            question += f"\n\n[You have already made these calls for this:{self.forgotten_calls}]"
        messages: list[ModelMessage] = [
            ModelResponse([TextPart(words)]) if by_model else ModelRequest([UserPromptPart(words)])
            for by_model, words in [*said, (False, question)]
        ]
        if mark_cache and self.context.shown:
            _mark_cache(messages[:-3])
        return messages + [message for each in self.rounds for message in each.messages()]

    def fit(self, room: int) -> list[str]:
        """Shorten it as far as is needed and possible, and say what was left out."""
        lost = []
        while self.tokens > room and (what := self._shorten(room)):
            lost.append(what)
        return list(dict.fromkeys(lost))

    def _shorten(self, room: int) -> str | None:
        results = [result for each in self.rounds for result in each.results]
        latest = self.rounds[-1].results if self.rounds else []
        free = room - self.fixed_tokens
        if _clip_all([*self.history, *results], free // 2):
            return "the middle of long messages and tool results"
        if _clip_all([result for result in results if result not in latest], SHORT_TOKENS):
            return "the middle of earlier tool results"
        if "\n" in self.context.shown:
            self.context = Text(self.context.shown.partition("\n")[0])
            return "what was recalled"
        if self.history:
            count = older_half(self.history)
            self.summary = Text(with_excerpts(self.summary.shown, self.history[:count]))
            self.summary.clip_to(free // 4)
            del self.history[:count]
            return "the older part of the conversation"
        if len(self.rounds) > 1:
            self._forget_rounds(len(self.rounds) // 2)
            return "the earliest tool calls"
        longest = max([self.summary, self.question, *latest], key=lambda text: text.tokens)
        if longest.clip_to(max(longest.tokens // 2, longest.tokens - (self.tokens - room))):
            return "the middle of long messages and tool results"
        if self.rounds and self.rounds[0].tokens > max(free, 4 * SHORT_TOKENS):
            self._forget_rounds(1)  # Its own arguments do not fit.
            return "the earliest tool calls"
        return None

    def _forget_rounds(self, count: int) -> None:
        for each in self.rounds[:count]:
            for call in each.reply.tool_calls:
                self.forgotten_calls += f"\n- {call.tool_name} {call.args_as_json_str()[:80]}"
        self.forgotten_calls = clip(self.forgotten_calls, _EXCERPTS_BYTES // 2)
        del self.rounds[:count]


def _mark_cache(lasting: list[ModelMessage]) -> None:
    """The next turn has another context, so an entry that ended after this one's would not hit."""
    for part in (part for message in reversed(lasting) for part in message.parts):
        if isinstance(part, UserPromptPart):
            content = [part.content] if isinstance(part.content, str) else part.content
            part.content = [*content, CachePoint()]
            return


def _clip_all(texts: Iterable[Text], tokens: int) -> bool:
    clipped = [text for text in texts if text.clip_to(tokens)]
    return bool(clipped)
