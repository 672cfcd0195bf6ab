"""Reading the server-sent events of a turn."""

import msgspec

from agentbox.api.agents import Answer, Chat, GetRun
from agentbox.api.turns import AnswerText, ToolStep
from agentbox.errors import Unavailable

Streamable = Chat | GetRun
Event = AnswerText | ToolStep | Answer
_KINDS: dict[bytes, type[Event]] = {b"text": AnswerText, b"step": ToolStep, b"end": Answer}


def stream_request(operation: Streamable) -> tuple[str, str, bytes]:
    """The method, target and body of the request for an operation's stream."""
    target, body = operation.to_http()
    return operation.route.method, f"{target}/stream", body


class EventReader:
    def __init__(self) -> None:
        self._name = b""

    def read(self, line: bytes) -> Event | None:
        """The event that a line completes. One of a kind that is newer than this client is none."""
        field, _, value = line.rstrip(b"\r\n").partition(b": ")
        if field == b"event":
            self._name = value
        if field == b"data" and self._name in _KINDS:
            event: Event = msgspec.json.decode(value, type=_KINDS[self._name])
            return event
        return None

    def check_ended(self) -> None:
        if self._name != b"end":
            raise Unavailable(
                "The stream broke off before the answer was whole. If the box is stopping, "
                "it will answer in the pod when it is back."
            )
