"""What one request to a model used."""

from dataclasses import dataclass

BYTES_PER_TOKEN = 4
"""For estimates, where a provider gives no count."""
UNPRICED_USD_PER_TOKEN = 1 / 1_000_000
"""What a budget counts for a model with no known price, which would otherwise have no bound."""
_CACHED_SHARE = 0.1


@dataclass(frozen=True)
class Charge:
    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    """The part of the input that was read from a cache."""
    cost_usd: float | None = None

    @property
    def counted_usd(self) -> float:
        if self.cost_usd:
            return self.cost_usd
        fresh = self.input_tokens - self.cached_tokens + self.output_tokens
        return (fresh + self.cached_tokens * _CACHED_SHARE) * UNPRICED_USD_PER_TOKEN
