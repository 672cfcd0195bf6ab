"""A rate limit."""

import time


class Bucket:
    """Allows a burst at once, and then so many a second."""

    __slots__ = ("_burst", "_counted_at", "_left", "_per_second")

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = burst
        self._per_second = per_second
        self._left = burst
        self._counted_at = time.monotonic()

    def take(self, cost: float = 1) -> bool:
        now = time.monotonic()
        left = min(self._burst, self._left + (now - self._counted_at) * self._per_second)
        enough = left >= cost
        self._left = left - cost if enough else left
        self._counted_at = now
        return enough
