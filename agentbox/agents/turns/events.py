"""What a turn gives out while it runs, which any number of readers may follow."""

from collections import deque
from collections.abc import AsyncIterator

from msgspec import Struct

from agentbox.api.turns import AnswerText, ToolStep
from agentbox.background import Changes

KEPT_CHARACTERS = 2_000_000
"""More than the longest answer, so that only a flood of log text makes a slow reader miss any."""


class LogText(Struct, frozen=True):
    """Other output, such as what its program prints as errors."""

    text: str


TurnEvent = AnswerText | ToolStep | LogText


def as_log(event: TurnEvent) -> str:
    return f"\n[{event.text}]\n" if isinstance(event, ToolStep) else event.text


class EventStream:
    def __init__(self) -> None:
        self._kept: deque[TurnEvent] = deque()
        self._characters = 0
        self._forgotten = 0
        self._closed = False
        self._changes = Changes()

    def add(self, event: TurnEvent) -> None:
        if not event.text:
            return
        self._kept.append(event)
        self._characters += len(event.text)
        while self._characters > KEPT_CHARACTERS:
            self._characters -= len(self._kept.popleft().text)
            self._forgotten += 1
        self._changes.announce()

    def close(self) -> None:
        self._closed = True
        self._changes.announce()

    def answer_so_far(self) -> str:
        return "".join(event.text for event in self._kept if isinstance(event, AnswerText)).strip()

    def log_tail(self, characters: int) -> str:
        return "".join(map(as_log, self._kept))[-characters:]

    def shortened(self, characters: int) -> "EventStream":
        """A closed stream with just the end of the log."""
        short = EventStream()
        short.add(LogText(self.log_tail(characters)))
        short.close()
        return short

    async def follow(self) -> AsyncIterator[TurnEvent]:
        """Every event that is kept, and then each new one, until the stream is closed."""
        position = 0
        while True:
            position = max(position, self._forgotten)
            if position < self._forgotten + len(self._kept):
                yield self._kept[position - self._forgotten]
                position += 1
            elif self._closed:
                return
            else:
                await self._changes.next()
