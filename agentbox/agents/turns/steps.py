"""What a turn gave its tools and got back. It is kept in memory, and no record has it."""

import re
from contextlib import suppress

import msgspec

from agentbox.api.conversations import StepDetail, Steps
from agentbox.clip import clip
from agentbox.core.privacy import PrivacyFilter

KEPT_STEPS, KEPT_BYTES = 100, 4000
_FENCED = re.compile(r"\A`{3,9}\w*\n(.*)\n`{3,9}\Z", re.DOTALL)
"""Claude Code gives a command's output as Markdown."""


class StepLog:
    def __init__(self) -> None:
        self._steps: dict[object, StepDetail] = {}
        self._dropped = 0

    def note(
        self, privacy: PrivacyFilter, key: object, title: str, given: object, result: object
    ) -> None:
        """Add a step, or change the one with that key. It has no result while it runs."""

        def shown(value: object) -> str:
            return clip(privacy.mask(_as_text(value)), KEPT_BYTES)

        output = None if result is None else _FENCED.sub(r"\1", shown(result))
        brief = " ".join(privacy.mask(title)[:200].split())  # As the record has it.
        self._steps[key] = StepDetail(brief, shown(given), output)
        if len(self._steps) > KEPT_STEPS:
            del self._steps[next(iter(self._steps))]
            self._dropped += 1

    def listed(self) -> Steps:
        return Steps(list(self._steps.values()), len(self._steps) + self._dropped)


def _as_text(value: object) -> str:
    """Each field by its name, with its text as it reads and not as JSON escapes it."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            return _as_text(msgspec.json.decode(value))
    if isinstance(value, str):
        return value
    if not isinstance(value, dict):
        return msgspec.json.encode(value).decode()
    fields = ((name, _as_text(each)) for name, each in value.items() if each not in ("", None))
    return "\n".join(
        f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in fields
    )
