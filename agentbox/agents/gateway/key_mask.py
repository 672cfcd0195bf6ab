"""Taking a key out of a provider's reply, which may repeat it in an error."""

from urllib.parse import quote

from agentbox.core.privacy import MASK, SHORTEST_KNOWN_SECRET


class KeyMask:
    """It holds back only what could be the key's start, so a whole event always goes at once."""

    def __init__(self, key: str) -> None:
        # A local server's "key", such as `none`, is an ordinary word.
        is_secret = len(key) >= SHORTEST_KNOWN_SECRET
        spellings = {key, key.replace("/", "\\/"), quote(key, safe="")} if is_secret else set()
        self._spellings = [one.encode() for one in spellings]
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for spelling in self._spellings:
            data = data.replace(spelling, MASK.encode())
        return data

    def feed(self, piece: bytes) -> bytes:
        """What may go out now."""
        data = self.whole(self._held + piece)
        end = min((_start_of(one, data) for one in self._spellings), default=len(data))
        self._held = data[end:]
        return data[:end]

    def finish(self) -> bytes:
        return self._held


def _start_of(key: bytes, data: bytes) -> int:
    """Where the longest ending begins that the key starts with."""
    start = data.find(key[:1], max(0, len(data) - len(key)))
    while start >= 0 and not key.startswith(data[start:]):
        start = data.find(key[:1], start + 1)
    return len(data) if start < 0 else start
