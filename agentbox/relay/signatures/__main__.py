"""The process of `worker.py`. It ends when the box closes the pipe or dies.

It writes one byte when it has started. Then it answers each list of messages with a byte for each.
"""

import pickle
import sys

from agentbox.errors import Invalid
from agentbox.nostr import wire
from agentbox.nostr.event import verify


def is_signed_event(text: bytes) -> bool:
    try:
        message = wire.decode_message(text)
        if not isinstance(message, wire.Publish):
            return False
        verify(message.event)
    except Invalid:
        return False
    return True


def main() -> None:
    verdicts = b"\0"
    while True:
        sys.stdout.buffer.write(verdicts)
        sys.stdout.buffer.flush()
        try:
            texts = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        verdicts = bytes(map(is_signed_event, texts))


if __name__ == "__main__":
    main()
