"""Keeping the reasoning that a model writes into its text out of its answer, piece by piece."""

import re

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_FLAGS = re.IGNORECASE | re.ASCII
_LONGEST = max(map(len, _TAGS.values()))
_OPENING = re.compile("|".join(map(re.escape, _TAGS)), _FLAGS)
_CLOSING = re.compile("|".join(map(re.escape, _TAGS.values())), _FLAGS)
_PARTS_OF_TAGS = {
    tag[:length] for tag in (*_TAGS, *_TAGS.values()) for length in range(1, len(tag))
}
_UNFINISHED_SENTENCE = re.compile(r"(?:[^\W\d]|[,:])\s+\Z")
_OPENED_BY_TEMPLATE = re.compile(r"deepseek-r1|qwq|qwen3.*thinking", re.IGNORECASE)


def starts_in_reasoning(model: str) -> bool:
    """Whether the model's template writes the opening tag, so that only the closing one comes."""
    return bool(_OPENED_BY_TEMPLATE.search(model))


class ReasoningFilter:
    def __init__(self, *, hold: bool = False) -> None:
        self._hold = hold
        """Whether to give nothing until a closing tag or the end shows what the text is."""
        self._pending = ""
        self._checked = 0
        """How much of the pending text is known to hold no tag."""
        self._closing: re.Pattern[str] | None = None
        self._reasoning = ""
        self._given: list[str] = []
        self._watching = True
        """Whether a closing tag would still mean that all before it was reasoning."""
        self.closed_unopened = False

    def feed(self, piece: str) -> str:
        """What can now be passed on."""
        self._pending += piece
        while self._skip_reasoning():
            self._checked = 0
        self._checked = max(0, len(self._pending) - _LONGEST)
        if self._closing or (self._hold and self._watching):
            return ""
        return self._give(len(self._pending) - self._undecided())

    def end(self, *, is_whole: bool) -> str:
        """The rest. A whole reply that seems to be all reasoning is the answer after all."""
        if self._closing or (self._hold and self._watching and not is_whole):
            self._reasoning, self._pending = self._pending, ""
        if is_whole and not self._given and not self._pending.strip():
            self._pending = self._reasoning
        return self._give(len(self._pending))

    @property
    def text(self) -> str:
        """All that was given, less what a later closing tag showed to be reasoning."""
        return "".join(self._given)

    def _skip_reasoning(self) -> bool:
        """Pass the next tag, if it has come."""
        if self._closing:
            found = self._closing.search(self._pending, self._checked)
        elif not self._given and (opening := _OPENING.match(self._pending.lstrip())):
            self._closing = re.compile(re.escape(_TAGS[opening[0].lower()]), _FLAGS)
            self._pending = opening.string[opening.end() :]
            self._watching = False
            return True
        else:
            found = self._unopened_closing()
        if found:
            self._reasoning = self.text + self._pending[: found.start()]
            self._pending = self._pending[found.end() :]
            self._given = []
            self._closing = None
        return bool(found)

    def _unopened_closing(self) -> re.Match[str] | None:
        found = _CLOSING.search(self._pending, self._checked) if self._watching else None
        if found is None:
            return None
        self._watching = False
        before = self.text + self._pending[: found.start()]
        is_talked_about = before.count("`") % 2 or before.endswith((" ", "'", '"'))
        is_in_sentence = not self._hold and _UNFINISHED_SENTENCE.search(before)
        if is_talked_about or is_in_sentence or _OPENING.search(before):
            return None
        self.closed_unopened = True
        return found

    def _undecided(self) -> int:
        """The length of the end that may turn out to be the start of a tag."""
        if self._given and not self._watching:
            return 0
        end = self._pending[-_LONGEST:]
        starts = (at for at in range(len(end)) if end[at:].lower() in _PARTS_OF_TAGS)
        return len(end) - next(starts, len(end))

    def _give(self, length: int) -> str:
        text, self._pending = self._pending[:length], self._pending[length:]
        self._checked = 0
        if text := text if self._given else text.lstrip():
            self._given.append(text)
        return text
