"""Output of bounded size."""

MAX_OUTPUT_BYTES = 64 << 10


class Clip:
    """Keeps the start and the end of a stream, which is where causes and verdicts are."""

    def __init__(self, limit: int = MAX_OUTPUT_BYTES) -> None:
        self._half = limit // 2
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (extra := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + extra]
            self._dropped += extra

    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")


def clip(text: str, limit: int = MAX_OUTPUT_BYTES) -> str:
    kept = Clip(limit)
    kept.add(text.encode(errors="replace"))
    return kept.text()


def shortened(text: str, characters: int) -> str:
    """Only its start, for a title or a table's cell. The mark of the cut counts as a character."""
    return text if len(text) <= characters else f"{text[: characters - 1]}…"
