"""When a connection is sent its NIP-42 challenge."""

import asyncio
import secrets

from agentbox.nostr import wire
from agentbox.relay.connection.frames import FrameWriter
from agentbox.relay.connection.req import parse_filters
from agentbox.relay.read_policy import WALLET_KINDS

SILENCE_SECONDS = 1.0


class Challenge:
    """It goes out at once, unless the relay carries a wallet's link.

    nostr-sdk's wallet client has no key to answer with, and drops a request during which a
    challenge arrives. So there it waits until the client does something else, or stays silent.
    """

    __slots__ = ("_output", "_timer", "is_sent", "text")

    def __init__(self, output: FrameWriter) -> None:
        self.text = secrets.token_hex(16)
        self.is_sent = False
        self._output = output
        self._timer: asyncio.TimerHandle | None = None

    def send(self) -> None:
        self.stop_waiting()
        if not self.is_sent:
            self.is_sent = True
            self._output.send("AUTH", self.text)

    def send_after_silence(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self.send)

    def send_unless_for_a_wallet(self, message: wire.ClientMessage, text: bytes) -> None:
        if _is_for_a_wallet(message, text):
            self.stop_waiting()
        else:
            self.send()

    def stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()


def _is_for_a_wallet(message: wire.ClientMessage, text: bytes) -> bool:
    if isinstance(message, wire.Publish):
        return message.event.kind in WALLET_KINDS
    if isinstance(message, wire.Request):
        filters = parse_filters(wire.filter_parts(text))
        return all(filter.kinds and filter.kinds <= WALLET_KINDS for filter in filters)
    return isinstance(message, wire.Close)
