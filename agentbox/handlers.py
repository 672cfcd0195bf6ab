"""Marking a method as the handler of an operation or a job. `box.py` collects the marks."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])
Kind = TypeVar("Kind")
Handler = TypeVar("Handler")


class HandlerTable(dict[Kind, Handler]):
    """One handler for each kind. A second is a fault in the wiring, and replaces nothing."""

    def __setitem__(self, kind: Kind, handler: Handler) -> None:
        if kind in self:
            raise ValueError(f"{kind} has two handlers.")
        super().__setitem__(kind, handler)


class HasHandler:
    __slots__ = ()

    @classmethod
    def handler(cls, method: Method) -> Method:
        """A decorator for a method of a part. One method may handle several kinds."""
        vars(method).setdefault("handles", []).append(cls)
        return method


def handlers_of(part: object) -> Iterator[tuple[type[Any], Callable[..., Awaitable[Any]]]]:
    for name in dir(type(part)):
        for kind in getattr(getattr(type(part), name), "handles", ()):
            yield kind, getattr(part, name)
