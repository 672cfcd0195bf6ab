"""JSON-RPC lines to and from an ACP agent, for the SDK.

The SDK's own transport reads lines of any length, and logs a traceback for each line that is not
JSON and each notification that it does not know. Real agents send both.
"""

from typing import Any

import msgspec

from agentbox.agents.runtimes.output import Output
from agentbox.sandbox.process import MAX_LINE_BYTES, Confined

_UPDATES = ("agent_message_chunk", "tool_call", "tool_call_update")


class Pipe:
    def __init__(self, process: Confined, log: Output) -> None:
        self._process = process
        self._log = log
        self._buffer = bytearray()

    async def send(self, message: dict[str, Any]) -> None:
        if self._process.stdin.is_closing():
            raise ConnectionError
        self._process.stdin.write(msgspec.json.encode(message) + b"\n")
        await self._process.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._line():
            try:
                message = msgspec.json.decode(line, type=dict[str, Any])
            except (ValueError, RecursionError):
                self._log.write(line.decode(errors="replace"))
                continue
            match message:
                case {"id": _}:
                    return message
                case {"method": "session/update", "params": {"update": {"sessionUpdate": kind}}}:
                    if kind in _UPDATES:
                        return message
        return None

    async def close(self) -> None:
        """The pipes close with the process."""

    async def _line(self) -> bytearray | None:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > MAX_LINE_BYTES:
                self._log.write(f"stopped for a message of over {MAX_LINE_BYTES} bytes\n")
                return None
            if not (chunk := await self._process.stdout.read(65536)):
                return None
            self._buffer += chunk
        line = self._buffer[: end + 1]
        del self._buffer[: end + 1]
        return line
