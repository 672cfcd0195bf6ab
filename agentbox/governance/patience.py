"""How long the call under way can wait for an approval."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

patience: ContextVar[float | None] = ContextVar("patience", default=None)
"""In seconds. `None` is for as long as the request lasts."""


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    before = patience.set(seconds)
    try:
        yield
    finally:
        patience.reset(before)
