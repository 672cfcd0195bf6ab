"""A key that is being tried. It is not on disk, and only its own trial gets it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Trial = dict[str, str]
"""Keys by the names of the secrets that they stand in for."""

_current: ContextVar[Trial | None] = ContextVar("trial", default=None)


def current_trial() -> Trial:
    return _current.get() or {}


@contextmanager
def trying(trial: Trial) -> Iterator[None]:
    before = _current.set(trial)
    try:
        yield
    finally:
        _current.reset(before)
