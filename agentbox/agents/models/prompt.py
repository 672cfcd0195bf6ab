"""What a model is sent, and what is given up, in which order, when that does not fit."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from agentbox.agents.files.media import Media
from agentbox.agents.models.window import count_tokens
from agentbox.agents.tools.toolbox import Tool
from agentbox.clip import clip

SHORT_TOKENS = 250
"""No text is clipped below this."""
_TOKENS_PER_MESSAGE = 8
_EXCERPT_BYTES, _EXCERPTS_BYTES = 160, 1200


class Text:
    """A message or a tool's result. Clipping keeps its start and its end."""

    def __init__(self, whole: str, *, by_model: bool = False, media: Sequence[Media] = ()) -> None:
        self.whole = self.shown = whole
        self.by_model = by_model
        self.tokens = count_tokens(whole) + _TOKENS_PER_MESSAGE
        """Without its media."""
        self.media = tuple(media)
        self.unseen: tuple[str, ...] = ()
        """The names of the pictures that were taken out."""

    @property
    def content(self) -> str | list[UserContent]:
        return [self.shown, *_binary(self.media)] if self.media else self.shown

    def drop_media(self, unwanted: Callable[[Media], bool] = lambda _: True) -> bool:
        """Put words in their place. Gives whether there were any."""
        if not (dropped := list(filter(unwanted, self.media))):
            return False
        self.media = tuple(each for each in self.media if not unwanted(each))
        self.unseen += tuple(each.name for each in dropped if each.is_picture)
        instead = dict.fromkeys(each.instead for each in dropped)
        self.whole = self.shown = "\n\n".join([*instead, self.whole])
        self.tokens = count_tokens(self.whole) + _TOKENS_PER_MESSAGE
        return True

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
    return sum(text.tokens + sum(each.tokens for each in text.media) for text in texts)


def _binary(media: Iterable[Media]) -> list[UserContent]:
    return [BinaryContent(each.data, media_type=each.media_type) for each in media]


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
        # Most servers take only text as a tool's result.
        pictures = _binary(each for result in self.results for each in result.media)
        shown = [UserPromptPart(["The pictures from those calls:", *pictures])] if pictures else []
        return [self.reply, ModelRequest([*returns, *shown])]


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
    why_unseen: str = ""
    """Why the question lost its pictures."""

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
        said = [text for text in self.history if text.shown.strip()]
        if self.summary.shown:  # With a reply, since some templates insist on taking turns.
            earlier = f"Earlier in this conversation:\n{self.summary.shown}"
            said[:0] = [Text(earlier), Text("Noted.", by_model=True)]
        if self.context.shown:  # Apart from the question, so that it cannot pass for the sender's.
            said += [self.context, Text("Noted.", by_model=True)]
        question = copy(self.question)
        if self.forgotten_calls:
            question.shown += (
                f"\n\n[You have already made these calls for this:{self.forgotten_calls}]"
            )
        messages: list[ModelMessage] = [
            ModelResponse([TextPart(text.shown)])
            if text.by_model
            else ModelRequest([UserPromptPart(text.content)])
            for text in [*said, question]
        ]
        if mark_cache and self.context.shown:
            _mark_cache(messages[:-3])
        return messages + [message for each in self.rounds for message in each.messages()]

    @property
    def has_media(self) -> bool:
        results = [result for each in self.rounds for result in each.results]
        return any(text.media for text in (*self.history, self.question, *results))

    def drop_media(self, unwanted: Callable[[Media], bool], why: str) -> bool:
        results = [result for each in self.rounds for result in each.results]
        if lost := self.question.drop_media(unwanted):
            self.why_unseen = why
        return _drop_media([*self.history, *results], unwanted) or lost

    def drop_some_media(self, why: str) -> bool:
        """Those that matter least: earlier ones, then PDFs, whose text stays, then the rest."""
        results = [result for each in self.rounds[:-1] for result in each.results]
        return (
            _drop_media([*self.history, *results], lambda _: True)
            or self.drop_media(lambda each: not each.is_picture, why)
            or self.drop_media(lambda _: True, why)
        )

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
        if any(text.drop_media() for text in self.history):  # Only the oldest.
            return "earlier pictures and PDFs"
        if self.history:
            count = older_half(self.history)
            self.summary = Text(with_excerpts(self.summary.shown, self.history[:count]))
            self.summary.clip_to(free // 4)
            del self.history[:count]
            return "the older part of the conversation"
        if len(self.rounds) > 1:
            self._forget_rounds(len(self.rounds) // 2)
            return "the earliest tool calls"
        return self._shorten_latest(room, latest)

    def _shorten_latest(self, room: int, latest: list[Text]) -> str | None:
        free = room - self.fixed_tokens
        if self.question.drop_media(lambda each: not each.is_picture):
            return "all of a PDF but its text"
        longest = max([self.summary, self.question, *latest], key=lambda text: text.tokens)
        if longest.clip_to(max(longest.tokens // 2, longest.tokens - (self.tokens - room))):
            return "the middle of long messages and tool results"
        if self.rounds and self.rounds[0].tokens > max(free, 4 * SHORT_TOKENS):
            self._forget_rounds(1)  # Its own arguments do not fit.
            return "the earliest tool calls"
        if media := [each for text in (self.question, *latest) for each in text.media]:
            self.drop_media(lambda each: each is media[-1], "its context window has no room")
            return "pictures"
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


def _drop_media(texts: Iterable[Text], unwanted: Callable[[Media], bool]) -> bool:
    changed = [text for text in texts if text.drop_media(unwanted)]
    return bool(changed)


def _clip_all(texts: Iterable[Text], tokens: int) -> bool:
    clipped = [text for text in texts if text.clip_to(tokens)]
    return bool(clipped)
